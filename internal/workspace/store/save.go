package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	saveFile = "save.json"
	// firstSave is a save of format 1. It has no saveFile, and is the lowest layer of the next.
	firstSave = "files" + tarSuffix

	layerSuffix = ".layer.zst"
	tarSuffix   = ".tar.zst"
)

// Save lists the layers that make up an entry's files. The zero Save is none.
type Save struct {
	// ID stands for the files, whichever layers hold them.
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Size is that of the files, as a limit counts it.
	Size int64 `json:"size"`
	// Layers has the lowest first. Copies share it, so it is replaced and never changed.
	Layers []Layer `json:"layers"`
}

// Layer is a file that never changes, so that entries can share it through hard links.
type Layer struct {
	File    string    `json:"file"`
	Bytes   int64     `json:"bytes"`
	SHA256  string    `json:"sha256"`
	ModTime time.Time `json:"mtime"`
	// Size is that of its contents, counted as [Save.Size] is.
	Size int64 `json:"size"`
}

func (l Layer) isTar() bool { return strings.HasSuffix(l.File, tarSuffix) }

var layerName = regexp.MustCompile(`^[0-9a-z]+\.(layer|tar)\.zst$`)

// Exists reports whether there is a save.
func (s Save) Exists() bool { return s.ID != "" }

// Bytes is what the layers take on the disk.
func (s Save) Bytes() (sum int64) {
	for _, l := range s.Layers {
		sum += l.Bytes
	}
	return sum
}

// LayersSize is what a reader must get through. It is more than Size by what is outdated.
func (s Save) LayersSize() (sum int64) {
	for _, l := range s.Layers {
		sum += l.Size
	}
	return sum
}

func (s Save) has(file string) bool {
	return slices.ContainsFunc(s.Layers, func(l Layer) bool { return l.File == file })
}

// ReadSave describes the last save. There may be none, unless the record says otherwise.
func (e Entry) ReadSave() (Save, error) {
	save, err := e.readSave()
	if errors.Is(err, fs.ErrNotExist) {
		record, found, recordErr := e.Read()
		if recordErr != nil || !found || !record.Saved {
			return Save{}, recordErr
		}
		save, err = e.readSave() // another process may just have made the first
	}
	switch _, unreadable := errors.AsType[*fs.PathError](err); {
	case unreadable:
		return Save{}, e.store.unreadable(err)
	case err != nil:
		return Save{}, e.store.damaged(filepath.Join(e.dir, saveFile), err)
	}
	return save, nil
}

func (e Entry) readSave() (Save, error) {
	// This comes first since it goes only once the other is there.
	info, firstErr := os.Stat(filepath.Join(e.dir, firstSave))
	data, err := os.ReadFile(filepath.Join(e.dir, saveFile))
	switch {
	case errors.Is(err, fs.ErrNotExist) && firstErr == nil:
		return Save{
			ID: fmt.Sprintf("%d-%d", info.ModTime().UnixNano(), info.Size()), Time: info.ModTime(),
			Layers: []Layer{{File: firstSave, Bytes: info.Size(), ModTime: info.ModTime()}},
		}, nil
	case err != nil:
		return Save{}, err
	}
	return parseSave(data)
}

func parseSave(data []byte) (save Save, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields() // or a damaged key would pass for an empty save
	if err := decoder.Decode(&save); err != nil {
		return Save{}, err
	}
	if !save.Exists() || slices.ContainsFunc(save.Layers, func(l Layer) bool { return !layerName.MatchString(l.File) || l.SHA256 == "" }) {
		return Save{}, errors.New("it lacks an id, or a layer's name or checksum")
	}
	return save, nil
}

// Stat returns the time and the compressed size of the last save, or zeros.
func (e Entry) Stat() (time.Time, int64) {
	save, _ := e.readSave()
	return save.Time, save.Bytes()
}

// Commit makes the draft the entry's save. Its other layers must be the entry's already.
// The layers reach the disk first, then the list, and only then does any layer go.
func (e Entry) Commit(d *Draft) error {
	err := e.commit(d)
	if err == nil {
		_ = e.store.failed(e.sweep(d.Save)) // it is logged, and the next commit tries again
	} else if now, nowErr := e.readSave(); nowErr == nil || errors.Is(nowErr, fs.ErrNotExist) {
		for _, file := range d.staged { // the disk may be full of them
			if !now.has(file) {
				os.Remove(filepath.Join(e.dir, file))
			}
		}
	}
	return err
}

func (e Entry) commit(d *Draft) error {
	for _, file := range d.staged {
		if err := os.Rename(filepath.Join(d.dir(), file), filepath.Join(e.dir, file)); err != nil {
			return e.store.failed(err)
		}
	}
	if len(d.staged) > 0 {
		if err := syncDir(e.dir); err != nil {
			return e.store.failed(err)
		}
	}
	return e.store.writeJSON(filepath.Join(e.dir, saveFile), d.Save)
}

// sweep removes the layers that the save does not have.
func (e Entry) sweep(save Save) error {
	files, err := os.ReadDir(e.dir)
	for _, file := range files {
		if layerName.MatchString(file.Name()) && !save.has(file.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(e.dir, file.Name())))
		}
	}
	return err
}

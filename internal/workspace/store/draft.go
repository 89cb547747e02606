package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

// Draft is a save that no entry has yet. It must be discarded, even after a commit.
type Draft struct {
	Save
	store  *Store
	staged []string // its layers that are in tmp
}

// NewID returns a [Save.ID], or the stem of a layer's name.
func NewID() string { return strings.ToLower(rand.Text()) }

// NewDraft returns one with no layer.
func (s *Store) NewDraft() *Draft { return &Draft{store: s} }

func (d *Draft) dir() string { return TempDir(d.store.dir) }

func (d *Draft) stage(suffix string) (file, path string) {
	file = NewID() + suffix
	d.staged = append(d.staged, file)
	return file, filepath.Join(d.dir(), file)
}

// Add puts a layer on top.
func (d *Draft) Add(src layer.Source) error {
	file, path := d.stage(layerSuffix)
	var size int64
	sum := sha256.New()
	err := d.store.writeNew(path, func(w io.Writer) error {
		compressor, err := zstd.NewWriter(io.MultiWriter(w, sum), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2))
		if err != nil {
			return err
		}
		defer compressor.Reset(nil) // it waits for the blocks in progress
		if size, err = layer.Copy(compressor, src); err != nil {
			return err
		}
		return compressor.Close()
	})
	if err != nil {
		return err
	}
	return d.push(Layer{File: file, SHA256: hex.EncodeToString(sum.Sum(nil)), Size: size})
}

func (d *Draft) push(l Layer) error {
	info, err := os.Stat(filepath.Join(d.dir(), l.File))
	if err != nil {
		return d.store.failed(err)
	}
	l.Bytes, l.ModTime = info.Size(), info.ModTime()
	d.Layers = append(slices.Clip(d.Layers), l)
	return nil
}

// link puts a layer of an entry's on top, under a new name.
func (d *Draft) link(from Entry, l Layer) error {
	source := filepath.Join(from.dir, l.File)
	file, path := d.stage(l.File[strings.IndexByte(l.File, '.'):])
	if l.File = file; os.Link(source, path) == nil {
		return d.push(l)
	}
	// The file system has no hard links, or this file has too many.
	original, err := os.Open(source)
	if err != nil {
		return d.store.unreadable(err)
	}
	defer original.Close()
	err = d.store.writeNew(path, func(w io.Writer) error {
		_, err := io.Copy(w, original)
		if _, isReported := errors.AsType[*reported](err); !isReported {
			return d.store.failed(err) // the source's
		}
		return err
	})
	if err != nil {
		return err
	}
	return d.push(l)
}

// Copy returns a draft with the entry's files, for any entry, or nil if it has no save.
// It refuses a damaged one, as far as care finds out.
func (e Entry) Copy(ctx context.Context, care Care) (*Draft, error) {
	return e.draft(ctx, care, func(Layer) bool { return true })
}

// Amend is Copy for a draft that goes back to the entry itself.
func (e Entry) Amend(ctx context.Context, care Care) (*Draft, error) {
	// Under its old name, it would pass for the whole save if the list were lost.
	return e.draft(ctx, care, func(l Layer) bool { return l.File == firstSave })
}

func (e Entry) draft(ctx context.Context, care Care, needsLink func(Layer) bool) (*Draft, error) {
	files, err := e.Open()
	if err != nil || !files.Exists() {
		return nil, err
	}
	defer files.Close()
	d := &Draft{Save: files.Save, store: e.store}
	d.Layers = nil
	for i := range files.Layers {
		l, err := files.verify(ctx, i, care)
		if err == nil && needsLink(l) {
			err = d.link(e, l)
		} else {
			d.Layers = append(d.Layers, l)
		}
		if err != nil {
			d.Discard()
			return nil, err
		}
	}
	if d.Size == 0 { // format 1 did not say
		d.Size = d.LayersSize()
	}
	return d, nil
}

// Amended reports whether the draft has a layer that its entry lacks.
func (d *Draft) Amended() bool { return len(d.staged) > 0 }

// Open reads a draft from [Entry.Copy].
func (d *Draft) Open() (*Files, error) { return d.store.openFiles(d.dir(), d.Save) }

// Discard removes what no entry has taken. It does nothing to a nil draft.
func (d *Draft) Discard() {
	if d == nil {
		return
	}
	for _, file := range d.staged {
		os.Remove(filepath.Join(d.dir(), file))
	}
}

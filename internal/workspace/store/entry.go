package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/uuid"
)

const (
	recordFile = "record.json"
	outputDir  = "output"
)

// Kind is the folder that holds entries of one sort.
type Kind string

// The kinds of entry.
const (
	Workspaces Kind = "workspaces"
	Snapshots  Kind = "snapshots"
	// Removed holds the records of removed workspaces, until the engine has let go of them too.
	Removed Kind = "removed"
)

// Entry is one workspace's or snapshot's folder.
type Entry struct {
	store *Store
	dir   string
}

// Entry locates an entry, which need not exist. Its folder is named by a hash,
// so that no name is ever a path, and two that differ in case stay apart.
func (s *Store) Entry(kind Kind, name string) Entry {
	return Entry{s, filepath.Join(s.dir, string(kind), hash(name))}
}

func hash(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}

// List reads every record of a kind. One that cannot be read is an error: to
// pass over it would let a new workspace take its place.
func (s *Store) List(kind Kind) (map[Entry]Record, error) {
	entries, err := s.entries(kind)
	if err != nil {
		return nil, err
	}
	records := map[Entry]Record{}
	for _, e := range entries {
		r, err := readRecord(e.dir)
		switch {
		case errors.Is(err, fs.ErrNotExist) && !fileExists(e.dir): // another process has removed it
			continue
		case err != nil:
			return nil, fmt.Errorf("%w: mend it, or move %s out of the state folder", err, e.dir)
		case kind != Removed && s.Entry(kind, r.Name) != e:
			return nil, fmt.Errorf("%s holds the record of %q, which belongs in %s", e.dir, r.Name, s.Entry(kind, r.Name).dir)
		}
		records[e] = r
	}
	return records, nil
}

func (s *Store) entries(kind Kind) ([]Entry, error) {
	folders, err := os.ReadDir(filepath.Join(s.dir, string(kind)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var entries []Entry
	for _, folder := range folders {
		if folder.IsDir() { // unlike .DS_Store
			entries = append(entries, Entry{s, filepath.Join(s.dir, string(kind), folder.Name())})
		}
	}
	return entries, nil
}

// Read returns the record, and whether there is one.
func (e Entry) Read() (Record, bool, error) {
	r, err := readRecord(e.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return r, false, nil
	}
	return r, err == nil, e.store.failed(err)
}

// Create makes the entry, whole or not at all, with the draft as its save unless
// that is nil. If the entry exists, the error is [fs.ErrExist].
func (e Entry) Create(r Record, files *Draft) error {
	temp := Entry{e.store, e.store.tempName()}
	if err := errors.Join(os.Mkdir(temp.dir, 0o700), os.MkdirAll(filepath.Dir(e.dir), 0o700)); err != nil {
		return e.store.failed(err)
	}
	defer os.RemoveAll(temp.dir)
	if files != nil {
		if err := temp.Commit(files); err != nil {
			return err
		}
	}
	if err := temp.Write(r); err != nil {
		return err
	}
	err := rename(temp.dir, e.dir)
	if errors.Is(err, fs.ErrExist) {
		return fs.ErrExist
	}
	return e.store.failed(err)
}

// Write replaces the record.
func (e Entry) Write(r Record) error {
	return e.store.writeJSON(filepath.Join(e.dir, recordFile), newRecordJSON(r))
}

// Delete removes the entry, whole or not at all. One that is gone is no error.
func (e Entry) Delete() error {
	temp := e.store.tempName()
	if err := os.Rename(e.dir, temp); errors.Is(err, fs.ErrNotExist) && !fileExists(e.dir) {
		return nil
	} else if err != nil {
		return e.store.failed(err)
	}
	_ = e.store.failed(errors.Join(syncDir(filepath.Dir(e.dir)), os.RemoveAll(temp))) // it is logged, and the next start empties tmp
	return nil
}

// Tombstone removes the entry as Delete does, but leaves its record in [Removed].
// It needs no free space.
func (e Entry) Tombstone() (Entry, error) {
	tombstone := Entry{e.store, filepath.Join(e.store.dir, string(Removed), uuid.NewString())}
	if err := os.Rename(e.dir, tombstone.dir); err != nil {
		return tombstone, e.store.failed(err)
	}
	_ = e.store.failed(errors.Join( // it is logged, and Delete gets what is left
		syncDir(filepath.Dir(tombstone.dir)), syncDir(filepath.Dir(e.dir)),
		tombstone.sweep(Save{}), os.RemoveAll(filepath.Join(tombstone.dir, outputDir))))
	return tombstone, nil
}

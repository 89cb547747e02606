// Package store is the state folder: what is known of each workspace and
// snapshot, and their saved files. docs/state.md describes the format.
//
// Every file is replaced whole or not at all, and is on the disk before the
// call returns, so a crash at any moment loses no earlier save.
package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"
)

// Version is the format that this release writes, and the newest that it reads.
const Version = 1

const (
	formatFile = "format.json"
	lockFile   = "lock"
	tempDir    = "tmp" // what is half written or half deleted
)

// TempDir returns the folder within the state folder dir that each start empties.
func TempDir(dir string) string { return filepath.Join(dir, tempDir) }

// ErrInUse means that another process has the folder.
var ErrInUse = errors.New("it is in use by another process")

// Store is an open state folder. Calls about one entry must not overlap.
type Store struct {
	// Log gets the causes of an entry's errors, with their paths.
	Log zerolog.Logger

	dir  string
	lock *flock.Flock
}

type format struct {
	Version int `json:"version"`
}

// Open takes dir for this process, and creates it if need be.
func Open(dir string) (*Store, error) {
	s := &Store{dir: dir, lock: flock.New(filepath.Join(dir, lockFile))}
	if err := s.open(); err != nil {
		s.Close()
		return nil, fmt.Errorf("state folder %s: %w", dir, err)
	}
	return s, nil
}

func (s *Store) open() error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	isNew, err := s.checkFormat()
	if err != nil {
		return err
	}
	if locked, err := s.lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return ErrInUse
	}
	temp := filepath.Join(s.dir, tempDir)
	if err := errors.Join(os.RemoveAll(temp), os.Mkdir(temp, 0o700)); err != nil || !isNew {
		return err
	}
	return s.writeJSON(filepath.Join(s.dir, formatFile), format{Version})
}

func (s *Store) checkFormat() (isNew bool, err error) {
	var found format
	switch err := readJSON(filepath.Join(s.dir, formatFile), &found); {
	case errors.Is(err, fs.ErrNotExist):
		// Opening empties tmp, so a folder that is someone else's must not pass for new.
		if left, _ := os.ReadDir(filepath.Join(s.dir, tempDir)); len(left) > 0 && !fileExists(s.lock.Path()) {
			return false, fmt.Errorf("it has no %s, and files that are not warmpool's: choose an empty folder", formatFile)
		}
		return true, nil
	case err != nil:
		return false, err
	case found.Version < 1 || found.Version > Version:
		return false, fmt.Errorf("it has format version %d, and this release reads up to %d: upgrade warmpool", found.Version, Version)
	}
	return false, nil
}

func fileExists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// Close lets another process have the folder.
func (s *Store) Close() error { return s.lock.Close() }

func readJSON(name string, into any) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", name, err)
	}
	return nil
}

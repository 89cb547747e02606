// Package store is the state folder: what is known of each workspace and
// snapshot, and their saved files. docs/reference/state.md describes the format.
//
// Every file is replaced whole or not at all, and is on the disk before the
// call returns, so a crash at any moment loses no earlier save.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"
)

// Version is the format that this release writes, and the newest that it reads.
const Version = 2

const (
	formatFile = "format.json"
	lockFile   = "lock"
	tempDir    = "tmp" // what is half written or half deleted

	// shareTimeout is long enough for the first of several processes to prepare the folder.
	shareTimeout = 5 * time.Second
)

// TempDir returns the folder within the state folder dir that each start empties.
func TempDir(dir string) string { return filepath.Join(dir, tempDir) }

// ErrInUse means that another process has the folder, or one workspace of it.
var ErrInUse = errors.New("it is in use by another process")

// Store is an open state folder. Calls about one file of an entry must not overlap.
type Store struct {
	// Log gets the causes of an entry's errors, with their paths.
	Log zerolog.Logger

	dir, path string
	lock      *flock.Flock
	// suspects has the checksums of the layers that a read has failed on, and none has verified since.
	suspects sync.Map
}

type format struct {
	Version int `json:"version"`
}

// Open takes dir for this process alone, and creates it if need be.
func Open(dir string) (*Store, error) { return open(dir, (*Store).take) }

// OpenShared opens a folder that Open has prepared, beside other processes that do
// the same. Each must then [Store.Lock] a workspace before it changes it.
func OpenShared(dir string) (*Store, error) { return open(dir, (*Store).share) }

// OpenReadOnly takes no lock and changes nothing, so any process may be using dir.
func OpenReadOnly(dir string) (*Store, error) {
	return open(dir, func(s *Store) error {
		version, err := s.checkFormat()
		if err == nil && version == 0 {
			return fmt.Errorf("it has no %s: %w", formatFile, fs.ErrNotExist)
		}
		return err
	})
}

func open(dir string, lock func(*Store) error) (*Store, error) {
	s := &Store{dir: dir, lock: flock.New(filepath.Join(dir, lockFile))}
	if err := lock(s); err != nil {
		s.Close()
		return nil, fmt.Errorf("state folder %s: %w", dir, err)
	}
	s.path = Resolve(dir)
	return s, nil
}

func (s *Store) take() error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	version, err := s.checkFormat()
	if err != nil {
		return err
	}
	if locked, err := s.lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return ErrInUse
	}
	temp := filepath.Join(s.dir, tempDir)
	err = errors.Join(os.RemoveAll(temp), os.Mkdir(temp, 0o700), os.MkdirAll(filepath.Join(s.dir, string(Removed)), 0o700))
	if err != nil || version == Version {
		return err
	}
	// This is the whole migration from version 1, whose saves are read as they are.
	return s.writeJSON(filepath.Join(s.dir, formatFile), format{Version})
}

func (s *Store) share() error {
	ctx, cancel := context.WithTimeout(context.Background(), shareTimeout)
	defer cancel()
	if _, err := s.lock.TryRLockContext(ctx, 10*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return ErrInUse
	} else if err != nil {
		return err
	}
	_, err := s.checkFormat()
	return err
}

// checkFormat returns the folder's version, or 0 for a new one.
func (s *Store) checkFormat() (int, error) {
	var found format
	switch err := readJSON(filepath.Join(s.dir, formatFile), &found); {
	case errors.Is(err, fs.ErrNotExist):
		// Opening empties tmp, so a folder that is someone else's must not pass for new.
		if left, _ := os.ReadDir(filepath.Join(s.dir, tempDir)); len(left) > 0 && !fileExists(s.lock.Path()) {
			return 0, fmt.Errorf("it has no %s, and files that are not warmpool's: choose an empty folder", formatFile)
		}
		return 0, nil
	case err != nil:
		return 0, err
	case found.Version < 1 || found.Version > Version:
		return 0, fmt.Errorf("it has format version %d, and this release reads up to %d: upgrade warmpool", found.Version, Version)
	}
	return found.Version, nil
}

func fileExists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// TempFile returns a file in the folder, for the caller to close and remove.
func (s *Store) TempFile() (*os.File, error) {
	file, err := os.CreateTemp(TempDir(s.dir), "")
	return file, s.failed(err)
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

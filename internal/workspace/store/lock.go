package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

const locksDir = "locks"

// Lock takes one workspace of a shared folder, which need not exist yet, until unlock is called.
func (s *Store) Lock(name string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Join(s.dir, locksDir), 0o700); err != nil {
		return nil, s.failed(err)
	}
	lock := flock.New(filepath.Join(s.dir, locksDir, hash(name)))
	if locked, err := lock.TryLock(); err != nil {
		return nil, s.failed(err)
	} else if !locked {
		return nil, ErrInUse
	}
	// Its last holder removes the file, and may have done so between our open and our lock.
	held, heldErr := lock.Stat()
	named, namedErr := os.Stat(lock.Path())
	if heldErr != nil || namedErr != nil || !os.SameFile(held, named) {
		lock.Close()
		return nil, ErrInUse
	}
	return func() {
		os.Remove(lock.Path())
		lock.Close()
	}, nil
}

// Unused reports whether dir is a state folder in which no process has that
// workspace. In doubt it is false.
func Unused(dir, name string) bool {
	free := func(path string) (bool, error) {
		lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
		defer lock.Close()
		return lock.TryRLock()
	}
	if folderFree, _ := free(filepath.Join(dir, lockFile)); !folderFree {
		return false
	}
	workspaceFree, err := free(filepath.Join(dir, locksDir, hash(name)))
	return workspaceFree || errors.Is(err, fs.ErrNotExist)
}

package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

const locksDir = "locks"

// Lock takes one workspace of a shared folder, which need not exist yet, until
// unlock is called. With forget, that also removes the lock's file, which is safe
// only for a name that will not be used again.
func (s *Store) Lock(name string) (unlock func(forget bool), err error) {
	if err := os.MkdirAll(filepath.Join(s.dir, locksDir), 0o700); err != nil {
		return nil, s.failed(err)
	}
	lock := flock.New(filepath.Join(s.dir, locksDir, hash(name)))
	if locked, err := lock.TryLock(); err != nil {
		return nil, s.failed(err)
	} else if !locked {
		return nil, ErrInUse
	}
	return func(forget bool) {
		if lock.Close(); forget {
			os.Remove(lock.Path())
		}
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

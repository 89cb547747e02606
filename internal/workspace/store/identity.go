package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/uuid"
)

const identityFile = "identity.json"

// identity says where a folder was when it was last opened. A copy has the original's.
type identity struct {
	ID    string `json:"id"`
	Path  string `json:"path"`
	Inode uint64 `json:"inode"`
}

// Origin says whether the containers that a folder's records name are its own.
type Origin int

const (
	// InPlace means that this very folder was opened here before.
	InPlace Origin = iota
	// Copied means that the folder that was opened before is still where it was.
	Copied
	// Arrived means that it was moved, or is a copy whose original is out of sight,
	// or has never been given an identity.
	Arrived
)

// Origin also returns the path at which the folder was last opened, if that is known.
func (s *Store) Origin() (Origin, string, error) {
	var last, original identity
	if err := readJSON(filepath.Join(s.dir, identityFile), &last); errors.Is(err, fs.ErrNotExist) {
		return Arrived, "", nil
	} else if err != nil {
		return 0, "", fmt.Errorf("%w: delete it, unless this folder is a copy", err)
	}
	here, err := os.Stat(s.dir)
	if err != nil {
		return 0, "", err
	}
	if last.Path == s.Path() && last.Inode == inode(here) {
		return InPlace, last.Path, nil
	}
	there, err := os.Stat(last.Path)
	if err == nil && !os.SameFile(here, there) && readJSON(filepath.Join(last.Path, identityFile), &original) == nil && original.ID == last.ID {
		return Copied, last.Path, nil
	}
	return Arrived, last.Path, nil
}

// Settle gives the folder an identity of its own, so that it is InPlace from now on.
func (s *Store) Settle() error {
	here, err := os.Stat(s.dir)
	if err != nil {
		return err
	}
	return s.writeJSON(filepath.Join(s.dir, identityFile), identity{ID: uuid.NewString(), Path: s.Path(), Inode: inode(here)})
}

// Path returns the folder's path, as [Resolve] gave it when the folder was opened.
func (s *Store) Path() string { return s.path }

// Resolve returns the one spelling of a folder's path: absolute, and with no link
// in the part of it that exists.
func Resolve(dir string) string {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	if parent := filepath.Dir(dir); parent != dir {
		return filepath.Join(Resolve(parent), filepath.Base(dir))
	}
	return dir
}

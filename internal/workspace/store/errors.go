package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"
)

// An [Entry] fails with one of these, or with the error of its caller's function.
var (
	ErrSaveMissing = errors.New("the saved files are missing from the state folder")
	ErrSaveDamaged = errors.New("the saved files in the state folder are damaged")
	ErrFailed      = errors.New("the state folder cannot be used")
)

// report logs cause, and returns an error of the class that a client may see. It
// names no path of the host, and matches no errno, which would pass for one of
// the container's.
func (s *Store) report(class, cause error) error {
	s.Log.Error().Err(cause).Msg(class.Error())
	if errno, ok := errors.AsType[syscall.Errno](cause); ok && errors.Is(class, ErrFailed) {
		class = fmt.Errorf("%w: %s", class, errno.Error())
	}
	return &reported{class, cause}
}

// reported keeps its cause for [Store.Check] alone.
type reported struct{ class, cause error }

func (r *reported) Error() string { return r.class.Error() }
func (r *reported) Unwrap() error { return r.class }

func (s *Store) damaged(name string, cause error) error {
	return s.report(ErrSaveDamaged, fmt.Errorf("%s: %w", name, cause))
}

// Failed reports an error of a file from [Store.TempFile], and passes on any other.
func (s *Store) Failed(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && filepath.Dir(pathErr.Path) == TempDir(s.dir) {
		return s.failed(err)
	}
	return err
}

// failed reports an error of the file system, if there is one.
func (s *Store) failed(err error) error {
	if err == nil {
		return nil
	}
	return s.report(ErrFailed, err)
}

// unreadable reports why a save could not be opened.
func (s *Store) unreadable(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return s.report(ErrSaveMissing, err)
	}
	return s.failed(err)
}

// reportingWriter is a file whose errors are fit to pass through a caller's function.
type reportingWriter struct {
	file  io.Writer
	store *Store
}

func (w reportingWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	return n, w.store.failed(err)
}

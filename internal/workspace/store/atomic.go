package store

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/uuid"
)

// tempName returns a path in tmp that nothing has.
func (s *Store) tempName() string { return filepath.Join(TempDir(s.dir), uuid.NewString()) }

// replace gives name what write writes, or leaves it as it was.
func (s *Store) replace(name string, write func(io.Writer) error) error {
	temp := s.tempName()
	defer os.Remove(temp)
	if err := s.writeNew(temp, write); err != nil {
		return err
	}
	return s.failed(rename(temp, name))
}

// writeNew returns once the file's content is on the disk.
func (s *Store) writeNew(name string, write func(io.Writer) error) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return s.failed(err)
	}
	if err = write(reportingWriter{file, s}); err == nil {
		err = s.failed(file.Sync())
	}
	return cmp.Or(err, s.failed(file.Close()))
}

func (s *Store) writeJSON(name string, value any) error {
	return s.replace(name, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	})
}

// rename returns once the new name is on the disk.
func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

func syncDir(name string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a folder
	}
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

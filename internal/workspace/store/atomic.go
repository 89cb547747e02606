package store

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// replace gives name what write writes, or leaves it as it was.
func (s *Store) replace(name string, write func(io.Writer) error) error {
	temp, err := os.CreateTemp(filepath.Join(s.dir, tempDir), "")
	if err != nil {
		return s.failed(err)
	}
	defer os.Remove(temp.Name())
	if err = write(reportingWriter{temp, s}); err == nil {
		err = s.failed(temp.Sync())
	}
	if err := cmp.Or(err, s.failed(temp.Close())); err != nil {
		return err
	}
	return s.failed(rename(temp.Name(), name))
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

package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

func (e Entry) output(process int) string {
	return filepath.Join(e.dir, outputDir, strconv.Itoa(process))
}

// WriteOutput stores the end of what a background process wrote.
func (e Entry) WriteOutput(process int, data []byte) error {
	if err := os.Mkdir(filepath.Join(e.dir, outputDir), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return e.store.failed(err)
	}
	return e.store.replace(e.output(process), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// ReadOutput returns what WriteOutput stored, or nothing.
func (e Entry) ReadOutput(process int) ([]byte, error) {
	data, err := os.ReadFile(e.output(process))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, e.store.failed(err)
}

// TrimOutput removes the output of all but these processes, as far as it can.
func (e Entry) TrimOutput(processes []Process) {
	files, _ := os.ReadDir(filepath.Join(e.dir, outputDir))
	for _, file := range files {
		if !slices.ContainsFunc(processes, func(p Process) bool { return strconv.Itoa(p.ID) == file.Name() }) {
			os.Remove(filepath.Join(e.dir, outputDir, file.Name()))
		}
	}
}

package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/warmpool/warmpool/internal/service/api"
)

// maxPath is Linux's PATH_MAX.
const maxPath = 4096

// onPath is on, for a call about a path, which it gets as the container spells it.
func (s containers) onPath(name, escaped string, call func(w place, path string) error) error {
	path := api.UnescapeName(escaped)
	switch {
	case path == "":
		return invalid(errors.New(`the path is empty; "." is the workdir`))
	case len(path) >= maxPath:
		return invalid(fmt.Errorf("path %.80q: longer than %d bytes", path, maxPath-1))
	case strings.ContainsRune(path, 0):
		return invalid(fmt.Errorf("path %.80q: holds a NUL character", path))
	}
	return escapePath(s.on(name, func(w place) error { return call(w, path) }))
}

func (s containers) ReadFile(ctx context.Context, name, path string, to io.Writer) error {
	return s.onPath(name, path, func(w place, path string) error { return w.ReadTo(ctx, path, to) })
}

func (s containers) WriteFile(ctx context.Context, name, path string, r io.Reader, mode fs.FileMode) error {
	if mode != mode.Perm() {
		return invalid(fmt.Errorf("mode %o: want 777 at most", uint32(mode)))
	}
	return s.onPath(name, path, func(w place, path string) error { return w.WriteFrom(ctx, path, r, mode) })
}

func (s containers) Stat(ctx context.Context, name, path string) (described api.FileInfo, err error) {
	err = s.onPath(name, path, func(w place, path string) error {
		info, err := w.Stat(ctx, path)
		if err == nil {
			described = describeFile(info)
		}
		return err
	})
	return described, err
}

func (s containers) ReadDir(ctx context.Context, name, path string) ([]api.FileInfo, error) {
	var entries []fs.DirEntry
	err := s.onPath(name, path, func(w place, path string) (err error) {
		entries, err = w.ReadDir(ctx, path)
		return err
	})
	return describeAll(entries, func(entry fs.DirEntry) api.FileInfo {
		info, _ := entry.Info() // it came with the listing, and cannot fail
		return describeFile(info)
	}), err
}

func (s containers) RemoveFile(ctx context.Context, name, path string, recursive bool) error {
	return s.onPath(name, path, func(w place, path string) error {
		if recursive {
			return w.RemoveAll(ctx, path)
		}
		return w.Remove(ctx, path)
	})
}

func (s containers) ReadTar(ctx context.Context, name, path string, to io.Writer) error {
	return s.onPath(name, path, func(w place, path string) error { return w.ReadTar(ctx, path, to) })
}

func (s containers) WriteTar(ctx context.Context, name, path string, r io.Reader) error {
	return s.onPath(name, path, func(w place, path string) error { return w.WriteTar(ctx, path, r) })
}

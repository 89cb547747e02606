//go:build linux

package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestRemoveAllDoesAsPackageOS(t *testing.T) {
	tree := fstest.MapFS{
		"d/sub/f": {}, "d/locked/f": {}, "d/out": {Mode: fs.ModeSymlink, Data: []byte("../other")},
		"link": {Mode: fs.ModeSymlink, Data: []byte("other")}, "other/f": {}, "file": {},
	}
	outcome := func(name string, remove func(string) error) (left []string, cause error) {
		dir := t.TempDir()
		if err := errors.Join(os.CopyFS(dir, tree), os.Chmod(dir+"/d/locked", 0o500)); err != nil {
			t.Fatal(err)
		}
		defer os.Chmod(dir+"/d/locked", 0o700) //nolint:errcheck // it may be gone
		cause = errors.Unwrap(remove(dir + "/" + name))
		_ = filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
			left = append(left, strings.TrimPrefix(name, dir))
			return err
		})
		return left, cause
	}
	for _, name := range []string{"d", "d/sub/", "d/locked/f", "d/.", "link", "link/", "link/f", "file", "file/x", "missing", "missing/x"} {
		want, wantErr := outcome(name, os.RemoveAll)
		got, err := outcome(name, func(name string) error { return removeAll(t.Context(), name) })
		if !slices.Equal(got, want) || !errors.Is(err, wantErr) {
			t.Errorf("%s: got %v and left %q, want %v and %q", name, err, got, wantErr, want)
		}
	}
}

//go:build unix

package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatalf("%v", err)
	}
}

func wantPathError(t tester, err, cause error, suffix string) {
	t.Helper()
	pathErr, ok := errors.AsType[*fs.PathError](err)
	if !ok || !errors.Is(err, cause) || !strings.HasSuffix(pathErr.Path, suffix) {
		t.Fatalf("got %v; want a PathError for %q with %v", err, suffix, cause)
	}
}

// item is an archive's entry. Its text is a file's contents or a link's target.
type item struct {
	kind       byte
	name, text string
	mode       int64
}

func file(name, text string) item       { return item{tar.TypeReg, name, text, 0o644} }
func dir(name string, mode int64) item  { return item{tar.TypeDir, name, "", mode} }
func symlink(name, target string) item  { return item{tar.TypeSymlink, name, target, 0o777} }
func hardlink(name, target string) item { return item{tar.TypeLink, name, target, 0o644} }

func tarOf(t tester, items ...item) []byte {
	t.Helper()
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, it := range items {
		hdr, body := &tar.Header{Typeflag: it.kind, Name: it.name, Mode: it.mode, Linkname: it.text}, ""
		if it.kind == tar.TypeReg {
			hdr.Linkname, hdr.Size, body = "", int64(len(it.text)), it.text
		}
		must(t, w.WriteHeader(hdr))
		_, err := w.Write([]byte(body))
		must(t, err)
	}
	must(t, w.Close())
	return buf.Bytes()
}

func unpackItems(t tester, dst string, opts Options, items ...item) error {
	t.Helper()
	return Unpack(dst, bytes.NewReader(tarOf(t, items...)), opts)
}

func write(t tester, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
}

// describe maps each path below top to its contents, "/" for a folder, "-> x"
// for a symlink or "?" for a special file. With attrs it adds the mode and time,
// and a file's number of links.
func describe(t tester, top string, attrs bool) map[string]string {
	t.Helper()
	tree := map[string]string{}
	must(t, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == top {
			return err
		}
		rel, text := path[len(top)+1:], "?"
		switch info.Mode().Type() {
		case fs.ModeSymlink:
			text, err = os.Readlink(path)
			tree[rel] = "-> " + text
			return err
		case fs.ModeDir:
			text = "/"
		case 0:
			var data []byte
			data, err = os.ReadFile(path)
			text = string(data)
			if st, ok := info.Sys().(*syscall.Stat_t); ok && attrs {
				text += fmt.Sprint(" ", st.Nlink)
			}
		}
		if attrs {
			text += fmt.Sprint(" ", info.Mode(), " ", info.ModTime().UnixNano())
		}
		tree[rel] = text
		return err
	}))
	return tree
}

func wantSame(t tester, got, want map[string]string) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("got  %.80q\nwant %.80q", got, want)
	}
}

func wantTree(t tester, top string, want map[string]string) {
	t.Helper()
	wantSame(t, describe(t, top, false), want)
}

// scratch is t.TempDir for trees that may hold read-only folders.
func scratch(t *testing.T) string {
	t.Helper()
	top := t.TempDir()
	t.Cleanup(func() {
		_ = filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.IsDir() {
				_ = os.Chmod(path, 0o700)
			}
			return nil
		})
	})
	return top
}

// dropRoot makes permissions apply for the rest of the test.
func dropRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() == 0 {
		must(t, syscall.Seteuid(65534))
		t.Cleanup(func() { must(t, syscall.Seteuid(0)) })
	}
}

package security

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// location is a resolved path followed by each of its parents, up to the root.
type location []node

type node struct {
	path string
	info fs.FileInfo // nil if the path cannot be examined
}

// same compares by identity as well as by name, which sees through bind
// mounts, macOS firmlinks, and file systems that ignore case.
func (n node) same(other node) bool {
	return n.path == other.path || os.SameFile(n.info, other.info)
}

// within reports whether l is dir or lies below it.
func (l location) within(dir location) bool {
	return slices.ContainsFunc(l, dir[0].same)
}

// locate finds where path is, or where it would be if it existed.
func locate(path string) location {
	var l location
	for path = resolveExisting(path); ; path = filepath.Dir(path) {
		info, _ := os.Stat(path)
		l = append(l, node{path, info})
		if path == filepath.Dir(path) {
			return l
		}
	}
}

// resolve returns the absolute path, free of symlinks, of a file that exists.
func resolve(path string) (string, error) {
	if filepath.IsAbs(path) {
		return filepath.EvalSymlinks(path)
	}
	if runtime.GOOS == "windows" {
		abs, err := filepath.Abs(path)
		if err != nil {
			return "", err
		}
		return filepath.EvalSymlinks(abs)
	}
	// filepath.Abs would shorten "link/.." as text, which Unix does not do.
	cwd, err := os.Getwd()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(cwd + "/" + path)
}

// resolveExisting resolves as much of path as exists and appends the rest.
func resolveExisting(path string) string {
	if resolved, err := resolve(path); err == nil {
		return resolved
	}
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	return filepath.Join(resolveExisting(parent), filepath.Base(path))
}

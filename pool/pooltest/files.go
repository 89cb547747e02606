package pooltest

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// files is a file system in memory. Its methods take absolute names, and return bare errnos.
type files struct {
	mu     sync.Mutex
	root   *node
	lastID wire.FileID
}

type node struct {
	id       wire.FileID
	mode     fs.FileMode
	modTime  time.Time
	data     []byte // of a file or a link; it is replaced, and never changed
	children map[string]*node
}

func (n *node) describe(name string) wire.FileInfo {
	return wire.FileInfo{Name: path.Base(name), Size: int64(len(n.data)), Mode: uint32(n.mode), ModTime: n.modTime.UnixNano(), ID: n.id}
}

func join(dir, name string) string {
	if path.IsAbs(name) {
		return name
	}
	return strings.TrimSuffix(dir+"/"+name, "/")
}

func (f *files) newNode(mode fs.FileMode, data []byte) *node {
	f.lastID++
	return &node{id: f.lastID, mode: mode, modTime: time.Now(), data: data, children: map[string]*node{}}
}

func (f *files) reset(folders []string) {
	f.mu.Lock()
	f.root = f.newNode(fs.ModeDir|0o755, nil)
	f.mu.Unlock()
	for _, dir := range folders {
		_ = f.mkdirAll(dir, 0o755) // nothing is in the way
	}
}

// entry is a name in a folder.
type entry struct {
	trail []*node // the folders from the root to that one
	name  string  // empty if the path has ended at that folder itself
}

func (e entry) folder() *node { return e.trail[len(e.trail)-1] }

// node returns nil if the name is free.
func (e entry) node() *node {
	if e.name == "" {
		return e.folder()
	}
	return e.folder().children[e.name]
}

// walk follows links as the kernel does, and the last one only if follow is set. With
// parents, it creates missing folders with that mode. It needs f.mu.
func (f *files) walk(name string, follow bool, parents fs.FileMode) (entry, error) {
	const maxLinks = 40
	split := func(name string) []string { return strings.FieldsFunc(name, func(r rune) bool { return r == '/' }) }
	at, links := entry{trail: []*node{f.root}}, 0
	for rest := split(name); len(rest) > 0; {
		at.name, rest = rest[0], rest[1:]
		switch n := at.node(); {
		case at.name == ".":
		case at.name == "..":
			at.trail = at.trail[:max(len(at.trail)-1, 1)]
		case n != nil && n.mode&fs.ModeSymlink != 0 && (follow || len(rest) > 0):
			if links++; links > maxLinks {
				return at, syscall.ELOOP
			} else if rest = append(split(string(n.data)), rest...); path.IsAbs(string(n.data)) {
				at.trail = at.trail[:1]
			}
		case len(rest) == 0:
			return at, nil
		case n == nil && parents == 0:
			return at, syscall.ENOENT
		case n == nil:
			n = f.newNode(fs.ModeDir|parents, nil)
			at.folder().children[at.name], at.trail = n, append(at.trail, n)
		case !n.mode.IsDir():
			return at, syscall.ENOTDIR
		default:
			at.trail = append(at.trail, n)
		}
	}
	at.name = ""
	return at, nil
}

// with calls use for a name that exists.
func (f *files) with(name string, follow bool, use func(entry, *node) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	at, err := f.walk(name, follow, 0)
	if err != nil || at.node() == nil {
		return cmp.Or(err, error(syscall.ENOENT))
	}
	return use(at, at.node())
}

// stat also returns the contents of a file or a link.
func (f *files) stat(name string, follow bool) (data []byte, info wire.FileInfo, err error) {
	err = f.with(name, follow, func(_ entry, n *node) error {
		data, info = n.data, n.describe(name)
		return nil
	})
	return data, info, err
}

func (f *files) read(name string) ([]byte, wire.FileInfo, error) {
	data, info, err := f.stat(name, true)
	if fs.FileMode(info.Mode).IsDir() {
		err = syscall.EISDIR
	}
	return data, info, err
}

func (f *files) list(name string) (list []wire.FileInfo, err error) {
	err = f.with(name, true, func(_ entry, n *node) error {
		if !n.mode.IsDir() {
			return syscall.ENOTDIR
		}
		for _, name := range slices.Sorted(maps.Keys(n.children)) {
			list = append(list, n.children[name].describe(name))
		}
		return nil
	})
	return list, err
}

func (f *files) write(name string, data []byte, perm fs.FileMode) error {
	return f.put(name, true, data, perm, time.Now())
}

// put makes a file or a link, and its parents.
func (f *files) put(name string, follow bool, data []byte, mode fs.FileMode, modTime time.Time) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	at, err := f.walk(name, follow, 0o755)
	if err != nil {
		return err
	}
	if old := at.node(); old != nil && old.mode.IsDir() {
		return syscall.EISDIR
	} else if old != nil {
		mode = cmp.Or(mode, old.mode.Perm())
	}
	n := f.newNode(cmp.Or(mode, 0o644), data)
	at.folder().children[at.name], n.modTime = n, modTime
	return nil
}

func (f *files) mkdirAll(name string, perm fs.FileMode) error {
	const umask = 0o022
	f.mu.Lock()
	defer f.mu.Unlock()
	for dir := name; dir != "/"; dir = path.Dir(dir) {
		if link, err := f.walk(dir, false, 0); err == nil && link.node() != nil {
			if end, err := f.walk(dir, true, 0); err != nil || end.node() == nil {
				return syscall.EEXIST // a link that leads nowhere
			}
		}
	}
	_, err := f.walk(name+"/.", true, fs.ModeDir|perm&^umask)
	return err
}

func (f *files) remove(name string, all bool) error {
	return f.with(name, false, func(at entry, n *node) error {
		switch {
		case at.name == "":
			return syscall.EINVAL
		case len(n.children) > 0 && !all:
			return syscall.ENOTEMPTY
		}
		delete(at.folder().children, at.name)
		return nil
	})
}

func (f *files) rename(oldName, newName string) error {
	return f.with(oldName, false, func(from entry, n *node) error {
		to, err := f.walk(newName, false, 0)
		if err != nil {
			return err
		}
		switch old := to.node(); {
		case from.name == "" || to.name == "":
			return syscall.EBUSY
		case old == n:
			return nil
		case slices.Contains(to.trail, n):
			return syscall.EINVAL
		case old == nil:
		case slices.Contains(from.trail, old):
			return syscall.ENOTEMPTY
		case old.mode.IsDir() && !n.mode.IsDir():
			return syscall.EISDIR
		case n.mode.IsDir() && !old.mode.IsDir():
			return syscall.ENOTDIR
		case len(old.children) > 0:
			return syscall.ENOTEMPTY
		}
		delete(from.folder().children, from.name)
		to.folder().children[to.name] = n
		return nil
	})
}

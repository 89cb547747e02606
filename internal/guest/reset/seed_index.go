//go:build linux

package reset

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The kinds of an entry, besides those of a tar header.
const (
	kindMount = 'm' // another mount, which is never touched
	noHeader  = -1
)

// entry is a name in a seed. It holds no pointer: see seedIndex.
type entry struct {
	header, data int64 // offsets in the archive
	// inode and ctime are what the file had when it was last made. No process can set either.
	inode uint64
	ctime int64

	nameStart, nameEnd int32
	// For a folder, its entries, which are sorted by name. For a file with several
	// names, start is the one that has the fields above.
	start, end int32
	kind       byte
	linked     bool
}

// seedIndex lists an archive, with the folder itself first. It lies outside the heap
// and is unmapped between resets, since the guest's size adds to each command's peak memory.
type seedIndex struct {
	memory  []byte
	entries []entry
	names   []byte
}

func (x *seedIndex) name(e *entry) string {
	return unsafe.String(&x.names[e.nameStart], e.nameEnd-e.nameStart)
}

func (x *seedIndex) children(dir *entry) []entry { return x.entries[dir.start:dir.end] }

func (x *seedIndex) has(dir *entry, name string) bool {
	_, found := slices.BinarySearchFunc(x.children(dir), name, func(e entry, name string) int { return strings.Compare(x.name(&e), name) })
	return found
}

// release keeps the content, which is shared memory.
func (x *seedIndex) release() { _ = unix.Madvise(x.memory, unix.MADV_DONTNEED) }

// draft is an entry while the archive is read.
type draft struct {
	entry
	children map[string]*draft
	first    *draft // of a file with several names
	position int32
}

// at returns what has that relative path, and adds the folders that lead there.
// It returns nil for a path below something that is no folder.
func (d *draft) at(name string) *draft {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == "." {
			continue
		} else if d.kind != tar.TypeDir || part == ".." {
			return nil
		}
		if d.children[part] == nil {
			if d.children == nil {
				d.children = map[string]*draft{}
			}
			d.children[part] = &draft{entry: entry{kind: tar.TypeDir, header: noHeader}}
		}
		d = d.children[part]
	}
	return d
}

// readIndex lists an archive whose names all start with one folder's. It adds
// folders, and the way to each of mounts. Both are relative paths.
func readIndex(archive *io.SectionReader, folders, mounts []string) (*seedIndex, error) {
	const block = 512
	inner := func(name string) string {
		_, rest, _ := strings.Cut(path.Clean(name), "/")
		return rest
	}
	root := &draft{entry: entry{kind: tar.TypeDir, header: noHeader}}
	for headers, next := tar.NewReader(archive), int64(0); ; {
		h, err := headers.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		data, _ := archive.Seek(0, io.SeekCurrent)
		e := entry{kind: h.Typeflag, header: next, data: data}
		next = data + (h.Size+block-1)/block*block
		if !slices.Contains([]byte{tar.TypeDir, tar.TypeReg, tar.TypeLink, tar.TypeSymlink, tar.TypeFifo}, e.kind) {
			continue // a device, which needs a capability
		}
		d := root.at(inner(h.Name))
		if d == nil {
			return nil, fmt.Errorf("%.200q is in no folder", h.Name)
		}
		if d.entry = e; e.kind == tar.TypeLink {
			if d.first = root.at(inner(h.Linkname)); d.first == nil || d.first.kind == tar.TypeDir || d.first.kind == tar.TypeLink {
				return nil, fmt.Errorf("%.200q is a hard link to no file", h.Name)
			}
			d.first.first = d.first
		}
	}
	for _, name := range folders {
		if d := root.at(name); d == nil || d.kind != tar.TypeDir {
			return nil, fmt.Errorf("%.200q is no folder in the image", name)
		}
	}
	for _, name := range mounts {
		if d := root.at(name); d != nil {
			d.kind, d.children = kindMount, nil
		}
	}
	return flatten(root)
}

func flatten(root *draft) (*seedIndex, error) {
	drafts, names := []*draft{root}, []byte(".")
	root.nameEnd = 1
	for i := 0; i < len(drafts); i++ {
		dir := drafts[i]
		dir.start = int32(len(drafts))
		for _, name := range slices.Sorted(maps.Keys(dir.children)) {
			d := dir.children[name]
			d.position, d.nameStart, d.nameEnd = int32(len(drafts)), int32(len(names)), int32(len(names)+len(name))
			drafts, names = append(drafts, d), append(names, name...)
		}
		dir.end = int32(len(drafts))
	}
	for _, d := range drafts {
		if d.first == nil || d.kind == kindMount {
			continue
		}
		if d.first.position == 0 || d.first.kind == kindMount { // that name is hidden, so this one stands for the file
			d.kind, d.header, d.data = tar.TypeReg, d.first.header, d.first.data
		} else {
			d.start, d.linked = d.first.position, true
		}
	}

	size := len(drafts) * int(unsafe.Sizeof(entry{}))
	memory, err := unix.Mmap(-1, 0, size+len(names), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	x := &seedIndex{memory: memory, entries: unsafe.Slice((*entry)(unsafe.Pointer(&memory[0])), len(drafts)), names: memory[size:]}
	copy(x.names, names)
	for i, d := range drafts {
		x.entries[i] = d.entry
	}
	return x, nil
}

package archive

import (
	"errors"
	"io/fs"
	"os"
)

// entry is something in a folder, held so that it cannot change its type
// before it is packed. A special file has only info, and is not opened.
type entry struct {
	info   fs.FileInfo
	file   *os.File
	folder *os.Root
	target string // of a symlink
}

// openEntry examines and opens name. If it is replaced between those two steps,
// the second can fail in many ways, so every failure is tried again.
func openEntry(parent *os.Root, name string) (e entry, err error) {
	const attempts = 100
	for range attempts {
		if e.info, err = parent.Lstat(name); err != nil {
			break
		}
		switch e.info.Mode().Type() {
		case 0:
			e.file, e.info, err = openFile(parent, name, e.info)
		case fs.ModeDir:
			e.folder, err = openFolder(parent, name, e.info)
		case fs.ModeSymlink:
			e.target, err = parent.Readlink(name)
		}
		if err == nil || errors.Is(err, fs.ErrPermission) {
			break
		}
	}
	return e, err
}

// openFile opens the regular file that Lstat described as seen.
func openFile(parent *os.Root, name string, seen fs.FileInfo) (*os.File, fs.FileInfo, error) {
	f, err := parent.OpenFile(name, os.O_RDONLY|openFlags, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && (!info.Mode().IsRegular() || !os.SameFile(info, seen)) {
		err = errChanging
	}
	if err != nil {
		_ = f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

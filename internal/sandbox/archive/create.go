package archive

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// createFunc makes a file or link at the path names, whose parent is where the
// cursor is. It never opens anything that is already there.
type createFunc func(hdr *tar.Header, names []string) error

// createOrStage creates an entry under its own name if that is free, which is the
// cheap and common case, and otherwise stages it.
func (u *unpacker) createOrStage(create createFunc, hdr *tar.Header, names []string) error {
	if err := create(hdr, names); !errors.Is(err, errTaken) {
		return err
	}
	return u.stage(create, hdr, names)
}

// stage creates an entry under a temporary name, and renames it once it is whole.
func (u *unpacker) stage(create createFunc, hdr *tar.Header, names []string) error {
	last, temp := len(names)-1, TempName()
	if err := create(hdr, append(slices.Clip(names[:last]), temp)); err != nil {
		return err
	}
	return replace(u.at.here(), temp, names[last])
}

// unpackFile never waits for the archive while a part of a file has its name.
func (u *unpacker) unpackFile(hdr *tar.Header, names []string) error {
	from := func(content io.Reader) createFunc {
		return func(hdr *tar.Header, names []string) error { return u.createFile(hdr, names[len(names)-1], content) }
	}
	if u.stageAll || hdr.Size > int64(len(u.buf)) {
		return u.stage(from(u.tar), hdr, names)
	}
	data := u.buf[:hdr.Size]
	if _, err := io.ReadFull(u.tar, data); err != nil {
		return err
	}
	return u.createOrStage(from(bytes.NewReader(data)), hdr, names)
}

// errTaken is how a createFunc says that the name is in use and that it has
// consumed nothing of the archive.
var errTaken = &refusal{"the name is in use", syscall.EEXIST}

func taken(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return errTaken
	}
	return err
}

func (u *unpacker) createFile(hdr *tar.Header, name string, content io.Reader) error {
	parent := u.at.here()
	f, err := parent.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|openFlags, 0o600)
	if err != nil {
		return taken(err)
	}
	// The wrapper hides File.ReadFrom, which would allocate a buffer a file.
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, content, u.buf)
	if err == nil {
		err = f.Chmod(hdr.FileInfo().Mode() & restoredMode)
	}
	if err = cmp.Or(err, f.Close()); err == nil {
		err = parent.Chtimes(name, time.Time{}, hdr.ModTime)
	}
	if err != nil {
		_ = parent.Remove(name)
	}
	return err
}

func (u *unpacker) createSymlink(hdr *tar.Header, names []string) error {
	return taken(u.at.here().Symlink(filepath.FromSlash(hdr.Linkname), names[len(names)-1]))
}

func (u *unpacker) createLink(hdr *tar.Header, names []string) (err error) {
	target, err := splitName(hdr.Linkname)
	if err != nil || len(target) == 0 {
		return errLinkTarget
	}
	// A second cursor proves that no symlink leads to the target, and opens up
	// any folder on the way whose final mode would bar it.
	from := cursor{top: u.at.top}
	defer func() {
		_, leaveErr := from.retreat(nil)
		err = cmp.Or(err, leaveErr)
	}()
	last := len(target) - 1
	for _, name := range target[:last] {
		if err := from.enter(name); err != nil {
			return err
		}
	}
	info, err := from.here().Lstat(target[last])
	if err != nil {
		return err
	}
	if info.Mode().Type()&^fs.ModeSymlink != 0 {
		return errLinkTarget
	}
	return taken(u.at.top.Link(filepath.Join(target...), filepath.Join(names...)))
}

// replace moves temp over name, which may be an empty folder.
func replace(parent *os.Root, temp, name string) error {
	// Also after success: renaming one link of a file over another keeps both.
	defer func() { _ = parent.Remove(temp) }()
	if info, err := parent.Lstat(name); err == nil && info.IsDir() {
		if err := parent.Remove(name); err != nil {
			return err
		}
	}
	return parent.Rename(temp, name)
}

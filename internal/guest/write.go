//go:build linux

package main

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/archive"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// A write is whole or has not happened: the file is not touched until all of
// the new content is in the container. That content then takes the file's name
// by a rename. Where a rename is impossible or would lose something, such as a
// hard link or an owner, it is copied over the old content, into space that has
// been reserved.

// writeFile gives the file exactly mode. A mode of 0 keeps an existing file's.
func (g *guest) writeFile(name string, mode fs.FileMode, r io.Reader) error {
	old, info, err := openRegular(name, os.O_WRONLY)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer old.Close()
	target := followLinks(name)
	in, err := readUpload(r)
	if err != nil {
		return err
	}
	defer in.discard()

	if old == nil {
		err = in.create(target, mode, target == name)
	} else {
		err = in.replace(old, info, target, mode, g.scratch)
	}
	if err == nil {
		g.dropBytecode(map[string]bool{name: true, target: true})
	}
	return err
}

// followLinks returns the name that opening name leads to, which need not exist.
func followLinks(name string) string {
	const maxLinks = 40 // the kernel's limit
	for range maxLinks {
		target, err := os.Readlink(name)
		if err != nil {
			break
		}
		name = join(parentDir(name), target)
	}
	return name
}

// parentDir is path.Dir for an absolute name, but leaves ".." to the kernel.
func parentDir(name string) string {
	dir, _ := path.Split(name)
	return cmp.Or(strings.TrimRight(dir, "/"), "/")
}

// upload is the new content of a file.
type upload struct {
	head []byte
	rest io.Reader // nil if head is all of it
	size int64     // of what has arrived

	temp     *os.File // nil until it is staged
	tempName string
}

// readUpload takes a small content whole, so that it needs no space on a disk.
func readUpload(r io.Reader) (*upload, error) {
	var head bytes.Buffer
	n, err := io.CopyN(&head, r, wire.ChunkSize+1)
	if err == io.EOF { //nolint:errorlint // only a bare one is the end
		r, err = nil, nil
	}
	return &upload{head: head.Bytes(), rest: r, size: n}, err
}

// stage puts the content into a temporary file, in the first of dirs that takes one.
func (u *upload) stage(perm fs.FileMode, dirs ...string) (err error) {
	for _, dir := range dirs {
		name := join(dir, archive.TempName())
		var openErr error
		if u.temp, openErr = os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL|unix.O_NONBLOCK, perm); openErr != nil {
			err = cmp.Or(err, openErr)
			continue
		}
		u.tempName = name
		if _, err = u.temp.Write(u.head); err == nil && u.rest != nil {
			var n int64
			n, err = copyBuffered(u.temp, u.rest)
			u.size += n
		}
		break
	}
	return err
}

func (u *upload) discard() {
	u.temp.Close()
	if u.tempName != "" {
		_ = unix.Unlink(u.tempName)
	}
	u.temp, u.tempName = nil, ""
}

// rename gives the staged file its name, and leaves it open.
func (u *upload) rename(target string) error {
	// A network file system reports a failed write when a descriptor is closed.
	fd, err := unix.FcntlInt(u.temp.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = unix.Close(fd)
	}
	if err == nil {
		err = unix.Rename(u.tempName, target)
	}
	if err == nil {
		u.tempName = ""
	}
	return err
}

// create makes a new file. Its missing parents, too, wait for the whole content.
func (u *upload) create(target string, mode fs.FileMode, makeParents bool) error {
	if _, base := path.Split(target); base == "" || base == "." || base == ".." {
		return unix.EISDIR
	}
	parent := parentDir(target)
	nearest := parent
	for makeParents && nearest != "/" && errors.Is(unix.Access(nearest, unix.F_OK), unix.ENOENT) {
		nearest = parentDir(nearest)
	}
	err := u.stage(cmp.Or(mode, 0o644), nearest)
	if err == nil && mode != 0 {
		err = u.temp.Chmod(mode) // whatever the umask
	}
	if err == nil && nearest != parent {
		err = os.MkdirAll(parent, 0o755)
	}
	if err != nil {
		return err
	}
	return u.rename(target)
}

// replace changes the content of old, which target names. If its own folder
// takes no new file, a large content waits in one of spare.
func (u *upload) replace(old *os.File, info fs.FileInfo, target string, mode fs.FileMode, spare []string) error {
	replaceable := isReplaceable(old, info, target)
	if u.rest != nil {
		if err := u.stage(0o600, append([]string{parentDir(target), os.TempDir()}, spare...)...); err != nil {
			return err
		}
	} else if replaceable && u.stage(0o600, parentDir(target)) != nil {
		u.discard()
	}

	if replaceable && u.temp != nil && sameOwner(u.temp, info) &&
		u.temp.Chmod(cmp.Or(mode, info.Mode().Perm())) == nil && u.rename(target) == nil {
		return nil
	}
	if u.rest == nil {
		return overwrite(old, mode, bytes.NewReader(u.head), u.size)
	}
	return overwrite(old, mode, u.temp, u.size)
}

// isReplaceable reports whether name is the file's only one, and the file has
// no extended attributes, such as an ACL, beyond the labels that a new one gets.
func isReplaceable(file *os.File, info fs.FileInfo, name string) bool {
	named, err := os.Lstat(name)
	if err != nil || !os.SameFile(info, named) || info.Sys().(*syscall.Stat_t).Nlink != 1 {
		return false
	}
	var list [256]byte
	n, err := unix.Flistxattr(int(file.Fd()), list[:])
	if err != nil {
		return errors.Is(err, unix.ENOTSUP)
	}
	for attr := range bytes.SplitSeq(list[:n], []byte{0}) {
		if len(attr) > 0 && !bytes.HasPrefix(attr, []byte("security.")) {
			return false
		}
	}
	return true
}

func sameOwner(file *os.File, info fs.FileInfo) bool {
	var ours unix.Stat_t
	theirs := info.Sys().(*syscall.Stat_t)
	return unix.Fstat(int(file.Fd()), &ours) == nil && ours.Uid == theirs.Uid && ours.Gid == theirs.Gid
}

// overwriting keeps two writes of one file from mixing.
var overwriting sync.Mutex

// overwrite changes a file in place. All that can be refused comes before the
// first old byte is lost: the space for its holes and its growth, and the mode.
func overwrite(file *os.File, mode fs.FileMode, content io.ReaderAt, size int64) error {
	overwriting.Lock()
	defer overwriting.Unlock()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	copyRange := func(from, to int64) error {
		_, err := copyBuffered(io.NewOffsetWriter(file, from), io.NewSectionReader(content, from, to-from))
		return err
	}

	shared := min(info.Size(), size)
	// Not every file system can do this, and only a file with holes needs it.
	if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, shared); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return err
	}
	if err = copyRange(shared, size); err == nil && mode != 0 && mode != info.Mode() {
		err = file.Chmod(mode)
	}
	if err != nil {
		_ = file.Truncate(info.Size())
		return err
	}
	if err = copyRange(0, shared); err == nil && size < info.Size() {
		err = file.Truncate(size)
	}
	return cmp.Or(err, file.Close())
}

//go:build linux

package reset

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// This file makes one name of a seed from its archive.

// paxUserAttr starts the records of the extended attributes that need no capability.
const paxUserAttr = "SCHILY.xattr.user."

func (p *seedPass) header(e *entry) (*tar.Header, error) {
	if e.header == noHeader {
		return &tar.Header{Mode: 0o755, ModTime: time.Unix(0, 0)}, nil
	}
	return tar.NewReader(io.NewSectionReader(p.archive, e.header, p.size-e.header)).Next()
}

// create leaves a folder empty, for finishDir.
func (p *seedPass) create(dir int, name string, e *entry) error {
	if e.kind == tar.TypeDir {
		if err := unix.Mkdirat(dir, name, 0o700); !p.planting || !errors.Is(err, unix.EEXIST) { // it leads to a mount
			return err
		}
		return nil
	}
	h, err := p.header(e)
	switch source := p.sources[e]; {
	case err != nil:
	case source != "":
		err = unix.Linkat(unix.AT_FDCWD, source, dir, name, 0)
	case e.kind == tar.TypeSymlink:
		err = unix.Symlinkat(h.Linkname, dir, name)
	case e.kind == tar.TypeFifo:
		err = cmp.Or(unix.Mkfifoat(dir, name, 0o600), unix.Fchmodat(dir, name, uint32(h.Mode&0o7777), 0))
	default:
		err = p.createFile(dir, name, e, h)
	}
	if err != nil {
		return err
	}
	return p.stamp(dir, name, e, h)
}

func (p *seedPass) createFile(dir int, name string, e *entry, h *tar.Header) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for at, end := e.data, e.data+h.Size; at < end; {
		n, err := unix.Sendfile(fd, int(p.archive.Fd()), &at, int(min(end-at, 1<<30)))
		if n <= 0 && !errors.Is(err, unix.EINTR) {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
	}
	return cmp.Or(setUserAttrs(fd, h), unix.Fchmod(fd, uint32(h.Mode&0o7777)))
}

// unlock makes a folder writable, and takes from it all that new files would inherit.
func (p *seedPass) unlock(fd int) error {
	if err := cmp.Or(unix.Fchown(fd, -1, os.Getegid()), unix.Fchmod(fd, 0o700)); err != nil {
		return err
	}
	attrs, err := readAttrs(fd)
	if attrs.flags != p.flags && !p.planting {
		return errors.New("its attributes were changed")
	}
	for name := range attrs.xattrs {
		if !p.planting && !strings.HasPrefix(name, "security.") { // which are the kernel's
			err = cmp.Or(err, unix.Fremovexattr(fd, name))
		}
	}
	return err
}

// finishDir lets the owner enter every folder, and write in the seeded one itself.
func (p *seedPass) finishDir(fd int, e *entry) error {
	h, err := p.header(e)
	if err != nil {
		return err
	}
	mode := uint32(h.Mode&0o7777 | 0o500)
	if e == &p.index.entries[0] {
		mode |= 0o200
	}
	return cmp.Or(setUserAttrs(fd, h), unix.Fchmod(fd, mode), p.stamp(fd, ".", e, h))
}

func setUserAttrs(fd int, h *tar.Header) error {
	for key, value := range h.PAXRecords {
		if name, ok := strings.CutPrefix(key, paxUserAttr); ok {
			if err := unix.Fsetxattr(fd, "user."+name, []byte(value), 0); err != nil && !errors.Is(err, unix.ENOTSUP) {
				return err
			}
		}
	}
	return nil
}

// stamp sets the times, which is the last change, and records the outcome.
func (p *seedPass) stamp(dir int, name string, e *entry, h *tar.Header) error {
	mtime := unix.Timespec{Sec: h.ModTime.Unix(), Nsec: int64(h.ModTime.Nanosecond())}
	var stat unix.Stat_t
	err := cmp.Or(
		unix.UtimesNanoAt(dir, name, []unix.Timespec{mtime, mtime}, unix.AT_SYMLINK_NOFOLLOW),
		unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW),
	)
	if e.inode, e.ctime = stat.Ino, stat.Ctim.Nano(); e != &p.index.entries[0] { // that one is always looked at
		p.newest = max(p.newest, e.ctime)
	}
	return err
}

//go:build linux

package reset

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// dirAttrs is what a folder carries besides its stat. New files inherit some
// of it: a default ACL is an extended attribute, and chattr sets the flags.
type dirAttrs struct {
	xattrs map[string]string
	flags  uint32
}

// ownerFlags are the inode flags that need no capability: secure deletion,
// undelete, compress, sync, nodump, noatime, notail, dirsync, topdir, nocow,
// dax and casefold. File systems use others for their own bookkeeping.
const ownerFlags = 0x1 | 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x8000 | 0x10000 | 0x20000 | 0x800000 | 0x2000000 | 0x40000000

func readFlags(fd int) uint32 {
	flags, _ := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS) // not every file system has them
	return flags & ownerFlags
}

func readAttrs(fd int) (dirAttrs, error) {
	attrs := dirAttrs{flags: readFlags(fd)}

	size, err := unix.Flistxattr(fd, nil)
	if size == 0 || errors.Is(err, unix.ENOTSUP) {
		return attrs, nil
	}
	buf := make([]byte, 64<<10) // the kernel's limit for a list, and for a value
	if size, err = unix.Flistxattr(fd, buf); err != nil {
		return attrs, fmt.Errorf("list extended attributes: %w", err)
	}
	attrs.xattrs = map[string]string{}
	for name := range strings.FieldsFuncSeq(string(buf[:size]), func(r rune) bool { return r == 0 }) {
		if size, err = unix.Fgetxattr(fd, name, buf); err != nil {
			return attrs, fmt.Errorf("read an extended attribute: %w", err)
		}
		attrs.xattrs[name] = string(buf[:size])
	}
	return attrs, nil
}

// restoreAttrs restores a folder's mode and drops added extended attributes.
// Any other difference is an error.
func (w *writableMount) restoreAttrs(fd int, n *node) error {
	var now unix.Stat_t
	if err := unix.Fstat(fd, &now); err != nil {
		return err
	}
	if now.Uid != n.stat.Uid || now.Gid != n.stat.Gid || now.Mode != n.stat.Mode && !w.ours {
		return errors.New("its owner or mode was changed")
	}
	if now.Mode != n.stat.Mode {
		if err := unix.Fchmod(fd, n.stat.Mode&0o7777); err != nil {
			return err
		}
	}

	attrs, err := readAttrs(fd)
	if err != nil {
		return err
	}
	for name := range attrs.xattrs {
		if _, was := n.attrs.xattrs[name]; !was && w.ours && unix.Fremovexattr(fd, name) == nil {
			delete(attrs.xattrs, name)
		}
	}
	if attrs.flags != n.attrs.flags || !maps.Equal(attrs.xattrs, n.attrs.xattrs) {
		return errors.New("its attributes were changed")
	}
	return nil
}

func futimens(fd int, atime, mtime unix.Timespec) error {
	times := [2]unix.Timespec{atime, mtime}
	if _, _, errno := unix.RawSyscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

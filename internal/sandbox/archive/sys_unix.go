//go:build unix

package archive

import (
	"io/fs"
	"syscall"
)

// openFlags keep a FIFO or terminal that took a file's place from blocking the
// open. O_NONBLOCK also saves package os four fcntl calls a file.
const openFlags = syscall.O_NONBLOCK | syscall.O_NOCTTY

// sharedInode identifies a file that has more than one name.
func sharedInode(info fs.FileInfo) (inode, bool) {
	st, ok := info.Sys().(*syscall.Stat_t)
	if !ok || st.Nlink < 2 {
		return inode{}, false
	}
	dev := uint64(st.Dev) //nolint:unconvert // Its type differs between systems.
	return inode{dev: dev, ino: st.Ino, size: info.Size(), mtime: info.ModTime().UnixNano()}, true
}

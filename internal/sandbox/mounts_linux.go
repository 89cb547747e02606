package sandbox

import (
	"io/fs"
	"syscall"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// isFile reports whether the guest found the very file that info describes.
func isFile(info fs.FileInfo, found wire.MountReport) bool {
	stat := info.Sys().(*syscall.Stat_t)
	return uint64(stat.Dev) == found.Device && stat.Ino == found.Inode //nolint:unconvert // it has 32 bits on some architectures
}

//go:build !linux

package sandbox

import (
	"io/fs"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// isFile is false, since containers run on another kernel than this one.
func isFile(fs.FileInfo, wire.MountReport) bool { return false }

// Package tarball turns a workspace's saved files into a plain tar archive, and an
// archive into saved files.
//
// Package archive/tar writes no sparse entries, and hands out the holes of those that
// it reads as zeros, which for a large hole takes hours. So this package writes the
// headers, and reads the sparse maps, itself.
package tarball

import (
	"errors"
	"fmt"
)

var (
	// ErrInvalid means that the input is no tar archive, or holds what a workspace cannot.
	ErrInvalid = errors.New("the archive cannot be imported")
	// ErrTooLarge means that an archive's files exceed the limit.
	ErrTooLarge = errors.New("the archive is too large")
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// blockSize is the unit of an archive.
const blockSize = 512

func padding(size int64) int64 { return -size & (blockSize - 1) }

// extent is a stretch of a file that is no hole.
type extent struct{ start, end int64 }

func dataSize(extents []extent) (size int64) {
	for _, x := range extents {
		size += x.end - x.start
	}
	return size
}

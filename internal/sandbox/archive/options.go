package archive

import (
	"errors"
	"fmt"
)

// ErrTooLarge matches the error for an archive past a limit in [Options].
var ErrTooLarge = errors.New("archive too large")

// Options adjusts [Pack] and [Unpack]. The zero value takes everything.
type Options struct {
	// Skip, if set, reports whether to leave out rel, a clean slash-separated
	// path relative to the folder. A skipped folder is neither entered nor
	// written into. Skip may be asked about a path many times.
	Skip func(rel string) bool

	// MaxBytes limits the files' total size, and MaxEntries the number of
	// files, folders and links. Zero is no limit. Unpack also counts the
	// entries that it skips, and the parents that it has to make up.
	MaxBytes   int64
	MaxEntries int

	// SkipSpecial leaves out FIFOs, sockets and devices instead of failing.
	SkipSpecial bool

	// Created, if set, is told of each file and link that Unpack has made.
	Created func(rel string)

	// stageAll gives even a small new file its name by a rename, for a folder
	// that would outlast the death of this process.
	stageAll bool
}

func (o *Options) skips(rel string) bool { return o.Skip != nil && o.Skip(rel) }

// skipsPath reports whether rel or any of its parents is skipped.
func (o *Options) skipsPath(rel string) bool {
	for i := range len(rel) {
		if rel[i] == '/' && o.skips(rel[:i]) {
			return true
		}
	}
	return o.skips(rel)
}

// budget counts entries against the limits.
type budget struct {
	Options
	bytes   int64
	entries int
}

// spend accounts for an entry before any of it is copied.
func (b *budget) spend(size int64) error {
	if b.MaxEntries > 0 && b.entries >= b.MaxEntries {
		return fmt.Errorf("%w: more than %d entries", ErrTooLarge, b.MaxEntries)
	}
	if b.MaxBytes > 0 && size > b.MaxBytes-b.bytes {
		return fmt.Errorf("%w: more than %d bytes", ErrTooLarge, b.MaxBytes)
	}
	b.entries++
	b.bytes += size
	return nil
}

//go:build linux

// Package fstree reads and removes what a job left in a folder, by descriptor.
package fstree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sys/unix"
)

// maxDepth bounds the descriptors that Remove holds. A deeper tree is an error.
const maxDepth = 512

// Remove removes name, in the folder open at dirfd, with all below it, whatever
// their modes. No other process may be changing the tree.
//
// It never follows a link, and never enters a mount: it opens a folder only
// after rmdir has said ENOTEMPTY, and for a mount point rmdir says EBUSY.
func Remove(dirfd int, name string) error { return RemoveContext(context.Background(), dirfd, name) }

// RemoveContext is [Remove], but stops when ctx ends.
func RemoveContext(ctx context.Context, dirfd int, name string) error {
	return removeTree(ctx, dirfd, name, 0)
}

func removeTree(ctx context.Context, dirfd int, name string, depth int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := unix.Unlinkat(dirfd, name, 0)
	if errors.Is(err, unix.EISDIR) {
		err = unix.Unlinkat(dirfd, name, unix.AT_REMOVEDIR)
	}
	if !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	if depth == maxDepth {
		return fmt.Errorf("folders are nested more than %d deep", maxDepth)
	}

	if err := unix.Fchmodat(dirfd, name, 0o700, 0); err != nil {
		return err
	}
	fd, err := OpenDir(dirfd, name)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	err = EachName(fd, func(child string) (bool, error) { return true, removeTree(ctx, fd, child, depth+1) })
	if err != nil {
		return err
	}
	return unix.Unlinkat(dirfd, name, unix.AT_REMOVEDIR)
}

// OpenDir opens a folder, and fails on a link.
func OpenDir(dirfd int, name string) (int, error) {
	return unix.Openat(dirfd, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// MappingMovesChangeTime reports whether a mapping's first write does so in dir. On a tmpfs it does not.
func MappingMovesChangeTime(dir string) bool {
	var info unix.Statfs_t
	known := []int64{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC}
	return unix.Statfs(dir, &info) == nil && slices.Contains(known, int64(info.Type)) //nolint:unconvert // not on every platform
}

// EachName calls visit for each entry of a folder, in bounded memory. Removing
// entries can make the kernel skip others, so it goes round until a whole pass
// has removed nothing.
func EachName(fd int, visit func(name string) (removed bool, err error)) error {
	var buf [4096]byte
	for again := true; again; {
		again = false
		if _, err := unix.Seek(fd, 0, io.SeekStart); err != nil {
			return err
		}
		for {
			n, err := unix.ReadDirent(fd, buf[:])
			if err != nil {
				return err
			}
			if n == 0 {
				break
			}
			_, _, names := unix.ParseDirent(buf[:n], -1, nil)
			for _, name := range names {
				removed, err := visit(name)
				if err != nil {
					return err
				}
				again = again || removed
			}
		}
	}
	return nil
}

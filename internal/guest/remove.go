//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/fstree"
)

// removeAll is os.RemoveAll for an absolute name, but stops when ctx ends.
// Unlike [fstree.Remove] it changes no mode, and jobs may be running.
func removeAll(ctx context.Context, name string) error {
	var err error = unix.EINVAL
	if trimmed := strings.TrimRight(name, "/"); path.Base(trimmed) != "." { // also the root
		err = removeAt(ctx, unix.AT_FDCWD, trimmed)
	}
	if err != nil {
		return &fs.PathError{Op: "remove", Path: name, Err: err}
	}
	return nil
}

// removeAt removes all that it can, and returns the first error.
func removeAt(ctx context.Context, dirfd int, name string) error {
	err := ignoreMissing(unix.Unlinkat(dirfd, name, 0))
	// A folder that may not be removed can still be emptied.
	if !errors.Is(err, unix.EISDIR) && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	fd, emptyErr := fstree.OpenDir(dirfd, name)
	if errors.Is(emptyErr, unix.ENOTDIR) || errors.Is(emptyErr, unix.ELOOP) {
		return err
	}
	if emptyErr == nil {
		err = fstree.EachName(fd, func(child string) (bool, error) {
			childErr := removeAt(ctx, fd, child)
			emptyErr = cmp.Or(emptyErr, childErr)
			return childErr == nil, ctx.Err()
		})
		unix.Close(fd)
		emptyErr = cmp.Or(err, emptyErr)
	}
	if err := ignoreMissing(unix.Unlinkat(dirfd, name, unix.AT_REMOVEDIR)); err != nil {
		return cmp.Or(emptyErr, err)
	}
	return nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

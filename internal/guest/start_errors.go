//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/paths"
)

// This file says why a program did not start.

func checkDir(dir string) error {
	if err := unix.Access(dir+"/.", unix.X_OK); err != nil {
		return fmt.Errorf("working directory %s: %w", dir, err)
	}
	return nil
}

// notFound is for a program that no folder of PATH shows.
func (r *running) notFound(name string) error {
	switch hint, closed := r.notFoundHint(); {
	case closed:
		return &startError{126, name + ": " + hint}
	case hint != "":
		return &startError{127, name + ": command not found; " + hint}
	}
	return &startError{127, name + ": command not found"}
}

// notFoundHint says why a program that Docker would find may be missing, if anything suggests it.
func (r *running) notFoundHint() (hint string, closed bool) {
	for _, dir := range filepath.SplitList(r.search) {
		if why := cmp.Or(closedFolder(dir+"/."), r.guest.coveredFolder(dir+"/.")); why != "" {
			return "it may be in " + dir + ", but " + why, true
		}
	}
	if len(r.guest.entrypoint) > 0 && !r.guest.useEntrypoint {
		return "if the image's ENTRYPOINT provides it, pass --use-entrypoint", false
	}
	return "", false
}

// closedFolder names the folder that keeps the user from an absolute path, if any does.
func closedFolder(name string) string {
	for end := 1; path.IsAbs(name) && end < len(name); end++ {
		if dir := name[:end]; name[end] == '/' && errors.Is(unix.Access(dir, unix.X_OK), unix.EACCES) {
			return mayNotEnter(dir)
		}
	}
	return ""
}

// coveredFolder is closedFolder for those of [wire.Setup.Covered], in which a name is just missing.
func (g *guest) coveredFolder(name string) string {
	holds := func(dir string) bool { return paths.Under(name, dir) }
	if i := slices.IndexFunc(g.covered, holds); i >= 0 && !slices.ContainsFunc(g.scratch, holds) && unix.Access(name, unix.F_OK) != nil {
		return mayNotEnter(g.covered[i])
	}
	return ""
}

func mayNotEnter(dir string) string {
	return fmt.Sprintf("uid %d may not enter %s: pass --user root, or open that folder in the image", os.Geteuid(), dir)
}

// explain tells apart the causes that a failed fork reports with one errno.
func explain(err error, program, dir string) error {
	errno, isErrno := errors.AsType[unix.Errno](err)
	if dirErr := checkDir(dir); dirErr != nil || !isErrno {
		return cmp.Or(dirErr, err)
	}
	if why := closedFolder(program); why != "" {
		return &startError{126, program + ": " + why}
	}
	switch errno {
	case unix.ENOENT, unix.ENOTDIR:
		if unix.Access(join(dir, program), unix.F_OK) == nil {
			return &startError{127, program + ": its interpreter or loader was not found"}
		}
		return &startError{127, program + ": " + errno.Error()}
	case unix.EAGAIN:
		return fmt.Errorf("the container is at its process limit: %w", err)
	case unix.ENOMEM, unix.EMFILE, unix.ENFILE, unix.E2BIG:
		return fmt.Errorf("start %s: %w", program, err)
	default:
		return &startError{126, program + ": " + errno.Error()}
	}
}

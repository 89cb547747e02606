package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
)

// maxGlobEntries bounds the entries of the folders that a job's globs search.
const maxGlobEntries = 100_000

var errTooManyEntries = fmt.Errorf("the globs of a job may search %d files and folders in all", maxGlobEntries)

// globber finds files in a container. It is the [fs.FS] that doublestar searches,
// since the container's own has no bound, and nothing above the workdir.
type globber struct {
	ctx     context.Context
	lease   lease
	dir     string // what comes before the first wildcard
	entries int
}

// find returns what matches, folders aside. No wildcard leads through a link.
func (g *globber) find(glob string) ([]string, error) {
	dir, pattern := doublestar.SplitPattern(glob)
	if g.dir = strings.TrimSuffix(dir, "/") + "/"; dir == "." && !strings.HasPrefix(glob, "./") {
		g.dir = ""
	}
	found, err := doublestar.Glob(g, pattern, doublestar.WithFilesOnly(), doublestar.WithNoFollow(), doublestar.WithFailOnIOErrors())
	for i := range found {
		found[i] = g.dir + found[i]
	}
	slices.Sort(found)
	return slices.Compact(found), err
}

func (g *globber) Open(string) (fs.File, error) { return nil, errors.ErrUnsupported }

func (g *globber) Stat(name string) (fs.FileInfo, error) {
	info, err := g.lease.Stat(g.ctx, g.dir+name)
	return info, g.count(1, err)
}

func (g *globber) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := g.lease.ReadDir(g.ctx, g.dir+name)
	return entries, g.count(1+len(entries), err)
}

// count also takes a path that leads nowhere for one that is missing.
func (g *globber) count(entries int, err error) error {
	if g.entries += entries; g.entries > maxGlobEntries {
		return errTooManyEntries
	} else if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
		return fs.ErrNotExist
	}
	return err
}

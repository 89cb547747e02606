package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
)

// maxGlobEntries bounds the entries of the folders that a job's globs search.
const maxGlobEntries = 100_000

var errTooManyEntries = fmt.Errorf("the globs of a job may search %d files and folders in all", maxGlobEntries)

// globber finds files in a container, and lists each folder at most once for a glob.
type globber struct {
	readDir func(ctx context.Context, name string) ([]fs.DirEntry, error)
	entries int
}

// find returns what matches the parts of a glob, folders aside. "**" stands for
// any number of folders, and follows no link.
func (g *globber) find(ctx context.Context, parts []string) ([]string, error) {
	literal := slices.IndexFunc(parts, func(part string) bool { return strings.ContainsAny(part, `*?[\`) })
	if literal < 0 {
		literal = len(parts) - 1
	}
	var dir string
	for _, part := range parts[:literal] {
		dir += part + "/"
	}
	rest := slices.DeleteFunc(parts[literal:], func(part string) bool { return part == "" || part == "." })
	if len(rest) > 0 && rest[len(rest)-1] == "**" {
		rest = append(rest, "*")
	}
	if len(rest) == 0 {
		return nil, nil
	}
	return g.walk(ctx, dir, rest, []int{0})
}

// walk searches dir, whose entries may match any of the parts that next points to.
func (g *globber) walk(ctx context.Context, dir string, parts []string, next []int) (found []string, err error) {
	if g.entries > maxGlobEntries {
		return nil, errTooManyEntries
	}
	entries, err := g.readDir(ctx, dir+".")
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
		err = nil
	}
	if g.entries += len(entries) + 1; g.entries > maxGlobEntries {
		err = errTooManyEntries
	}
	for i := 0; i < len(next); i++ {
		if parts[next[i]] == "**" && !slices.Contains(next, next[i]+1) {
			next = append(next, next[i]+1)
		}
	}
	for i := 0; err == nil && i < len(entries); i++ {
		name := dir + entries[i].Name()
		matches, below := matchEntry(entries[i], parts, next)
		if matches {
			found = append(found, name)
		}
		if len(below) > 0 {
			var more []string
			more, err = g.walk(ctx, name+"/", parts, below)
			found = append(found, more...)
		}
	}
	return found, err
}

// matchEntry reports whether an entry ends the glob, and which parts apply below it.
func matchEntry(entry fs.DirEntry, parts []string, next []int) (matches bool, below []int) {
	for _, i := range next {
		switch ok, _ := path.Match(parts[i], entry.Name()); { // the glob has been checked
		case !ok:
		case parts[i] == "**":
			if entry.IsDir() {
				below = append(below, i)
			}
		case i == len(parts)-1:
			matches = !entry.IsDir()
		case !entry.Type().IsRegular():
			below = append(below, i+1)
		}
	}
	slices.Sort(below)
	return matches, slices.Compact(below)
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/archive"
	"github.com/warmpool/warmpool/internal/sandbox/fstree"
)

// savedTree is the workdir or HOME, as a save sees it.
type savedTree struct {
	archive.Tree
	mounts []string // below it, relative
}

// savedTrees returns the workdir and HOME, less any that lies in a mount of the
// user's: those files are the user's own, and no save or restore enters them.
func savedTrees(workdir, home string, scratch, userMounts []string, table []*mountinfo.Info) []savedTree {
	resolve := func(name string) string {
		if resolved, err := filepath.EvalSymlinks(name); err == nil {
			return resolved
		}
		return name
	}
	var trees []savedTree
	for _, tree := range []archive.Tree{{Name: "workdir", Dir: workdir}, {Name: "home", Dir: home}} {
		isScratch := slices.Contains(scratch, tree.Dir)
		tree.Dir = resolve(tree.Dir)
		mounted := slices.ContainsFunc(userMounts, func(m string) bool { return strings.HasPrefix(tree.Dir+"/", resolve(m)+"/") })
		if mounted && !isScratch || tree.Dir == "/" || len(trees) > 0 && trees[0].Dir == tree.Dir {
			continue
		}
		var below []string
		for _, m := range table {
			if rel, ok := strings.CutPrefix(m.Mountpoint, tree.Dir+"/"); ok {
				below = append(below, rel)
			}
		}
		tree.Skip = func(rel string) bool { return slices.Contains(below, rel) }
		trees = append(trees, savedTree{tree, below})
	}
	return trees
}

// save needs a w that fails once ctx has ended: from then on it skips every
// entry, since some write nothing.
func (g *guest) save(ctx context.Context, w io.Writer) error {
	var trees []archive.Tree
	for _, tree := range g.trees {
		if _, err := os.Stat(tree.Dir); !errors.Is(err, fs.ErrNotExist) {
			skip := func(rel string) bool { return ctx.Err() != nil || tree.Skip(rel) }
			trees = append(trees, archive.Tree{Name: tree.Name, Dir: tree.Dir, Skip: skip})
		}
	}
	return archive.PackTrees(w, trees)
}

func (g *guest) restore(ctx context.Context, r io.Reader) error {
	return archive.UnpackTrees(r, func(name string) (archive.Tree, error) {
		i := slices.IndexFunc(g.trees, func(tree savedTree) bool { return tree.Name == name })
		if i < 0 {
			return archive.Tree{}, fmt.Errorf("the saved %.20s cannot be restored in this container: it is a mount now", name)
		}
		tree := g.trees[i]
		return tree.Tree, tree.empty(ctx)
	})
}

// empty removes what the image has put there, so that a file that the workspace
// deleted does not come back. It spares whatever leads to a mount.
func (t savedTree) empty(ctx context.Context) error {
	fd, err := fstree.OpenDir(unix.AT_FDCWD, t.Dir)
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	if err != nil {
		return &fs.PathError{Op: "open", Path: t.Dir, Err: err}
	}
	defer unix.Close(fd)
	return fstree.EachName(fd, func(name string) (bool, error) {
		if slices.ContainsFunc(t.mounts, func(m string) bool { return strings.HasPrefix(m+"/", name+"/") }) {
			return false, nil
		}
		if err := fstree.RemoveContext(ctx, fd, name); err != nil {
			return false, &fs.PathError{Op: "remove", Path: path.Join(t.Dir, name), Err: err}
		}
		return true, nil
	})
}

// fingerprint hashes each file's name, size and change time. What it cannot
// read counts as changed.
func (g *guest) fingerprint(ctx context.Context) (uint64, error) {
	sum := fnv.New64a()
	for _, tree := range g.trees {
		// Not an fs.FS, which refuses a name that is not UTF-8.
		_ = filepath.WalkDir(tree.Dir, func(name string, entry fs.DirEntry, err error) error {
			if ctx.Err() != nil {
				return fs.SkipAll
			}
			rel := strings.TrimPrefix(name, tree.Dir+"/")
			if err == nil && (tree.Skip(rel) || archive.IsTemp(entry.Name())) {
				if entry.IsDir() {
					return fs.SkipDir
				}
				return nil
			}
			var info fs.FileInfo
			if err == nil {
				info, err = entry.Info()
			}
			if err != nil {
				fmt.Fprint(sum, g.unreadable.Add(1))
				return nil //nolint:nilerr // it has been counted
			}
			fmt.Fprint(sum, rel, info.Size(), info.Sys().(*syscall.Stat_t).Ctim)
			return nil
		})
	}
	return sum.Sum64(), ctx.Err()
}

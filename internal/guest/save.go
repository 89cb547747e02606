//go:build linux

package main

import (
	"context"
	"io"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"

	"github.com/warmpool/warmpool/internal/guest/save"
	"github.com/warmpool/warmpool/internal/sandbox/layer"
	"github.com/warmpool/warmpool/internal/sandbox/paths"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

func realPath(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	return name
}

// splitMounts returns the mount points that no save enters, and those of [wire.Setup.Inner].
func splitMounts(table []*mountinfo.Info, named []string) (apart, inner []string) {
	for _, dir := range named {
		inner = append(inner, realPath(dir))
	}
	for _, m := range table {
		if !slices.Contains(inner, m.Mountpoint) {
			apart = append(apart, m.Mountpoint)
		}
	}
	return apart, inner
}

// savedTrees returns the workdir and HOME, less any that lies in a mount of the
// user's: those files are the user's own, and no save or restore enters them.
func savedTrees(workdir, home string, setup *wire.Setup, apart, inner []string) []save.Tree {
	var trees []save.Tree
	for _, tree := range []save.Tree{{Name: layer.Workdir, Dir: workdir}, {Name: layer.Home, Dir: home}} {
		isScratch := slices.Contains(setup.Scratch, tree.Dir)
		tree.Dir = realPath(tree.Dir)
		mounted := slices.ContainsFunc(setup.Mounts, func(m string) bool { return paths.Within(tree.Dir, realPath(m)) })
		if mounted && !isScratch || tree.Dir == "/" || len(trees) > 0 && trees[0].Dir == tree.Dir {
			continue
		}
		trees = append(trees, tree)
	}
	// Where one tree lies in the other, its files are saved once, as its own.
	for _, tree := range trees {
		apart = append(apart, tree.Dir)
	}
	for i, tree := range trees {
		below := func(dirs []string) (names []string) {
			for _, dir := range dirs {
				if paths.Under(dir, tree.Dir) {
					names = append(names, tree.Name+dir[len(tree.Dir):])
				}
			}
			return names
		}
		trees[i].Skip, trees[i].Inner = below(apart), below(inner)
	}
	return trees
}

// saveOp answers a save or a restore, after any that the host has given up on.
func (g *guest) saveOp(ctx context.Context, req *wire.Request, ends wire.IO) *wire.Reply {
	select {
	case g.saving <- struct{}{}:
		defer func() { <-g.saving }()
	case <-ctx.Done():
		return wire.Fail(ctx.Err())
	}
	defer g.disk.KeepModes()()
	if req.Op == wire.OpRestore {
		defer g.disk.Forget()
	}
	return g.inSlot(ctx, ends, false, func(host io.ReadWriter) (reply *wire.Reply, err error) {
		if reply = new(wire.Reply); req.Op == wire.OpRestore {
			return reply, g.saver.Restore(ctx, req.Save.ID, host)
		}
		reply.Saved, err = g.saver.Save(ctx, req.Save, host)
		return reply, err
	})
}

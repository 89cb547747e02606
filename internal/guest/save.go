//go:build linux

package main

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/warmpool/warmpool/internal/guest/save"
	"github.com/warmpool/warmpool/internal/sandbox/layer"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// savedTrees returns the workdir and HOME, less any that lies in a mount of the
// user's: those files are the user's own, and no save or restore enters them.
func savedTrees(workdir, home string, scratch, userMounts []string, table []*mountinfo.Info) []save.Tree {
	resolve := func(name string) string {
		if resolved, err := filepath.EvalSymlinks(name); err == nil {
			return resolved
		}
		return name
	}
	var trees []save.Tree
	for _, tree := range []save.Tree{{Name: layer.Workdir, Dir: workdir}, {Name: layer.Home, Dir: home}} {
		isScratch := slices.Contains(scratch, tree.Dir)
		tree.Dir = resolve(tree.Dir)
		mounted := slices.ContainsFunc(userMounts, func(m string) bool { return strings.HasPrefix(tree.Dir+"/", resolve(m)+"/") })
		if mounted && !isScratch || tree.Dir == "/" || len(trees) > 0 && trees[0].Dir == tree.Dir {
			continue
		}
		trees = append(trees, tree)
	}
	// Where one tree lies in the other, its files are saved once, as its own.
	var apart []string
	for _, m := range table {
		apart = append(apart, m.Mountpoint)
	}
	for _, tree := range trees {
		apart = append(apart, tree.Dir)
	}
	for i, tree := range trees {
		for _, dir := range apart {
			if layer.Under(dir, tree.Dir) {
				trees[i].Skip = append(trees[i].Skip, tree.Name+dir[len(tree.Dir):])
			}
		}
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

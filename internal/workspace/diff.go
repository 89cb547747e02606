package workspace

import (
	"context"
	"fmt"
	"strings"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

// Change is as pool.Change.
type Change struct{ Kind, Path string }

// Diff saves the workspace, and lists how its files differ from a snapshot's.
func (w *Workspace) Diff(ctx context.Context, snapshot string) (changes []Change, err error) {
	before, err := w.registry.openSnapshot(snapshot)
	if err != nil {
		return nil, err
	}
	defer before.Close()
	after, err := w.openNewest(ctx)
	if err != nil {
		return nil, err
	}
	defer after.Close()
	if before.ID == after.ID {
		return nil, nil
	}
	err = layer.Diff(before.Whole(ctx), after.Whole(ctx), func(c layer.Change) {
		if c.Before != 0 && c.After != 0 && (c.Before == layer.Dir) == (c.After == layer.Dir) {
			changes = append(changes, Change{"M", shownPath(c.Path, c.After)})
			return
		}
		if c.Before != 0 {
			changes = append(changes, Change{"D", shownPath(c.Path, c.Before)})
		}
		if c.After != 0 {
			changes = append(changes, Change{"A", shownPath(c.Path, c.After)})
		}
	})
	if err != nil {
		return nil, fmt.Errorf("compare workspace %s with snapshot %s: %w", w.name, snapshot, err)
	}
	return changes, nil
}

// shownPath is a layer's path as a shell in the workdir would name it.
func shownPath(path string, kind layer.Kind) string {
	if kind == layer.Dir {
		path += "/"
	}
	tree, rest, _ := strings.Cut(path, "/")
	switch {
	case tree == layer.Home:
		return "~/" + rest
	case rest == "" || rest == "~" || strings.HasPrefix(rest, "~/"):
		return "./" + rest
	}
	return rest
}

package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

type diffArgs struct {
	Snapshot string `json:"snapshot,omitempty" jsonschema:"the snapshot to compare with; default the one last made or restored"`
	Path     string `json:"path,omitempty" jsonschema:"list only this file or folder, written as diff lists it: from the working directory whatever cd has done, and not absolute"`
}

func (w *workspace) diff(ctx context.Context, in diffArgs) (sdk.Content, error) {
	if strings.HasPrefix(in.Path, "/") {
		return nil, errors.New("path: want one that is relative to the working directory, or starts with ~/")
	}
	w.mu.Lock()
	in.Snapshot = cmp.Or(in.Snapshot, w.restored)
	w.mu.Unlock()
	if in.Snapshot == "" {
		own, err := ownSnapshots(ctx, w.service, w.name)
		if err != nil {
			return nil, err
		} else if len(own) == 0 {
			return nil, errors.New("there is no snapshot to compare with: call snapshot first")
		}
		in.Snapshot = own[len(own)-1].Name
	}
	name, err := w.snapshotName(in.Snapshot)
	if err != nil {
		return nil, err
	}
	changes, err := w.service.Diff(ctx, w.name, name)
	if err != nil {
		return nil, w.explainMissing(ctx, err, in.Snapshot)
	}
	all := len(changes)
	if changes = below(changes, in.Path); len(changes) == 0 && all > 0 {
		return text("[since the snapshot %s: no change at that path, but %d elsewhere. Here a path starts at the working directory, whatever cd has done]", in.Snapshot, all), nil
	}
	counts := map[pool.ChangeKind]int{}
	for _, change := range changes {
		counts[change.Kind]++
	}
	return withFooter(showChanges(changes), "since the snapshot %s: %d added, %d modified, %d deleted",
		in.Snapshot, counts[pool.ChangeAdded], counts[pool.ChangeModified], counts[pool.ChangeDeleted]), nil
}

// below keeps the changes at or below a path that a model has written.
func below(changes []api.Change, path string) []api.Change {
	trim := func(path string) string { return strings.TrimSuffix(strings.TrimPrefix(path, "./"), "/") }
	inHome := ownHome.FindString(path)
	if path = trim(api.EscapeName(unquotePath(path[len(inHome):]))); inHome != "" {
		path = trim("~/" + path)
	}
	if path == "" || path == "." {
		return changes
	}
	return slices.DeleteFunc(changes, func(change api.Change) bool {
		return strings.HasPrefix(change.Path, "~/") != (inHome != "") || !strings.HasPrefix(trim(change.Path)+"/", path+"/")
	})
}

// showChanges gives whole lines, within maxOutput. If they do not fit, a folder that was
// added or deleted stands for all in it, so that an install hides no edit.
func showChanges(changes []api.Change) string {
	list, shown := listChanges(changes, false)
	if shown < len(changes) {
		list, shown = listChanges(changes, true)
	}
	if shown < len(changes) {
		list += fmt.Sprintf("[%d more changes cut here. Give a path to see a part.]\n", len(changes)-shown)
	}
	return list
}

// listChanges also returns how many changes its lines stand for.
func listChanges(changes []api.Change, fold bool) (_ string, shown int) {
	var list strings.Builder
	for shown < len(changes) {
		change, next := changes[shown], shown+1
		line := fmt.Sprintf("%s %s", change.Kind, listedPath(api.UnescapeName(change.Path)))
		if fold && change.Kind != pool.ChangeModified && strings.HasSuffix(change.Path, "/") {
			for next < len(changes) && strings.HasPrefix(changes[next].Path, change.Path) {
				next++
			}
			if shown == 0 && next == len(changes) { // it is what was asked about
				next = 1
			}
		}
		if inside := next - shown - 1; inside > 0 {
			line += fmt.Sprintf(" [and %d inside]", inside)
		}
		if list.Len()+len(line) >= maxOutput {
			break
		}
		list.WriteString(line + "\n")
		shown = next
	}
	return list.String(), shown
}

// listedPath is [listed] for each name of a change's path, so that the file tools take it.
func listedPath(path string) string {
	names := strings.Split(path, "/")
	for i, name := range names {
		if i > 0 || name != "~" || len(names) == 1 {
			names[i] = listed(name)
		}
	}
	return strings.Join(names, "/")
}

package mcp

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

// A service has one set of names for the snapshots of all workspaces. So the model's
// name for one is a label, and the service's is WORKSPACE@LABEL, as a restore names its
// own. A label has no @, so no model can name another workspace's snapshot.
var validLabel = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.+=-]{0,63}$`)

// numberAttempts bounds the tries for a free number, when other clients take them too.
const numberAttempts = 8

func snapshotPrefix(workspace string) string { return workspace + "@" }

// ownSnapshots returns those of a workspace, the oldest first, with labels for names.
func ownSnapshots(ctx context.Context, service api.Workspaces, workspace string) (own []api.Snapshot, err error) {
	all, err := service.Snapshots(ctx)
	for _, s := range all {
		if label, ok := strings.CutPrefix(s.Name, snapshotPrefix(workspace)); ok && validLabel.MatchString(label) {
			s.Name = label
			own = append(own, s)
		}
	}
	slices.SortStableFunc(own, func(a, b api.Snapshot) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return own, err
}

// DeleteSnapshots removes the snapshots that the tools can have made of a workspace.
func DeleteSnapshots(ctx context.Context, service api.Workspaces, workspace string) error {
	own, err := ownSnapshots(ctx, service, workspace)
	if err != nil {
		return err
	}
	for _, s := range own {
		if err := service.DeleteSnapshot(ctx, snapshotPrefix(workspace)+s.Name); err != nil && !errors.Is(err, pool.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (w *workspace) snapshotName(label string) (string, error) {
	if !validLabel.MatchString(label) {
		return "", fmt.Errorf("%.80q is not the name of a snapshot: want up to 64 letters, digits and _.+=-, such as before-upgrade", label)
	}
	return snapshotPrefix(w.name) + label, nil
}

// explainMissing tells a missing snapshot from a missing workspace, whose errors are of one class.
func (w *workspace) explainMissing(ctx context.Context, err error, label string) error {
	if errors.Is(err, pool.ErrNotFound) {
		if _, gone := w.service.Get(ctx, w.name); gone == nil {
			return fmt.Errorf("there is no snapshot %s, and nothing was changed; list_snapshots shows the names", label)
		}
	}
	return err
}

type snapshotArgs struct {
	Name string `json:"name,omitempty" jsonschema:"a new name, of letters, digits and _.+=-; default the next number"`
}

func (w *workspace) snapshot(ctx context.Context, in snapshotArgs) (_ sdk.Content, err error) {
	label := in.Name
	if label == "" {
		label, err = w.takeNumberedSnapshot(ctx)
	} else {
		err = w.takeSnapshot(ctx, label)
	}
	if errors.Is(err, pool.ErrExists) {
		return nil, fmt.Errorf("there is a snapshot %s already, and it was left as it is: give another name, or none for the next number", label)
	}
	return text("Made the snapshot %s.", label), explainLimit(err)
}

func (w *workspace) takeSnapshot(ctx context.Context, label string) error {
	name, err := w.snapshotName(label)
	if err == nil {
		_, err = w.service.Snapshot(ctx, w.name, api.SnapshotOptions{Name: name})
	}
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.restored = ""
	}
	return err
}

// takeNumberedSnapshot lists the snapshots only for its first number, or if one was taken.
func (w *workspace) takeNumberedSnapshot(ctx context.Context) (label string, err error) {
	w.numbering.Lock()
	defer w.numbering.Unlock()
	for attempt := range numberAttempts {
		if w.lastNumber == 0 || attempt > 0 {
			own, err := ownSnapshots(ctx, w.service, w.name)
			if err != nil {
				return "", err
			}
			for _, s := range own {
				if number, err := strconv.ParseUint(s.Name, 10, 63); err == nil {
					w.lastNumber = max(w.lastNumber, number)
				}
			}
		}
		label = strconv.FormatUint(w.lastNumber+1, 10)
		if err = w.takeSnapshot(ctx, label); !errors.Is(err, pool.ErrExists) {
			break
		}
	}
	if err == nil {
		w.lastNumber++
	}
	return label, err
}

func explainLimit(err error) error {
	if errors.Is(err, pool.ErrLimit) {
		return fmt.Errorf("%w\nIf there are too many snapshots, delete_snapshots makes room. If the files are too large, remove some", err)
	}
	return err
}

type restoreArgs struct {
	Snapshot string `json:"snapshot" jsonschema:"the name that snapshot, restore or list_snapshots gave"`
	NoUndo   bool   `json:"no_undo,omitempty" jsonschema:"give up the present files for good; only for when they cannot be kept"`
}

func (w *workspace) restore(ctx context.Context, in restoreArgs) (sdk.Content, error) {
	name, err := w.snapshotName(in.Snapshot)
	if err != nil {
		return nil, err
	}
	w.editing.Lock()
	defer w.editing.Unlock()
	restored, err := w.service.Restore(ctx, w.name, api.RestoreOptions{Snapshot: name, NoUndo: in.NoUndo})
	if err != nil {
		return nil, explainLimit(w.explainMissing(ctx, err, in.Snapshot))
	}
	w.mu.Lock()
	w.container, w.restored = restored.Workspace.Container, in.Snapshot // the result tells of it, so no notice need
	w.mu.Unlock()
	w.notify(restored.Workspace.Notice)
	const done = "Restored the snapshot %s. All processes have ended, and /tmp is empty."
	if in.NoUndo {
		return text(done, in.Snapshot), nil
	}
	return text(done+" To undo this, restore the snapshot %s.", in.Snapshot, strings.TrimPrefix(restored.Undo.Name, snapshotPrefix(w.name))), nil
}

func (w *workspace) listSnapshots(ctx context.Context, _ struct{}) (sdk.Content, error) {
	own, err := ownSnapshots(ctx, w.service, w.name)
	if err != nil || len(own) == 0 {
		return text("[there are no snapshots]"), err
	}
	var list []byte
	for _, s := range own {
		list = fmt.Appendf(list, "%s made %s\n", s.Name, s.CreatedAt.Format(time.RFC3339))
	}
	return text("%s", clip(list, fmt.Sprintf("There are %d snapshots.", len(own)))), nil
}

type deleteSnapshotsArgs struct {
	Snapshots []string `json:"snapshots" jsonschema:"their names"`
}

func (w *workspace) deleteSnapshots(ctx context.Context, in deleteSnapshotsArgs) (sdk.Content, error) {
	for i, label := range in.Snapshots {
		name, err := w.snapshotName(label)
		if err == nil {
			err = w.service.DeleteSnapshot(ctx, name)
		}
		if errors.Is(err, pool.ErrNotFound) {
			err = fmt.Errorf("there is no snapshot %s", label)
		}
		if err != nil {
			return nil, fmt.Errorf("deleted %d of %d, and then: %w", i, len(in.Snapshots), err)
		}
	}
	return text("Deleted %d of %[1]d.", len(in.Snapshots)), nil
}

package pool

import (
	"context"
	"io"

	"github.com/warmpool/warmpool/internal/workspace"
)

// Checkpoint saves a running workspace now, and leaves it running. A save has the files
// as they were at one moment, and stores only what has changed since the last.
// Processes that go on writing are paused for its end.
func (w *Workspace) Checkpoint(ctx context.Context) error {
	return w.manager.count(func() error { return w.life.Checkpoint(ctx) })
}

// Snapshot saves the workspace, and stores those files under a name of their own
// for [WorkspaceOptions.From]. It leaves out the variables and the shell state,
// which may hold secrets. It refuses a name that is taken, and a mounted workdir.
func (w *Workspace) Snapshot(ctx context.Context, name string) (Snapshot, error) {
	made, err := counted(w.manager, func() (workspace.Snapshot, error) { return w.life.Snapshot(ctx, name, false) })
	return Snapshot(made), err
}

// SnapshotWithEnv is like Snapshot, but every workspace that is made from it also
// gets this one's variables and shell state.
func (w *Workspace) SnapshotWithEnv(ctx context.Context, name string) (Snapshot, error) {
	made, err := counted(w.manager, func() (workspace.Snapshot, error) { return w.life.Snapshot(ctx, name, true) })
	return Snapshot(made), err
}

// Fork returns a new workspace, running, with a copy of this one's files, settings,
// variables and shell state. It refuses a name that is taken, and a mounted
// workdir. If the copy cannot start, it is removed again.
func (w *Workspace) Fork(ctx context.Context, name string) (*Workspace, error) {
	temporary := w.manager.current().config.Ephemeral
	return w.manager.wrap(counted(w.manager, func() (*workspace.Workspace, error) { return w.life.Fork(ctx, name, temporary) }))
}

// Restore ends the workspace's processes, and puts a snapshot's workdir and HOME in
// place of its own. It keeps its variables and its shell state. Calls in progress end
// with [ErrStopped].
//
// The files that it replaces become the snapshot undo, named NAME@TIME. After an
// error, no file has changed. For a workspace that is lost, undo has its last save.
func (w *Workspace) Restore(ctx context.Context, snapshot string) (undo Snapshot, err error) {
	made, err := counted(w.manager, func() (workspace.Snapshot, error) { return w.life.Restore(ctx, snapshot, true) })
	return Snapshot(made), err
}

// RestoreWithoutUndo is like Restore, but the files that it replaces are gone for good.
// So it also works where those are too large to save, or their save is damaged.
func (w *Workspace) RestoreWithoutUndo(ctx context.Context, snapshot string) error {
	_, err := counted(w.manager, func() (workspace.Snapshot, error) { return w.life.Restore(ctx, snapshot, false) })
	return err
}

// ChangeKind says how a path differs from a snapshot.
type ChangeKind string

// The values of [Change.Kind].
const (
	ChangeAdded    ChangeKind = "A"
	ChangeModified ChangeKind = "M" // in its content, its mode or a link's target; times do not count
	ChangeDeleted  ChangeKind = "D"
)

// Change is one line of [Workspace.Diff].
type Change struct {
	Kind ChangeKind
	// Path starts at the workdir, or with "~/" at HOME. A folder's ends in "/".
	Path string
}

// Diff saves the workspace, and lists what has changed since a snapshot, in the order of a walk.
func (w *Workspace) Diff(ctx context.Context, snapshot string) ([]Change, error) {
	found, err := counted(w.manager, func() ([]workspace.Change, error) { return w.life.Diff(ctx, snapshot) })
	var changes []Change
	for _, c := range found {
		changes = append(changes, Change{ChangeKind(c.Kind), c.Path})
	}
	return changes, err
}

// Export saves the workspace, and writes its files as a plain tar archive, under
// "workdir/" and "home/". After an error, the archive has no end marker.
// [WorkspaceOptions.Import] reads it. It refuses a mounted workdir.
func (w *Workspace) Export(ctx context.Context, to io.Writer) error {
	return w.manager.count(func() error { return w.life.Export(ctx, to) })
}

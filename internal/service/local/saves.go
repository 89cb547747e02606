package local

import (
	"context"
	"io"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

func (s *workspaces) Diff(ctx context.Context, name, snapshot string) ([]api.Change, error) {
	changes, err := ask(s.manager, name, func(w *pool.Workspace) ([]pool.Change, error) { return w.Diff(ctx, snapshot) })
	return describeAll(changes, describeChange), err
}

func (s *workspaces) Restore(ctx context.Context, name string, o api.RestoreOptions) (api.Restored, error) {
	return ask(s.manager, name, func(w *pool.Workspace) (api.Restored, error) {
		if o.NoUndo {
			restored, err := withNotice(w, w.RestoreWithoutUndo(ctx, o.Snapshot))
			return api.Restored{Workspace: restored}, err
		}
		undo, err := w.Restore(ctx, o.Snapshot)
		restored, err := withNotice(w, err)
		return api.Restored{Workspace: restored, Undo: describeSnapshot(undo)}, err
	})
}

func (s *workspaces) Import(ctx context.Context, name string, o api.WorkspaceOptions, archive io.Reader) (api.Workspace, error) {
	options := poolOptions(o)
	options.Import = archive
	return withNotice(s.manager.Workspace(ctx, name, options))
}

func (s *workspaces) Export(ctx context.Context, name string, to io.Writer) error {
	w, err := s.manager.Lookup(name)
	if err != nil {
		return err
	}
	return w.Export(ctx, to)
}

func (s *workspaces) ExportSnapshot(ctx context.Context, snapshot string, to io.Writer) error {
	return s.manager.ExportSnapshot(ctx, snapshot, to)
}

func (s *workspaces) Check(ctx context.Context) (api.CheckReport, error) {
	if s.lacksFolder() {
		return describeCheck(pool.CheckReport{}), nil
	}
	report, err := s.manager.Check(ctx)
	return describeCheck(report), err
}

// Folder is the [api.Saves] of a state folder, with no server and no engine.
type Folder struct{ *pool.StateFolder }

// Check implements [api.Saves].
func (f Folder) Check(ctx context.Context) (api.CheckReport, error) {
	report, err := f.StateFolder.Check(ctx)
	return describeCheck(report), err
}

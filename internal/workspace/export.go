package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
	"github.com/warmpool/warmpool/internal/workspace/store"
	"github.com/warmpool/warmpool/internal/workspace/tarball"
)

// Export saves the workspace, and writes its files as a tar archive. It holds up
// nothing while it writes.
func (w *Workspace) Export(ctx context.Context, to io.Writer) error {
	files, err := w.openNewest(ctx)
	if err != nil {
		return err
	}
	return export(ctx, "workspace", w.name, files, to)
}

func (w *Workspace) openNewest(ctx context.Context) (files *store.Files, err error) {
	err = w.withNewest(ctx, func(context.Context) error {
		if files, err = w.entry.Open(); err != nil {
			return w.about(err)
		}
		return nil
	})
	return files, err
}

// ExportSnapshot is as [Workspace.Export].
func (r *Registry) ExportSnapshot(ctx context.Context, name string, to io.Writer) error {
	files, err := r.openSnapshot(name)
	if err != nil {
		return err
	}
	return export(ctx, "snapshot", name, files, to)
}

// export closes the files.
func export(ctx context.Context, what, name string, files *store.Files, to io.Writer) error {
	defer files.Close()
	if err := tarball.Export(to, func() (layer.Source, error) { return files.Whole(ctx), nil }); err != nil {
		return fmt.Errorf("export %s %s: %w", what, name, err)
	}
	return nil
}

// importTar returns a save of an archive's files.
func (r *Registry) importTar(archive io.Reader) (*store.Draft, error) {
	spool, err := r.store.TempFile()
	if err != nil {
		return nil, err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	draft := r.store.NewDraft()
	src, err := tarball.Import(archive, spool, r.limits.Load().MaxSavedBytes)
	if err == nil {
		err = draft.Add(src)
	}
	switch {
	case err == nil:
		draft.ID, draft.Time, draft.Size = store.NewID(), time.Now(), draft.LayersSize()
		return draft, nil
	case errors.Is(err, tarball.ErrTooLarge):
		err = overLimit(r.limits.Load().MaxSavedBytes)
	case errors.Is(err, tarball.ErrInvalid):
		err = fmt.Errorf("%w: %s", ErrInvalid, err.Error())
	}
	draft.Discard()
	return nil, r.store.Failed(err)
}

package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/warmpool/warmpool/internal/workspace/store"
)

// Check verifies the state folder.
func (r *Registry) Check(ctx context.Context) (store.Report, error) {
	if err := cmp.Or(r.refresh(), r.closed()); err != nil {
		return store.Report{}, err
	}
	return r.store.Check(ctx)
}

// Folder reads a state folder that may be another process's.
type Folder struct{ *store.Store }

// OpenFolder changes nothing, and the result needs no Close.
func OpenFolder(dir string) (Folder, error) {
	s, err := store.OpenReadOnly(dir)
	return Folder{s}, err
}

// Info describes a workspace as its record has it.
func (f Folder) Info(name string) (Info, error) {
	entry := f.Entry(store.Workspaces, name)
	record, found, err := entry.Read()
	if !found {
		return Info{}, fmt.Errorf("workspace %.140q: %w", name, cmp.Or(err, ErrNotFound))
	}
	return (&Workspace{entry: entry, state: unopened, record: record}).Info(), nil
}

// Export writes the last save of a workspace or a snapshot.
func (f Folder) Export(ctx context.Context, kind store.Kind, name string, to io.Writer) error {
	what, entry := strings.TrimSuffix(string(kind), "s"), f.Entry(kind, name)
	record, found, err := entry.Read()
	if !found {
		return fmt.Errorf("%s %.140q: %w", what, name, cmp.Or(err, ErrNotFound))
	}
	files, err := entry.Open()
	if err == nil && !files.Exists() && record.Container != "" {
		err = fmt.Errorf("%w: it was never saved, so only its container has its files", ErrInvalid)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", what, name, err)
	}
	return export(ctx, what, name, files, to)
}

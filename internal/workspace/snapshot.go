package workspace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/warmpool/warmpool/internal/workspace/store"
)

// Snapshot is as pool.Snapshot.
type Snapshot struct {
	Name, Pool, Image string
	CreatedAt         time.Time
	Bytes             int64
}

// copyOf returns what a fork or a snapshot inherits.
func copyOf(r store.Record, name string) store.Record {
	return store.Record{
		Name: name, Pool: r.Pool, Image: r.Image, Layout: r.Layout, Env: r.Env, Shell: r.Shell,
		IdleTimeout: r.IdleTimeout, MaxLifetime: r.MaxLifetime,
	}
}

func (w *Workspace) refuseMounted() error {
	if record := w.Record(); w.registry.pools.WorkdirIsMounted(record.Pool, record.Layout) {
		return fmt.Errorf("%w: workspace %s works in a mounted folder, which no save includes: copy that folder instead", ErrInvalid, w.name)
	}
	return nil
}

// withNewest saves the workspace, and calls use while that save is its last. That is a use.
func (w *Workspace) withNewest(ctx context.Context, use func(context.Context) error) error {
	if err := w.registry.refresh(); err != nil {
		return err
	}
	return w.change(ctx, func(ctx context.Context) error {
		if err := w.refuseMounted(); err != nil {
			return err
		}
		w.locked(func() { w.record.UsedAt = time.Now() })
		if err := w.saveNewest(ctx); err != nil {
			return err
		}
		if w.is(stopped) { // a save has written it already
			w.flushSoon("its last use")
		}
		return use(ctx)
	})
}

// Fork returns a new workspace, running, with a copy of this one's files and settings.
func (w *Workspace) Fork(ctx context.Context, name string, temporary bool) (*Workspace, error) {
	if err := CheckName("workspace", name); err != nil {
		return nil, err
	}
	var fork *Workspace
	err := w.withNewest(ctx, func(ctx context.Context) error {
		files, err := w.entry.Copy(ctx, store.Quick) // its start reads them all
		if err != nil {
			return w.about(err)
		}
		defer files.Discard()
		record := copyOf(w.Record(), name)
		record.Temporary = temporary
		fork, err = w.registry.add(record, files)
		return err
	})
	if err != nil {
		return nil, err
	}
	return fork.firstStart(ctx)
}

// Snapshot copies the files, and with withEnv the variables and the shell state.
func (w *Workspace) Snapshot(ctx context.Context, name string, withEnv bool) (made Snapshot, err error) {
	if err := CheckName("snapshot", name); err != nil {
		return made, err
	}
	err = w.withNewest(ctx, func(ctx context.Context) (err error) {
		care := store.Quick
		if w.is(stopped) { // its save may have lain there for months
			care = store.Thorough
		}
		made, err = w.addSnapshot(ctx, name, withEnv, care)
		return err
	})
	return made, err
}

// addSnapshot copies the last save. It needs w.changing.
func (w *Workspace) addSnapshot(ctx context.Context, name string, withEnv bool, care store.Care) (Snapshot, error) {
	files, err := w.entry.Copy(ctx, care)
	if err != nil {
		return Snapshot{}, w.about(err)
	}
	defer files.Discard()
	r, record := w.registry, copyOf(w.Record(), name)
	if w.Record().Temporary { // the start of any other has done so
		if err := r.markImage(ctx, record); err != nil {
			return Snapshot{}, w.about(err)
		}
	}
	if !withEnv {
		record.Env, record.Shell = nil, store.Shell{}
	}
	r.indexing.Lock()
	defer r.indexing.Unlock()
	if _, err := r.snapshot(name); err == nil {
		return Snapshot{}, fmt.Errorf("snapshot %s: %w", name, ErrExists)
	}
	if err := r.createEntry(store.Snapshots, &record, files); err != nil {
		return Snapshot{}, fmt.Errorf("snapshot %s: %w", name, err)
	}
	r.mu.Lock()
	r.snapshots[name] = record
	r.mu.Unlock()
	return r.describe(record), nil
}

// copySnapshot returns a snapshot's record, and its files as [store.Entry.Copy] does.
func (r *Registry) copySnapshot(ctx context.Context, name string, care store.Care) (store.Record, *store.Draft, error) {
	if _, err := r.snapshot(name); err != nil {
		return store.Record{}, nil, err
	}
	files, err := r.store.Entry(store.Snapshots, name).Copy(ctx, care)
	record, err := r.stillSnapshot(name, files != nil, err)
	if err != nil {
		files.Discard()
		return record, nil, err
	}
	return record, files, nil
}

func (r *Registry) openSnapshot(name string) (*store.Files, error) {
	if err := cmp.Or(r.refresh(), r.closed()); err != nil {
		return nil, err
	}
	if _, err := r.snapshot(name); err != nil {
		return nil, err
	}
	files, err := r.store.Entry(store.Snapshots, name).Open()
	if _, err := r.stillSnapshot(name, err == nil && files.Exists(), err); err != nil {
		if files != nil {
			files.Close()
		}
		return nil, err
	}
	return files, nil
}

// stillSnapshot judges a read of a snapshot's files, so that one that was being
// removed passes for neither an empty nor a damaged one.
func (r *Registry) stillSnapshot(name string, hasFiles bool, readErr error) (store.Record, error) {
	r.indexing.Lock()
	defer r.indexing.Unlock()
	record, err := r.snapshot(name)
	if err == nil && readErr == nil && record.Saved && !hasFiles {
		readErr = ErrNotFound
	}
	if err == nil && readErr != nil {
		err = fmt.Errorf("snapshot %s: %w", name, readErr)
	}
	return record, err
}

// Snapshots returns them all, sorted by name.
func (r *Registry) Snapshots() []Snapshot {
	r.refreshListing()
	r.mu.Lock()
	records := maps.Clone(r.snapshots)
	r.mu.Unlock()
	var list []Snapshot
	for _, name := range slices.Sorted(maps.Keys(records)) {
		list = append(list, r.describe(records[name]))
	}
	return list
}

func (r *Registry) describe(record store.Record) Snapshot {
	_, size := r.store.Entry(store.Snapshots, record.Name).Stat()
	return Snapshot{Name: record.Name, Pool: cmp.Or(record.Pool, record.Image), Image: record.Image, CreatedAt: record.CreatedAt, Bytes: size}
}

func (r *Registry) snapshot(name string) (store.Record, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	record, ok := r.snapshots[name]
	if !ok {
		return record, fmt.Errorf("snapshot %.140q: %w", name, ErrNotFound)
	}
	return record, nil
}

// DeleteSnapshot removes a snapshot.
func (r *Registry) DeleteSnapshot(name string) error {
	if err := r.refresh(); err != nil {
		return err
	}
	r.indexing.Lock()
	defer r.indexing.Unlock()
	if err := r.closed(); err != nil {
		return err
	}
	if _, err := r.snapshot(name); err != nil {
		return err
	}
	if err := r.store.Entry(store.Snapshots, name).Delete(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.snapshots, name)
	return nil
}

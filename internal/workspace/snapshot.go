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
		Name: name, Pool: r.Pool, Image: r.Image, Env: r.Env, Shell: r.Shell,
		IdleTimeout: r.IdleTimeout, MaxLifetime: r.MaxLifetime, Saved: r.Saved,
	}
}

// copyAs saves the workspace, and has add enter a copy of it. That is a use.
func (w *Workspace) copyAs(ctx context.Context, what, name string, add func(store.Record) error) error {
	if err := cmp.Or(CheckName(what, name), w.registry.refresh()); err != nil {
		return err
	}
	return w.change(ctx, func(ctx context.Context) error {
		if w.registry.pools.WorkdirIsMounted(w.Record().Pool) {
			return fmt.Errorf("%w: workspace %s works in a mounted folder, which no save includes: copy that folder instead", ErrInvalid, w.name)
		}
		w.locked(func() { w.record.UsedAt = time.Now() })
		if err := w.saveNewest(ctx); err != nil {
			return err
		}
		if w.is(stopped) { // a save has written it already
			w.flushSoon("its last use")
		}
		return add(copyOf(w.Record(), name))
	})
}

// Fork returns a new workspace, running, with a copy of this one's files and settings.
func (w *Workspace) Fork(ctx context.Context, name string, temporary bool) (*Workspace, error) {
	var fork *Workspace
	err := w.copyAs(ctx, "workspace", name, func(record store.Record) (err error) {
		record.Temporary = temporary
		fork, err = w.registry.add(record, w.entry)
		return err
	})
	if err != nil {
		return nil, err
	}
	return fork.firstStart(ctx)
}

// Snapshot copies the files, and with withEnv the variables and the shell state.
func (w *Workspace) Snapshot(ctx context.Context, name string, withEnv bool) (made Snapshot, err error) {
	r := w.registry
	err = w.copyAs(ctx, "snapshot", name, func(record store.Record) error {
		if !withEnv {
			record.Env, record.Shell = nil, store.Shell{}
		}
		r.indexing.Lock()
		defer r.indexing.Unlock()
		if _, err := r.snapshot(name); err == nil {
			return fmt.Errorf("snapshot %s: %w", name, ErrExists)
		}
		if err := r.createEntry(store.Snapshots, &record, w.entry); err != nil {
			return fmt.Errorf("snapshot %s: %w", name, err)
		}
		made = r.describe(record)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.snapshots[name] = record
		return nil
	})
	return made, err
}

// Snapshots returns them all, sorted by name.
func (r *Registry) Snapshots() []Snapshot {
	r.refreshListing()
	r.mu.Lock()
	defer r.mu.Unlock()
	var list []Snapshot
	for _, name := range slices.Sorted(maps.Keys(r.snapshots)) {
		list = append(list, r.describe(r.snapshots[name]))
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
	if r.open.Err() != nil {
		return ErrClosed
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

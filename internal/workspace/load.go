package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/warmpool/warmpool/internal/capacity"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// maxReconnecting bounds the workspaces that Load looks for at once.
const maxReconnecting = 8

// Load reads the folder, and reconnects to the containers that it names.
func (r *Registry) Load(ctx context.Context, pools Pools, queue *capacity.Queue) error {
	if r.pools, r.queue = pools, queue; r.config.Shared {
		return nil
	}
	if err := r.settle(ctx, r.store); err != nil {
		return err
	}
	if err := r.read(); err != nil {
		return err
	}
	if err := r.tidy(ctx); err != nil {
		return err
	}
	r.markImages(ctx)
	var group errgroup.Group
	group.SetLimit(maxReconnecting)
	for _, w := range r.all() {
		group.Go(func() error {
			_ = w.change(ctx, w.locate) // a failure is the workspace's to report
			return ctx.Err()
		})
	}
	return group.Wait()
}

// read brings the index up to date with the folder, but for the workspaces that this process has.
func (r *Registry) read() error {
	snapshots, snapshotsErr := r.store.List(store.Snapshots)
	records, err := r.store.List(store.Workspaces)
	if err := errors.Join(snapshotsErr, err); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.snapshots)
	for _, record := range snapshots {
		r.snapshots[record.Name] = record
	}
	maps.DeleteFunc(r.workspaces, func(_ string, w *Workspace) bool {
		_, found := records[w.entry]
		w.mu.Lock()
		defer w.mu.Unlock()
		if !found && w.state == unopened {
			w.move(deleted)
		}
		return w.state == removed
	})
	for _, record := range records {
		w := r.workspaces[record.Name]
		if w == nil {
			w = r.newWorkspace(record)
			r.workspaces[record.Name] = w
		}
		w.locked(func() {
			if w.state == unopened {
				w.record = record
			}
		})
	}
	return nil
}

// tidy finishes the removals that an earlier process began, and removes its temporary workspaces.
func (r *Registry) tidy(ctx context.Context) error {
	tombstone, err := r.store.List(store.Removed)
	for entry, record := range tombstone {
		var slots []*capacity.Slot
		for _, held := range append(record.Leftovers, record.Holding) {
			if held.Container != "" {
				slots = append(slots, r.queue.Adopt())
			}
		}
		r.purge(entry, record, nil, slots...)
	}
	for _, w := range r.all() {
		if w.is(unopened) && w.Record().Temporary {
			_ = w.change(ctx, w.deleteUnasked) // it may be a living process's
		}
	}
	return err
}

// refresh opens a shared folder, or learns what other processes have done to it.
func (r *Registry) refresh() error {
	if !r.config.Shared {
		return nil
	}
	first, err := r.reread()
	if err == nil && first {
		err = r.tidy(r.open)
	}
	return err
}

// refreshListing is refresh for a caller who can return no error.
func (r *Registry) refreshListing() {
	if err := r.refresh(); err != nil && !errors.Is(err, ErrClosed) {
		r.config.Logger.Error().Err(err).Msg("the state folder cannot be listed")
	}
}

func (r *Registry) reread() (first bool, err error) {
	r.indexing.Lock()
	defer r.indexing.Unlock()
	if err := r.closed(); err != nil {
		return false, err
	}
	if first = r.store == nil; first {
		err = r.openShared()
	}
	if err == nil {
		err = r.read()
	}
	if err != nil && !errors.Is(err, store.ErrInUse) {
		err = fmt.Errorf("%w: %s", store.ErrFailed, err.Error()) // its user is its operator, and may see the path
	}
	return first, err
}

// openShared has whoever finds the folder unused prepare it for all.
func (r *Registry) openShared() error {
	s, err := store.Open(r.config.StateDir)
	if err == nil {
		s.Log = r.config.Logger
		err = errors.Join(r.settle(r.open, s), s.Close())
	}
	if err != nil && !errors.Is(err, store.ErrInUse) {
		return err
	}
	if s, err = store.OpenShared(r.config.StateDir); err == nil {
		r.use(s)
	}
	return err
}

// settle finds out whether the folder is a copy of another. If so, it forgets the
// original's containers, and only then gets an identity of its own.
func (r *Registry) settle(ctx context.Context, s *store.Store) error {
	origin, lastPath, err := s.Origin()
	if err != nil || origin == store.InPlace {
		return err
	}
	records, err := s.List(store.Workspaces)
	if err != nil {
		return err
	}
	copied := origin == store.Copied
	for _, record := range records {
		if !copied && record.Container != "" {
			if copied, err = r.heldElsewhere(ctx, record, lastPath, s.Path()); err != nil {
				return fmt.Errorf("find out whether the state folder was moved or copied: %w", err)
			}
		}
	}
	if copied {
		return r.settleCopy(s, records, lastPath)
	}
	// The claims must name the new path, or they would pass for a deleted folder's.
	for _, record := range records {
		if err := r.retain(ctx, s, record, record.Claim); err != nil && !errors.Is(err, driver.ErrFilesGone) {
			return fmt.Errorf("workspace %s: record that its state folder has moved: %w", record.Name, err)
		}
	}
	return s.Settle()
}

func (r *Registry) settleCopy(s *store.Store, records map[store.Entry]store.Record, lastPath string) error {
	r.config.Logger.Warn().Str("original", lastPath).Msg("the state folder is a copy: its workspaces start from their saves")
	tombstone, err := s.List(store.Removed)
	for entry := range tombstone {
		err = errors.Join(err, entry.Delete())
	}
	for entry, record := range records {
		record.Holding, record.Leftovers = store.Holding{}, nil
		archiveProcesses(&record, endedByLoss)
		err = errors.Join(err, entry.Write(record))
	}
	if err != nil {
		return err
	}
	return s.Settle()
}

// heldElsewhere reports whether a host is connected to the record's container, or
// a folder at none of these paths has claimed it.
func (r *Registry) heldElsewhere(ctx context.Context, record store.Record, paths ...string) (bool, error) {
	engine := r.pools.Engine(record.Pool)
	connected, err := engine.HasHost(ctx, record.Container)
	if connected || errors.Is(err, driver.ErrUnavailable) || ctx.Err() != nil { // a guest of an earlier release may not know the question
		return connected, err
	}
	claims, err := engine.Claims(ctx)
	return slices.ContainsFunc(claims, func(c driver.Claimed) bool {
		return c.Container == record.Claim.Container && !slices.Contains(paths, c.Folder)
	}), err
}

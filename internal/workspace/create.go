package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/warmpool/warmpool/internal/workspace/store"
	"github.com/warmpool/warmpool/security"
)

// Options are those of pool.WorkspaceOptions.
type Options struct {
	Pool, Image              string
	From                     string
	Import                   io.Reader
	Env                      map[string]string
	IdleTimeout, MaxLifetime time.Duration
	Temporary                bool
}

const maxName = 128

var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@+=-]{0,127}$`)

// CheckName judges the name of a workspace, a snapshot or a pool.
func CheckName(what, name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%w: %s name %.140q: want up to 128 letters, digits and _.@+=-, starting with a letter, a digit or _", ErrInvalid, what, name)
	}
	return nil
}

// Get returns the workspace of that name, running. It makes one if there is none,
// and otherwise merges the options in. If it fails, it has done neither.
func (r *Registry) Get(ctx context.Context, name string, o Options) (*Workspace, error) {
	if err := cmp.Or(CheckName("workspace", name), security.CheckEnv(o.Env)); err != nil {
		return nil, err
	}
	for {
		w, err := r.Lookup(name)
		if errors.Is(err, ErrNotFound) {
			if w, err = r.create(ctx, name, o); errors.Is(err, ErrExists) && o.Import == nil && ctx.Err() == nil && (r.config.Shared || r.indexed(name) != nil) {
				continue // another caller was first
			}
			return w, err
		} else if err != nil {
			return nil, err
		}
		if err = w.merge(ctx, o); err == nil {
			return w, nil
		} else if !errors.Is(err, ErrNotFound) || !w.is(removed) { // else it was removed, or its creation failed
			return nil, err
		}
	}
}

func (r *Registry) create(ctx context.Context, name string, o Options) (*Workspace, error) {
	if o.Pool != "" && o.Image != "" {
		return nil, fmt.Errorf("%w: workspace %s: give a pool or an image, not both", ErrInvalid, name)
	}
	if o.From != "" && o.Import != nil {
		return nil, fmt.Errorf("%w: workspace %s: give a snapshot or an archive, not both", ErrInvalid, name)
	}
	var record store.Record
	var files *store.Draft
	defer func() { files.Discard() }()
	if o.From != "" {
		snapshot, copied, err := r.copySnapshot(ctx, o.From, store.Quick)
		if err != nil {
			return nil, err
		}
		record, files = copyOf(snapshot, name), copied
		record.From, record.FromTakenAt = o.From, snapshot.CreatedAt
	}
	if o.From == "" || o.Pool != "" || o.Image != "" {
		p, err := r.pools.Pool(ctx, o.Pool, o.Image, nil)
		if err != nil {
			return nil, err
		}
		if record.Image != p.Image() { // a snapshot's files may name their own folders
			record.Layout = p.Layout()
		}
		record.Name, record.Pool, record.Image = name, p.Name(), p.Image()
	}
	if (files != nil || o.Import != nil) && r.pools.WorkdirIsMounted(record.Pool, record.Layout) {
		return nil, fmt.Errorf("%w: workspace %s: a snapshot or an archive cannot be put on a mounted workdir", ErrInvalid, name)
	}
	if o.Import != nil {
		err := r.checkLimit(store.Workspaces) // before the archive is read
		if err == nil {
			files, err = r.importTar(o.Import)
		}
		if err != nil {
			return nil, fmt.Errorf("import workspace %s: %w", name, err)
		}
	}
	record.IdleTimeout, record.MaxLifetime, record.Temporary = r.limits.Load().IdleTimeout, r.limits.Load().MaxLifetime, o.Temporary
	o.applyTo(&record, true)
	w, err := r.add(record, files)
	if err != nil {
		return nil, err
	}
	return w.firstStart(ctx)
}

// applyTo sets the given variables and timeouts. What the shell has done hides no
// variable that is new, or with overShell none at all.
func (o Options) applyTo(r *store.Record, overShell bool) {
	r.IdleTimeout, r.MaxLifetime = cmp.Or(o.IdleTimeout, r.IdleTimeout), cmp.Or(o.MaxLifetime, r.MaxLifetime)
	if len(o.Env) == 0 {
		return
	}
	before := r.Env
	wins := func(name string) bool {
		value, given := o.Env[name]
		old, had := before[name]
		return given && (overShell || !had || old != value)
	}
	r.Shell.Env, r.Shell.Unset = maps.Clone(r.Shell.Env), slices.DeleteFunc(slices.Clone(r.Shell.Unset), wins)
	maps.DeleteFunc(r.Shell.Env, func(name, _ string) bool { return wins(name) })
	r.Env = maps.Clone(o.Env)
	for name, value := range before {
		if _, given := o.Env[name]; !given {
			r.Env[name] = value
		}
	}
}

// add enters a new workspace, which is stopped, and returns it with its changing held.
func (r *Registry) add(record store.Record, files *store.Draft) (w *Workspace, err error) {
	r.indexing.Lock()
	defer r.indexing.Unlock()
	if r.indexed(record.Name) != nil {
		return nil, fmt.Errorf("workspace %s: %w", record.Name, ErrExists)
	}
	w = r.newWorkspace(record)
	if r.config.Shared {
		if w.unlock, err = r.store.Lock(w.name); err != nil {
			return nil, w.about(err)
		}
	}
	if err := r.createEntry(store.Workspaces, &w.record, files); err != nil {
		if w.unlock != nil {
			w.unlock()
		}
		return nil, w.about(err)
	}
	w.changing <- struct{}{}
	w.open(w.record)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.workspaces[w.name] = w
	return w, nil
}

// createEntry needs r.indexing.
func (r *Registry) createEntry(kind store.Kind, record *store.Record, files *store.Draft) error {
	if err := cmp.Or(r.closed(), r.checkLimit(kind)); err != nil {
		return err
	}
	record.CreatedAt, record.UsedAt, record.Saved = time.Now(), time.Now(), files != nil
	err := r.store.Entry(kind, record.Name).Create(*record, files)
	if errors.Is(err, fs.ErrExist) {
		return ErrExists
	}
	return err
}

// checkLimit fails if there may be no further entry of that kind.
func (r *Registry) checkLimit(kind store.Kind) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	count, limit := len(r.workspaces), r.limits.Load().MaxWorkspaces
	if kind == store.Snapshots {
		count, limit = len(r.snapshots), r.limits.Load().MaxSnapshots
	}
	if limit > 0 && count >= limit {
		return fmt.Errorf("%w: there are %d %s; remove one, or raise --max-%s", ErrLimit, count, kind, kind)
	}
	return nil
}

// firstStart follows add. A workspace that cannot start is removed again.
func (w *Workspace) firstStart(ctx context.Context) (*Workspace, error) {
	defer func() { <-w.changing }()
	if err := w.untilClosed(ctx, func(ctx context.Context) error { return w.start(ctx, ctx, "") }); err != nil {
		removal, deleteErr := w.delete()
		awaitRemoval(ctx, removal)
		return nil, errors.Join(err, deleteErr)
	}
	w.locked(func() { w.record.UsedAt = time.Now() })
	w.log.Info().Str("image", w.Record().Image).Msg("workspace created")
	return w, nil
}

// merge starts a workspace that exists, and gives it the options unless they describe another.
func (w *Workspace) merge(ctx context.Context, o Options) error {
	if err := w.matches(o); err != nil {
		return err
	}
	return w.Use(ctx, func(ctx context.Context, c Container) error {
		before := w.Record()
		after := before
		o.applyTo(&after, false)
		if after.IdleTimeout == before.IdleTimeout && after.MaxLifetime == before.MaxLifetime && maps.Equal(after.Env, before.Env) {
			return nil
		}
		if err := w.update(func(r *store.Record) { o.applyTo(r, false) }); err != nil {
			return w.about(err)
		}
		_ = w.prepareGuest(context.WithoutCancel(ctx), c, before.StartedAt) // or else the next connection tells it
		return nil
	})
}

func (w *Workspace) matches(o Options) error {
	if w.is(removed) {
		return w.about(ErrNotFound)
	}
	record := w.Record()
	pool, image := cmp.Or(record.Pool, record.Image), cmp.Or(record.RunsIn, record.Image)
	snapshot, snapshotErr := w.registry.snapshot(record.From)
	switch {
	case o.Import != nil:
		return fmt.Errorf("workspace %s: %w, and an import makes a new one: remove it first, or choose another name", w.name, ErrExists)
	case cmp.Or(o.Pool, pool) != pool, o.Image != "" && o.Image != record.Image && o.Image != image:
		return fmt.Errorf("workspace %s: %w, with the pool %s and the image %s", w.name, ErrExists, pool, image)
	case o.Temporary && !record.Temporary:
		return fmt.Errorf("workspace %s: %w, and is not temporary", w.name, ErrExists)
	case o.From != "" && (o.From != record.From || snapshotErr == nil && !snapshot.CreatedAt.Equal(record.FromTakenAt)):
		return fmt.Errorf("workspace %s: %w, and was not made from the snapshot %.140q: remove it first, or choose another name", w.name, ErrExists, o.From)
	}
	return nil
}

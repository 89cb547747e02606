package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmpool/warmpool/internal/workspace/store"
	"github.com/warmpool/warmpool/security"
)

var (
	validName  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@+=-]{0,127}$`)
	errNoState = errors.New("workspaces need a state folder: set ManagerConfig.StateDir")
)

func checkName(what, name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%w: %s name %.140q: want up to 128 letters, digits and _.@+=-, starting with a letter, a digit or _", ErrInvalid, what, name)
	}
	return nil
}

// load reads the state folder, and reconnects to the containers that it names.
func (m *Manager) load(ctx context.Context) error {
	snapshots, err := m.store.List(store.Snapshots)
	if err != nil {
		return err
	}
	for _, r := range snapshots {
		m.snapshots[r.Name] = r
	}
	records, err := m.store.List(store.Workspaces)
	if err != nil {
		return err
	}
	for _, r := range records {
		m.workspaces[r.Name] = m.newWorkspace(r)
	}
	var group errgroup.Group
	group.SetLimit(maxStarting)
	for _, w := range m.workspaces {
		if w.record.Container != "" {
			group.Go(func() error {
				_ = w.change(ctx, w.reconnect) // a loss is logged, and is the workspace's to report
				return ctx.Err()
			})
		}
	}
	return group.Wait()
}

// Workspace returns the workspace of that name, running. It makes one if there
// is none; otherwise options are ignored, except that another Pool or Image is
// an error that matches [ErrExists].
func (m *Manager) Workspace(ctx context.Context, name string, options WorkspaceOptions) (*Workspace, error) {
	w, err := m.Lookup(name)
	created := false
	if errors.Is(err, ErrNotFound) {
		w, created, err = m.create(ctx, name, options)
	}
	if err != nil {
		return nil, err
	}
	if info := w.Info(); !created && (cmp.Or(options.Pool, info.Pool) != info.Pool || cmp.Or(options.Image, info.Image) != info.Image) {
		return nil, fmt.Errorf("workspace %s: %w, with the pool %s and the image %s", name, ErrExists, info.Pool, info.Image)
	}
	if err := w.KeepAlive(ctx); err != nil {
		return nil, err
	}
	return w, nil
}

func (m *Manager) create(ctx context.Context, name string, options WorkspaceOptions) (w *Workspace, created bool, err error) {
	if err := cmp.Or(checkName("workspace", name), security.CheckEnv(options.Env)); err != nil {
		return nil, false, err
	}
	var r store.Record
	if options.From != "" {
		if r, err = m.snapshot(options.From); err != nil {
			return nil, false, err
		}
	}
	switch {
	case options.Pool != "" && options.Image != "":
		return nil, false, fmt.Errorf("%w: workspace %s: give a pool or an image, not both", ErrInvalid, name)
	case options.Image != "":
		r.Pool, r.Image = "", options.Image
	case options.Pool != "" || options.From == "":
		r.Pool = cmp.Or(options.Pool, DefaultPool)
	}
	p, err := m.poolOf(ctx, r)
	if err != nil {
		return nil, false, err
	}
	if r.Saved && workdirIsMounted(p) {
		return nil, false, fmt.Errorf("%w: workspace %s: a snapshot cannot be put on a mounted workdir", ErrInvalid, name)
	}
	if p == m.named[DefaultPool] {
		r.Pool = DefaultPool
	}
	env := map[string]string{}
	maps.Copy(env, r.Env)
	maps.Copy(env, options.Env)
	// Nor may what a snapshot's shell did hide a variable that is given now.
	given := func(name string) bool { _, ok := options.Env[name]; return ok }
	r.Shell.Env, r.Shell.Unset = maps.Clone(r.Shell.Env), slices.DeleteFunc(slices.Clone(r.Shell.Unset), given)
	maps.DeleteFunc(r.Shell.Env, func(name, _ string) bool { return given(name) })
	r.Name, r.Image, r.Env = name, p.Info().Spec.Image, env
	r.IdleTimeout = cmp.Or(options.IdleTimeout, m.config.IdleTimeout)
	r.MaxLifetime = cmp.Or(options.MaxLifetime, m.config.MaxLifetime)
	return m.add(r, m.store.Entry(store.Snapshots, options.From))
}

func (m *Manager) poolOf(ctx context.Context, r store.Record) (*Pool, error) {
	if r.Pool != "" {
		return m.Pool(r.Pool)
	}
	return m.PoolFor(ctx, r.Image)
}

// add enters a new workspace that is stopped, unless the name is taken.
func (m *Manager) add(r store.Record, from store.Entry) (w *Workspace, created bool, err error) {
	m.catalogue.Lock()
	defer m.catalogue.Unlock()
	if w, err := m.Lookup(r.Name); !errors.Is(err, ErrNotFound) {
		return w, false, err
	}
	if err := m.createEntry(store.Workspaces, &r, from); err != nil {
		return nil, false, err
	}
	w = m.newWorkspace(r)
	w.isNew = true
	w.log.Info().Str("image", r.Image).Msg("workspace created")
	m.mu.Lock()
	defer m.mu.Unlock()
	m.workspaces[r.Name] = w
	return w, true, nil
}

func (m *Manager) addSnapshot(r store.Record, from store.Entry) (Snapshot, error) {
	m.catalogue.Lock()
	defer m.catalogue.Unlock()
	if _, err := m.snapshot(r.Name); err == nil {
		return Snapshot{}, fmt.Errorf("snapshot %s: %w", r.Name, ErrExists)
	}
	if err := m.createEntry(store.Snapshots, &r, from); err != nil {
		return Snapshot{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.snapshots[r.Name] = r
	return m.describeSnapshot(r), nil
}

// createEntry needs the catalogue held.
func (m *Manager) createEntry(kind store.Kind, r *store.Record, from store.Entry) error {
	if limit := m.config.MaxWorkspaces; limit > 0 && len(m.workspaces)+len(m.snapshots) >= limit {
		return fmt.Errorf("%w: there are %d workspaces and snapshots; remove one", ErrLimit, limit)
	}
	r.CreatedAt, r.UsedAt, r.Container, r.StartedAt = time.Now(), time.Now(), "", time.Time{}
	return m.store.Entry(kind, r.Name).Create(*r, from)
}

// Lookup returns an existing workspace, and does not start it.
func (m *Manager) Lookup(name string) (*Workspace, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch w := m.workspaces[name]; {
	case m.store == nil:
		return nil, errNoState
	case m.open.Err() != nil:
		return nil, ErrClosed
	case w == nil:
		return nil, fmt.Errorf("workspace %.140q: %w", name, ErrNotFound)
	default:
		return w, nil
	}
}

// Workspaces returns them all, sorted by name.
func (m *Manager) Workspaces() []*Workspace {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.workspaces), func(a, b *Workspace) int { return strings.Compare(a.name, b.name) })
}

// Snapshot describes a saved copy of a workspace: see [Workspace.Snapshot].
type Snapshot struct {
	Name, Pool, Image string
	CreatedAt         time.Time
	Bytes             int64 // compressed
}

// Snapshots returns them all, sorted by name.
func (m *Manager) Snapshots() []Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	var list []Snapshot
	for _, name := range slices.Sorted(maps.Keys(m.snapshots)) {
		list = append(list, m.describeSnapshot(m.snapshots[name]))
	}
	return list
}

func (m *Manager) describeSnapshot(r store.Record) Snapshot {
	_, size := m.store.Entry(store.Snapshots, r.Name).Stat()
	return Snapshot{Name: r.Name, Pool: cmp.Or(r.Pool, r.Image), Image: r.Image, CreatedAt: r.CreatedAt, Bytes: size}
}

func (m *Manager) snapshot(name string) (store.Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r, ok := m.snapshots[name]
	if !ok {
		return r, fmt.Errorf("snapshot %.140q: %w", name, ErrNotFound)
	}
	return r, nil
}

// DeleteSnapshot removes a snapshot. Workspaces made from it keep their files.
func (m *Manager) DeleteSnapshot(name string) error {
	m.catalogue.Lock()
	defer m.catalogue.Unlock()
	if _, err := m.snapshot(name); err != nil {
		return err
	}
	if err := m.store.Entry(store.Snapshots, name).Delete(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.snapshots, name)
	return nil
}

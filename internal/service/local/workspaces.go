package local

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

type workspaces struct {
	Service
	manager   *pool.Manager
	sharedDir string
}

// NewWorkspaces returns a service on m, which remains the caller's to close.
// If m has no state folder, it runs jobs and has no workspaces.
func NewWorkspaces(m *pool.Manager) api.Workspaces { return NewSharedWorkspaces(m, "") }

// NewSharedWorkspaces is NewWorkspaces for a manager that makes its state folder
// dir at the first use. A listing, a check and the status do not count as that use.
func NewSharedWorkspaces(m *pool.Manager, dir string) api.Workspaces {
	s := &workspaces{manager: m, sharedDir: dir}
	s.acquire = func(ctx context.Context, job api.Job) (lease, error) {
		p, err := poolOf(ctx, m, job.Pool, job.Image)
		if err != nil {
			return nil, err
		}
		return acquireFrom(ctx, p)
	}
	return s
}

// lacksFolder reports whether the state folder is yet to be made.
func (s *workspaces) lacksFolder() bool {
	if s.sharedDir == "" {
		return false
	}
	_, err := os.Stat(s.sharedDir)
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// stored returns what list does, if there is a state folder.
func stored[T any](s *workspaces, list func() []T) []T {
	if s.lacksFolder() {
		return nil
	}
	return list()
}

func (s *workspaces) Sandbox(name string) api.Sandbox {
	return sandbox{func() (target, error) { return s.manager.Lookup(name) }}
}

func poolOf(ctx context.Context, m *pool.Manager, name, image string) (*pool.Pool, error) {
	switch {
	case image == "":
		return m.Pool(name)
	case name == "":
		return m.PoolFor(ctx, image)
	default:
		return nil, invalid(errors.New("give a pool or an image, not both"))
	}
}

func (s *workspaces) Status(context.Context) (api.Status, error) {
	pools := s.manager.Pools()
	engine := pools[pool.DefaultPool].Info()
	status := api.Status{Engine: engine.Engine, CPUs: engine.CPUs, Workspaces: map[string]int{}}
	for _, state := range api.States {
		status.Workspaces[string(state)] = 0
	}
	status.Containers, status.MaxContainers = s.manager.Size()
	for _, w := range stored(s, s.manager.Workspaces) {
		status.Workspaces[string(w.Info().State)]++
	}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		status.Pools = append(status.Pools, describePool(name, pools[name]))
	}
	return status, nil
}

func (s *workspaces) List(context.Context) ([]api.Workspace, error) {
	return describeAll(stored(s, s.manager.Workspaces), describeWorkspace), nil
}

func (s *workspaces) Get(ctx context.Context, name string) (api.Workspace, error) {
	return s.act(ctx, name, func(*pool.Workspace, context.Context) error { return nil })
}

func (s *workspaces) Create(ctx context.Context, name string, o api.WorkspaceOptions) (api.Workspace, error) {
	return withNotice(s.manager.Workspace(ctx, name, poolOptions(o)))
}

func poolOptions(o api.WorkspaceOptions) pool.WorkspaceOptions {
	return pool.WorkspaceOptions{
		Pool: o.Pool, Image: o.Image, From: o.From, Env: o.Env,
		IdleTimeout: time.Duration(o.IdleTimeout), MaxLifetime: time.Duration(o.MaxLifetime), Temporary: o.Temporary,
	}
}

func (s *workspaces) KeepAlive(ctx context.Context, name string) (api.Workspace, error) {
	return s.act(ctx, name, (*pool.Workspace).KeepAlive)
}

func (s *workspaces) Checkpoint(ctx context.Context, name string) (api.Workspace, error) {
	return s.act(ctx, name, (*pool.Workspace).Checkpoint)
}

func (s *workspaces) Stop(ctx context.Context, name string) (api.Workspace, error) {
	return s.act(ctx, name, (*pool.Workspace).Stop)
}

func (s *workspaces) Resume(ctx context.Context, name string) (api.Workspace, error) {
	return withNotice(ask(s.manager, name, func(w *pool.Workspace) (*pool.Workspace, error) { return w, w.Resume(ctx) }))
}

func (s *workspaces) ForceResume(ctx context.Context, name string) (api.Workspace, error) {
	return withNotice(ask(s.manager, name, func(w *pool.Workspace) (*pool.Workspace, error) { return w, w.ForceResume(ctx) }))
}

func (s *workspaces) Delete(ctx context.Context, name string) error {
	w, err := s.manager.Lookup(name)
	if err != nil {
		return err
	}
	return w.Delete(ctx)
}

func (s *workspaces) Fork(ctx context.Context, name, newName string) (api.Workspace, error) {
	return withNotice(ask(s.manager, name, func(w *pool.Workspace) (*pool.Workspace, error) { return w.Fork(ctx, newName) }))
}

func (s *workspaces) Snapshot(ctx context.Context, name string, o api.SnapshotOptions) (api.Snapshot, error) {
	made, err := ask(s.manager, name, func(w *pool.Workspace) (pool.Snapshot, error) {
		if o.WithEnv {
			return w.SnapshotWithEnv(ctx, o.Name)
		}
		return w.Snapshot(ctx, o.Name)
	})
	return describeSnapshot(made), err
}

func (s *workspaces) Snapshots(context.Context) ([]api.Snapshot, error) {
	return describeAll(stored(s, s.manager.Snapshots), describeSnapshot), nil
}

func (s *workspaces) DeleteSnapshot(_ context.Context, snapshot string) error {
	return s.manager.DeleteSnapshot(snapshot)
}

// ask makes a call on a workspace, if that exists.
func ask[T any](m *pool.Manager, name string, call func(*pool.Workspace) (T, error)) (value T, err error) {
	w, err := m.Lookup(name)
	if err != nil {
		return value, err
	}
	return call(w)
}

// act describes a workspace as a method has left it.
func (s *workspaces) act(ctx context.Context, name string, method func(*pool.Workspace, context.Context) error) (api.Workspace, error) {
	return ask(s.manager, name, func(w *pool.Workspace) (api.Workspace, error) {
		if err := method(w, ctx); err != nil {
			return api.Workspace{}, err
		}
		return describeWorkspace(w), nil
	})
}

// withNotice describes a workspace, and takes its notice.
func withNotice(w *pool.Workspace, err error) (api.Workspace, error) {
	if err != nil {
		return api.Workspace{}, err
	}
	described := describeWorkspace(w)
	described.Notice = w.Notice()
	return described, nil
}

package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/warmpool/warmpool/internal/capacity"
	"github.com/warmpool/warmpool/internal/workspace"
	"github.com/warmpool/warmpool/security"
)

// Manager holds named pools and workspaces under one limit on containers. It is
// safe for concurrent use.
type Manager struct {
	config   ManagerConfig
	named    map[string]*Pool
	queue    *capacity.Queue
	registry *workspace.Registry // nil without a StateDir

	open       context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	close      func() error

	mu       sync.Mutex // it comes before Pool.mu
	onDemand map[variant]*demand
}

// NewManager starts the named pools, and reconnects to the workspaces that an
// earlier Manager left running. ctx covers only that; call [Manager.Close] when done.
func NewManager(ctx context.Context, config ManagerConfig) (*Manager, error) {
	config, err := config.withDefaults()
	if err := cmp.Or(err, security.Policy{AllowImages: config.AllowImages}.Validate()); err != nil {
		return nil, err
	}
	m := &Manager{config: config, named: map[string]*Pool{}, onDemand: map[variant]*demand{}}
	m.open, m.stop = context.WithCancel(context.Background())
	m.close = sync.OnceValue(m.closeNow)
	if err := m.start(ctx); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Manager) start(ctx context.Context) error {
	var evict func(context.Context) bool
	if m.config.StateDir != "" {
		registry, err := workspace.New(m.config.workspaces())
		if err != nil {
			return err
		}
		m.registry, evict = registry, registry.Evict
	}
	for _, name := range slices.Sorted(maps.Keys(m.config.Pools)) {
		p, err := m.preparePool(ctx, name, m.config.Pools[name])
		if err != nil {
			return m.aboutPool(name, err)
		}
		m.named[name] = p
	}
	if m.config.MaxSize == 0 {
		if m.config.MaxSize = m.named[DefaultPool].config.MaxSize; m.config.MaxSize > 0 {
			m.config.MaxSize = max(m.config.MaxSize, len(m.named))
		}
	}
	m.queue = capacity.New(m.config.MaxSize, evict)
	for name, p := range m.named {
		p.join(m.queue)
		if err := p.warmUp(ctx); err != nil {
			return m.aboutPool(name, err)
		}
	}
	if m.registry != nil {
		if err := m.registry.Load(ctx, workspacePools{m}, m.queue); err != nil {
			return err
		}
	}
	for _, p := range m.named {
		p.startMaintenance() // only now, so that spares take no slot that a workspace had
	}
	m.background.Go(m.forgetIdlePools)
	return nil
}

func (m *Manager) aboutPool(name string, err error) error {
	if len(m.config.Pools) == 1 {
		return err
	}
	return fmt.Errorf("pool %s: %w", name, err)
}

func (m *Manager) preparePool(ctx context.Context, name string, config Config) (*Pool, error) {
	config.Logger = m.config.Logger.With().Str("pool", name).Logger()
	config.MaxSize = cmp.Or(config.MaxSize, m.config.MaxSize)
	return prepare(ctx, config)
}

// Pool returns a named pool. An empty name means [DefaultPool]. The pool stays
// the Manager's to close.
func (m *Manager) Pool(name string) (*Pool, error) {
	if p := m.named[cmp.Or(name, DefaultPool)]; p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("pool %.80q: %w; the pools are %q", name, ErrNotFound, slices.Sorted(maps.Keys(m.named)))
}

// Pools returns every pool: named ones by name, and those made on demand by image.
func (m *Manager) Pools() map[string]*Pool {
	pools := map[string]*Pool{}
	m.mu.Lock()
	for v, d := range m.onDemand {
		if d.pool != nil {
			pools[v.String()] = d.pool
		}
	}
	m.mu.Unlock()
	for name, p := range m.named {
		if other := pools[name]; other != nil {
			pools[name+":latest"] = other // an image that is spelled like a pool
		}
		pools[name] = p
	}
	return pools
}

// Size returns the number of containers, of pools and workspaces together, and
// the limit on it, which is -1 for none.
func (m *Manager) Size() (containers, limit int) { return m.queue.Used(), max(m.config.MaxSize, -1) }

// Close saves every running workspace and closes the pools. The workspaces'
// containers go on, with their background processes, for the next Manager to
// reconnect to; [Workspace.Stop] is what ends one. Close can be repeated.
func (m *Manager) Close() error { return m.close() }

func (m *Manager) closeNow() error {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.background.Wait()
	pools := slices.Collect(maps.Values(m.Pools()))
	for _, p := range pools {
		p.drain()
	}
	if m.queue != nil {
		m.queue.Close(ErrClosed)
	}

	errs := make([]error, len(pools)+1)
	if m.registry != nil {
		errs[len(pools)] = m.registry.Close() // first, since it reaches the engine through the pools
	}
	var closing sync.WaitGroup
	for i, p := range pools {
		closing.Go(func() { errs[i] = p.Close() })
	}
	closing.Wait()
	return errors.Join(errs...)
}

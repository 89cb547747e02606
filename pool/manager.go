package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/warmpool/warmpool/internal/capacity"
	"github.com/warmpool/warmpool/internal/workspace"
	"github.com/warmpool/warmpool/security"
)

// Manager holds named pools and workspaces under one limit on containers. It is
// safe for concurrent use.
type Manager struct {
	managed  atomic.Pointer[managed] // stored under mu
	updating *semaphore.Weighted
	queue    *capacity.Queue
	registry *workspace.Registry // nil without a StateDir

	open       context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	close      func() error

	mu         sync.Mutex // it comes before Pool.mu
	onDemand   map[variant]*demand
	retired    map[*Pool]string // by an update, and still in use; with the named pool that each is like
	refusing   atomic.Bool      // stored under mu, before open ends
	calls      int              // in workspaces
	callsEnded chan struct{}    // closed when it is refusing and has no such call
}

func (m *Manager) current() *managed { return m.managed.Load() }

func newManaged(given ManagerConfig) (*managed, error) {
	config, err := given.withDefaults()
	given.Pools = maps.Clone(given.Pools)
	return &managed{given, config, map[string]*Pool{}}, cmp.Or(err, security.Policy{AllowImages: config.AllowImages}.Validate())
}

// defaultMaxSize takes the default pool's size, unless the manager has one.
func (s *managed) defaultMaxSize(size int) {
	if s.config.MaxSize == 0 {
		if s.config.MaxSize = size; size > 0 {
			s.config.MaxSize = max(size, len(s.config.Pools))
		}
	}
}

// NewManager starts the named pools, and reconnects to the workspaces that an
// earlier Manager left running. ctx covers only that; call [Manager.Close] when done.
func NewManager(ctx context.Context, config ManagerConfig) (*Manager, error) {
	s, err := newManaged(config)
	if err != nil {
		return nil, err
	}
	m := &Manager{updating: semaphore.NewWeighted(1), onDemand: map[variant]*demand{}, retired: map[*Pool]string{}, callsEnded: make(chan struct{})}
	m.managed.Store(s)
	m.open, m.stop = context.WithCancel(context.Background())
	m.close = sync.OnceValue(m.closeNow)
	if err := m.start(ctx); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Manager) start(ctx context.Context) error {
	s := m.current()
	var evict func(context.Context) bool
	if s.config.StateDir != "" {
		registry, err := workspace.New(s.config.workspaces())
		if err != nil {
			return err
		}
		m.registry, evict = registry, registry.Evict
	}
	for _, name := range slices.Sorted(maps.Keys(s.config.Pools)) {
		p, err := m.prepareNamed(ctx, name, s.poolConfig(name, s.config.Pools[name]))
		if err != nil {
			return s.aboutPool(name, err)
		}
		s.named[name] = p
	}
	s.defaultMaxSize(s.named[DefaultPool].current().MaxSize)
	m.queue = capacity.New(s.config.MaxSize, evict)
	for name, p := range s.named {
		p.join(m.queue)
		if err := p.warmUp(ctx); err != nil {
			return s.aboutPool(name, err)
		}
	}
	if m.registry != nil {
		if err := m.registry.Load(ctx, workspacePools{m}, m.queue); err != nil {
			return err
		}
	}
	for _, p := range s.named {
		p.startMaintenance() // only now, so that spares take no slot that a workspace had
	}
	m.background.Go(m.forgetIdlePools)
	return nil
}

func (s *managed) aboutPool(name string, err error) error {
	if len(s.config.Pools) == 1 {
		return err
	}
	return fmt.Errorf("pool %s: %w", name, err)
}

// poolConfig adds what a pool takes from its manager.
func (s *managed) poolConfig(name string, config Config) Config {
	config.Logger = s.config.Logger.With().Str("pool", name).Logger()
	config.MaxSize = cmp.Or(config.MaxSize, s.config.MaxSize)
	return config
}

func (m *Manager) prepareNamed(ctx context.Context, name string, config Config) (*Pool, error) {
	p, err := prepare(ctx, config)
	if err == nil {
		p.updateInManager = func(ctx context.Context, config Config) error { return m.updatePool(ctx, name, config) }
		p.managerRefusing = &m.refusing
	}
	return p, err
}

// Pool returns a named pool. An empty name means [DefaultPool]. The pool stays
// the Manager's to close.
func (m *Manager) Pool(name string) (*Pool, error) {
	named := m.current().named
	if p := named[cmp.Or(name, DefaultPool)]; p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("pool %.80q: %w; the pools are %q", name, ErrNotFound, slices.Sorted(maps.Keys(named)))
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
	for name, p := range m.current().named {
		if other := pools[name]; other != nil {
			pools[name+":latest"] = other // an image that is spelled like a pool
		}
		pools[name] = p
	}
	return pools
}

// Size returns the number of containers, of pools and workspaces together, and
// the limit on it, which is -1 for none.
func (m *Manager) Size() (containers, limit int) {
	return m.queue.Used(), max(m.current().config.MaxSize, -1)
}

package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/warmpool/warmpool/internal/workspace/store"
	"github.com/warmpool/warmpool/security"
)

// maxOnDemand bounds the pools that are made on demand.
const maxOnDemand = 64

// Manager holds named pools and workspaces under one limit on containers. It is
// safe for concurrent use.
type Manager struct {
	config ManagerConfig
	store  *store.Store // nil without a StateDir
	named  map[string]*Pool
	room   *room

	open       context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	close      func() error

	// catalogue is held while a workspace or a snapshot is added or removed.
	// It comes after Workspace.changing, and before mu.
	catalogue sync.Mutex

	mu         sync.Mutex
	onDemand   map[string]*demand // by image
	workspaces map[string]*Workspace
	snapshots  map[string]store.Record
}

// demand is a pool that is made on demand.
type demand struct {
	ready chan struct{}
	pool  *Pool // set under Manager.mu, before ready is closed
	err   error
}

// NewManager starts the named pools, and reconnects to the workspaces that an
// earlier Manager left running. ctx covers only that; call [Manager.Close] when done.
func NewManager(ctx context.Context, config ManagerConfig) (*Manager, error) {
	config, err := config.withDefaults()
	if err := cmp.Or(err, security.Policy{AllowImages: config.AllowImages}.Validate()); err != nil {
		return nil, err
	}
	m := &Manager{
		config: config, named: map[string]*Pool{}, onDemand: map[string]*demand{},
		workspaces: map[string]*Workspace{}, snapshots: map[string]store.Record{},
	}
	m.open, m.stop = context.WithCancel(context.Background())
	m.close = sync.OnceValue(m.closeNow)
	if err := m.start(ctx); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Manager) start(ctx context.Context) (err error) {
	if m.config.StateDir != "" {
		if m.store, err = store.Open(m.config.StateDir); err != nil {
			return err
		}
		m.store.Log = m.config.Logger
	}
	for _, name := range slices.Sorted(maps.Keys(m.config.Pools)) {
		p, err := m.preparePool(ctx, name, m.config.Pools[name])
		if err != nil {
			return m.aboutPool(name, err)
		}
		m.named[name] = p
	}
	if m.config.MaxSize == 0 {
		m.config.MaxSize = max(m.named[DefaultPool].config.MaxSize, len(m.named))
		if m.named[DefaultPool].config.MaxSize < 0 {
			m.config.MaxSize = -1
		}
	}
	m.room = &room{manager: m, free: semaphore.NewWeighted(math.MaxInt32)}
	if m.config.MaxSize > 0 {
		m.room.free = semaphore.NewWeighted(int64(m.config.MaxSize))
	}
	for name, p := range m.named {
		p.room = m.room
		if err := p.warmUp(ctx); err != nil {
			return m.aboutPool(name, err)
		}
	}
	if m.store != nil {
		if err := m.load(ctx); err != nil {
			return err
		}
		m.background.Go(m.tend)
	}
	for _, p := range m.named {
		p.startKeeper() // only now, so that spares take no room that a workspace had
	}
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

// PoolFor returns a pool of the image: the default pool if that is its image,
// or else one made on demand, if [ManagerConfig.AllowImages] covers it.
func (m *Manager) PoolFor(ctx context.Context, image string) (*Pool, error) {
	if p := m.named[DefaultPool]; image == p.Info().Spec.Image {
		return p, nil
	}
	if len(m.config.AllowImages) == 0 {
		return nil, fmt.Errorf("%w: image %.200q: no image is allowed on demand; see --allow-image", security.ErrRefused, image)
	}
	if err := (security.Policy{AllowImages: m.config.AllowImages}).CheckImage(image); err != nil {
		return nil, err
	}
	d, err := m.demand(image)
	if err != nil {
		return nil, err
	}
	select {
	case <-d.ready:
		return d.pool, d.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// demand starts the image's pool, unless that has been done. The start belongs
// to no caller, so that one who gives up does not fail the others.
func (m *Manager) demand(image string) (*demand, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch d := m.onDemand[image]; {
	case m.open.Err() != nil:
		return nil, ErrClosed
	case d != nil:
		return d, nil
	case len(m.onDemand) == maxOnDemand:
		return nil, fmt.Errorf("%w: %d images have a pool on demand", ErrLimit, maxOnDemand)
	}
	d := &demand{ready: make(chan struct{})}
	m.onDemand[image] = d
	m.background.Go(func() {
		defer close(d.ready)
		config := m.config.Pools[DefaultPool]
		config.Spec.Image, config.MinIdle, config.OnPull, config.Policy.AllowImages = image, 0, nil, nil
		p, err := m.preparePool(m.open, image, config)
		if err == nil {
			p.room = m.room
			p, err = p.started(m.open)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		if d.pool, d.err = p, err; err != nil {
			delete(m.onDemand, image)
		}
	})
	return d, nil
}

// Pools returns every pool: named ones by name, and those made on demand by image.
func (m *Manager) Pools() map[string]*Pool {
	pools := m.poolsOnDemand()
	for name, p := range m.named {
		if other := pools[name]; other != nil {
			pools[name+":latest"] = other // an image that is spelled like a pool
		}
		pools[name] = p
	}
	return pools
}

func (m *Manager) poolsOnDemand() map[string]*Pool {
	m.mu.Lock()
	defer m.mu.Unlock()
	pools := map[string]*Pool{}
	for image, d := range m.onDemand {
		if d.pool != nil {
			pools[image] = d.pool
		}
	}
	return pools
}

// Size returns the number of containers, of pools and workspaces together, and
// the limit on it, which is -1 for none.
func (m *Manager) Size() (containers, limit int) {
	return int(m.room.used.Load()), max(m.config.MaxSize, -1)
}

// Close saves every running workspace and closes the pools. The workspaces'
// containers go on, with their background processes, for the next Manager to
// reconnect to; [Workspace.Stop] is what ends one. Close can be repeated.
func (m *Manager) Close() error { return m.close() }

func (m *Manager) closeNow() error {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	for _, p := range m.Pools() {
		p.drain()
	}
	m.background.Wait()

	var mu sync.Mutex
	var errs []error
	var closing sync.WaitGroup
	inParallel := func(do func() error) {
		closing.Go(func() {
			err := do()
			mu.Lock()
			defer mu.Unlock()
			errs = append(errs, err)
		})
	}
	for _, w := range m.Workspaces() {
		inParallel(w.leaveRunning)
	}
	closing.Wait()
	for _, p := range m.Pools() {
		inParallel(p.Close)
	}
	closing.Wait()
	if m.store != nil {
		errs = append(errs, m.store.Close())
	}
	return errors.Join(errs...)
}

package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// managed is what an update of a Manager replaces, in one step.
type managed struct {
	given  ManagerConfig
	config ManagerConfig // with its defaults filled in
	named  map[string]*Pool
}

// Update gives the manager another configuration, whose zero fields mean what they do
// for [NewManager]. Each pool changes as by [Pool.Update], and pools can be added and
// removed, but for one that has a workspace. Pools on demand are made anew at their next use.
// Leases finish, and a workspace keeps its container until it stops.
//
// StateDir, SharedState and Ephemeral must stay as they are, and so must the engine of
// a pool beside a StateDir. The Logger stays. After an error, or if ctx ends first,
// nothing has changed.
func (m *Manager) Update(ctx context.Context, config ManagerConfig) error {
	return m.update(ctx, func(ManagerConfig) ManagerConfig { return config })
}

// updatePool is the Update of a named pool.
func (m *Manager) updatePool(ctx context.Context, name string, config Config) error {
	if _, err := m.Pool(name); err != nil || config.onDemand {
		return fmt.Errorf("%w: only a named pool can be updated, and those on demand follow it", ErrInvalid)
	}
	return m.update(ctx, func(given ManagerConfig) ManagerConfig {
		pools := map[string]Config{}
		maps.Copy(pools, given.Pools)
		pools[name], given.Pools = config, pools
		return given
	})
}

func (m *Manager) update(ctx context.Context, edit func(ManagerConfig) ManagerConfig) error {
	if err := m.updating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.updating.Release(1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.open, cancel)()

	old := m.current()
	next, err := newManaged(edit(old.given))
	switch was := old.config; {
	case m.open.Err() != nil:
		return ErrClosed
	case err != nil:
		return err
	case next.config.StateDir != was.StateDir || next.config.SharedState != was.SharedState || next.config.Ephemeral != was.Ephemeral:
		return fmt.Errorf("%w: the state folder and how it is used cannot change without a restart", ErrInvalid)
	}
	for _, w := range m.Workspaces() {
		name := w.life.Record().Pool
		if _, stays := next.config.Pools[name]; !stays && old.named[name] != nil {
			return fmt.Errorf("%w: pool %s cannot be removed, since workspace %s is of it", ErrInvalid, name, w.Name())
		}
	}
	next.config.Logger = old.config.Logger

	updates, err := m.stage(ctx, old, next)
	if err != nil {
		for _, u := range updates {
			u.abort()
		}
		for name, p := range next.named {
			if old.named[name] == nil {
				err = errors.Join(err, p.Close())
			}
		}
		return err
	}
	return m.commit(old, next, updates)
}

// stage fills in next.named, and tries each pool's containers. Every image is pulled or
// built first, since a trial holds a slot.
func (m *Manager) stage(ctx context.Context, old, next *managed) (updates []*update, err error) {
	prepared := map[string]*settings{}
	defer func() {
		for _, s := range prepared {
			err = errors.Join(err, s.template.Close())
		}
	}()
	names := slices.Sorted(maps.Keys(next.config.Pools))
	for _, name := range names {
		s, err := m.prepareUpdate(ctx, old.named[name], next, name)
		if err != nil {
			return nil, next.aboutPool(name, err)
		}
		prepared[name] = s
	}
	next.defaultMaxSize(prepared[DefaultPool].MaxSize)
	for _, name := range names {
		s := prepared[name]
		delete(prepared, name)
		u, err := next.named[name].stage(ctx, s)
		if err != nil {
			return updates, next.aboutPool(name, err)
		}
		updates = append(updates, u)
	}
	return updates, nil
}

// prepareUpdate returns a pool's next settings. It makes the pool if p is nil.
func (m *Manager) prepareUpdate(ctx context.Context, p *Pool, next *managed, name string) (*settings, error) {
	config := next.poolConfig(name, next.config.Pools[name])
	if p == nil {
		var err error
		if p, err = m.prepareNamed(ctx, name, config); err != nil {
			return nil, err
		}
		p.join(m.queue)
	}
	next.named[name] = p
	s, err := newSettings(ctx, config)
	if err != nil {
		return nil, err
	}
	if was, now := p.Info(), s.template.Info(); next.config.StateDir != "" && was.Endpoint != now.Endpoint {
		return nil, errors.Join(fmt.Errorf("%w: workspaces may be on %s, so the engine cannot change without a restart", ErrInvalid, was.Endpoint), s.template.Close())
	}
	return s, nil
}

func (m *Manager) commit(old, next *managed, updates []*update) (err error) {
	for _, u := range updates {
		err = cmp.Or(err, u.commit())
	}
	m.queue.SetLimit(next.config.MaxSize)
	if m.registry != nil {
		m.registry.SetLimits(next.config.limits())
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.managed.Store(next) // even if it is closing, so that the new pools are closed too
	for name, p := range next.named {
		if old.named[name] == nil && m.open.Err() == nil {
			p.startMaintenance()
		}
	}
	for name, p := range old.named {
		if next.named[name] == nil {
			m.retire(p, name, func(context.Context) (*Pool, error) { return m.Pool(name) })
		}
	}
	for v, d := range m.onDemand {
		if delete(m.onDemand, v); d.pool != nil {
			m.retire(d.pool, v.pool, m.successorOf(v, d))
		}
	}
	for p, name := range m.retired {
		if like := next.named[name]; like != nil {
			p.followGateOf(like)
		}
	}
	return err
}

// retire sends a pool's later callers to its successor, and closes it once the
// earlier ones have left. It needs m.mu.
func (m *Manager) retire(p *Pool, like string, successor func(context.Context) (*Pool, error)) {
	p.mu.Lock()
	p.successor = successor
	winding := *p.current()
	winding.MinIdle, winding.IdleTimeout = 0, time.Second
	p.settings.Store(&winding)
	p.mu.Unlock()

	if m.retired[p] = like; m.open.Err() != nil {
		return
	}
	m.background.Go(func() {
		for tick := time.Tick(time.Second); ; {
			select {
			case <-tick:
			case <-m.open.Done():
				return
			}
			if at, unused := p.unusedSince(); unused && time.Since(at) > changeTimeout { // a workspace's container may yet be removed
				break
			}
		}
		_ = p.Close() // it logs a container that it cannot remove
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.retired, p)
	})
}

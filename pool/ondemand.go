package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/warmpool/warmpool/security"
)

// maxOnDemand bounds the pools that are made on demand.
const maxOnDemand = 64

// variant names a pool on demand: it is like a named pool, but of another image, or
// with the user and the folders that a workspace had.
type variant struct{ pool, image, user, workdir, home string }

func (v variant) String() string {
	parts := []string{v.pool, v.image, v.user, v.workdir, v.home}
	if v.pool == DefaultPool {
		parts = parts[1:]
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "+")
}

// config builds nothing: a client's image must not run as root, and a workspace's is built already.
func (v variant) config(c Config) Config {
	s := &c.Spec
	s.Image, s.User, s.Workdir, s.Home = v.image, cmp.Or(v.user, s.User), cmp.Or(v.workdir, s.Workdir), cmp.Or(v.home, s.Home)
	s.Setup, s.Dockerfile, s.BuildDir, s.BuildArgs, s.BuildTarget = nil, "", "", nil, ""
	c.MinIdle, c.OnPull, c.Policy.AllowImages, c.onDemand = 0, nil, nil, true
	return c
}

// demand is a pool that is made on demand.
type demand struct {
	ready chan struct{}
	pool  *Pool // set under Manager.mu, before ready is closed
	err   error
	// allowed means that AllowImages covered it. If not, a workspace has brought its own image.
	allowed bool
}

// PoolFor returns a pool of the image: the default pool if that is its image,
// or else one made on demand, if [ManagerConfig.AllowImages] covers it.
//
// The Manager forgets such a pool once it is unused. Its Acquire, Run and Ping
// then go to a new one.
func (m *Manager) PoolFor(ctx context.Context, image string) (*Pool, error) {
	if p := m.current().named[DefaultPool]; image == p.Info().Spec.Image || image == p.current().Spec.Image {
		return p, nil
	}
	if err := m.checkOnDemand(image); err != nil {
		return nil, err
	}
	return m.poolOnDemand(ctx, variant{pool: DefaultPool, image: image})
}

func (m *Manager) checkOnDemand(image string) error {
	if len(m.current().config.AllowImages) == 0 {
		return fmt.Errorf("%w: image %.200q: no image is allowed on demand; see --allow-image", security.ErrRefused, image)
	}
	return security.Policy{AllowImages: m.current().config.AllowImages}.CheckImage(image)
}

func (m *Manager) poolOnDemand(ctx context.Context, v variant) (*Pool, error) {
	d, err := m.demand(v)
	if err != nil {
		return nil, err
	}
	select {
	case <-d.ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if d.err != nil {
		return nil, d.err
	}
	p, err := d.pool.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer p.leave()
	if err := p.warmUp(ctx); err != nil { // the caller waits for that slot, so one who leaves evicts nothing
		return nil, err
	}
	return p, nil
}

// demand prepares the pool, unless that has been done. The pull belongs to no
// caller, so that one who gives up does not fail the others.
func (m *Manager) demand(v variant) (*demand, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch d := m.onDemand[v]; {
	case m.open.Err() != nil:
		return nil, ErrClosed
	case d != nil:
		return d, nil
	case len(m.onDemand) >= maxOnDemand && !m.forgetLeastUsed(0):
		return nil, fmt.Errorf("%w: %d images have a pool on demand, and all are in use", ErrLimit, maxOnDemand)
	}
	s := m.current()
	if s.named[v.pool] == nil {
		return nil, fmt.Errorf("pool %s: %w", v.pool, ErrNotFound)
	}
	config := s.poolConfig(v.String(), v.config(s.config.Pools[v.pool]))
	d := &demand{ready: make(chan struct{}), allowed: m.checkOnDemand(v.image) == nil}
	m.onDemand[v] = d
	m.background.Go(func() {
		defer close(d.ready)
		p, err := m.prepareNamed(m.open, v.String(), config)
		if err == nil {
			p.join(m.queue)
			p.background.Go(p.maintain)
		} else if m.open.Err() != nil {
			err = ErrClosed
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		switch d.pool, d.err = p, err; {
		case m.onDemand[v] != d && err == nil: // an update has come between
			m.retire(p, v.pool, m.successorOf(v, d))
		case m.onDemand[v] == d && err != nil:
			delete(m.onDemand, v)
		}
	})
	return d, nil
}

// forgetIdlePools lets go of the images that are no longer asked for, until the Manager closes.
func (m *Manager) forgetIdlePools() {
	for {
		idle := m.current().named[DefaultPool].current().IdleTimeout
		wait := time.Minute // in case an update sets one
		if idle > 0 {
			wait = max(idle/4, 10*time.Millisecond)
		}
		select {
		case <-time.After(wait):
		case <-m.open.Done():
			return
		}
		m.mu.Lock()
		for idle > 0 && m.open.Err() == nil && m.forgetLeastUsed(idle) {
		}
		m.mu.Unlock()
	}
}

// forgetLeastUsed closes the pool on demand that has been unused longest, if that
// is at least idle. It needs m.mu.
func (m *Manager) forgetLeastUsed(idle time.Duration) bool {
	for {
		var oldest variant
		var found *Pool
		var foundAt time.Time
		for v, d := range m.onDemand {
			if d.pool == nil {
				continue
			}
			if at, unused := d.pool.unusedSince(); unused && time.Since(at) >= idle && (found == nil || at.Before(foundAt)) {
				oldest, found, foundAt = v, d.pool, at
			}
		}
		if found == nil {
			return false
		}
		if found.forget(m.successorOf(oldest, m.onDemand[oldest])) {
			delete(m.onDemand, oldest)
			m.background.Go(func() { _ = found.Close() }) // it logs a container that it cannot remove
			return true
		}
	}
}

// successorOf finds the pool that takes a forgotten one's place. An update may have taken its image off the list.
func (m *Manager) successorOf(v variant, d *demand) func(context.Context) (*Pool, error) {
	return func(ctx context.Context) (*Pool, error) {
		if err := m.checkOnDemand(v.image); err != nil && d.allowed {
			return nil, err
		}
		return m.poolOnDemand(ctx, v)
	}
}

func (p *Pool) unusedSince() (time.Time, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.usedAt, p.users == 0
}

// forget stops lending unless the pool has a user, and sends later ones to its successor.
func (p *Pool) forget(successor func(context.Context) (*Pool, error)) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users == 0 {
		p.successor = successor
		p.drainLocked()
	}
	return p.users == 0
}

// enter returns p or its successor, which is not forgotten before a call of leave.
func (p *Pool) enter(ctx context.Context) (*Pool, error) {
	p.mu.Lock()
	open, successor := p.open.Err() == nil && p.successor == nil, p.successor
	if open {
		p.users++
	}
	p.mu.Unlock()
	switch {
	case open:
		return p, nil
	case successor == nil:
		return nil, ErrClosed
	}
	p, err := successor(ctx)
	if err != nil {
		return nil, err
	}
	return p.enter(ctx)
}

// enterAsCaller is enter for a new call, which a manager that shuts down refuses.
func (p *Pool) enterAsCaller(ctx context.Context) (*Pool, error) {
	if p.managerRefusing != nil && p.managerRefusing.Load() {
		return nil, ErrClosed
	}
	return p.enter(ctx)
}

func (p *Pool) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users, p.usedAt = p.users-1, time.Now()
}

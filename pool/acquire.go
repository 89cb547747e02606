package pool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/capacity"
)

// fresh is how long an answer from a guest vouches for it. Under load a
// container is lent again right after its reset, and needs no ping.
const fresh = 5 * time.Millisecond

// Acquire returns a lease on a clean container that has just answered. It
// starts one if none is idle and a slot is free, and otherwise waits its
// turn for up to [Config.AcquireTimeout]. ctx covers only this call.
func (p *Pool) Acquire(ctx context.Context) (*Lease, error) {
	p, err := p.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer p.leave()
	r, err := p.acquire(ctx)
	if err != nil {
		return nil, err
	}
	lease := &Lease{pool: p, resource: r, container: r.Value().Container}
	lease.calls = calls{lease}

	// The lease's timers and Close may end it as soon as it is registered.
	lease.mu.Lock()
	defer lease.mu.Unlock()
	if !p.register(lease) {
		p.park(r)
		return nil, ErrClosed
	}
	r.Value().uses++
	lease.start()
	p.config.Logger.Info().Str("container", lease.ID()).Msg("lease acquired")
	return lease, nil
}

// WithQueueTimeout returns a context whose calls wait for a container for as long as
// the callers ahead of them keep getting one. They fail with [ErrExhausted] only once
// none has for timeout. Zero means [Config.AcquireTimeout], and negative for ever.
func WithQueueTimeout(ctx context.Context, timeout time.Duration) context.Context {
	return capacity.WithStallTimeout(ctx, timeout)
}

// transfer takes a container out of the pool for good, with its slot. ctx ends
// when that container has been filled.
func (p *Pool) transfer(ctx context.Context) (*container.Container, *capacity.Slot, error) {
	p.putOffRefill(ctx)
	r, err := p.acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	m := r.Value()
	r.Hijack()
	defer p.wakeUp()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.members, m)
	return m.Container, p.group.Transfer(), nil
}

func (p *Pool) register(lease *Lease) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil {
		return false
	}
	p.leases[lease] = struct{}{}
	p.users++
	p.stats.Acquired++
	return true
}

func (p *Pool) unregister(lease *Lease) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.leases, lease)
	p.users, p.usedAt = p.users-1, time.Now()
	if p.open.Err() != nil && len(p.leases) == 0 {
		close(p.drained)
	}
}

// acquire returns a container that is fit to lend.
func (p *Pool) acquire(ctx context.Context) (*resource, error) {
	for since := time.Now(); ; {
		if err := p.group.Acquire(ctx, since, p.config.AcquireTimeout); err != nil {
			return nil, p.explainWait(ctx, err)
		}
		p.picking.Lock()
		r, err := p.containers.Acquire(context.WithoutCancel(ctx))
		p.picking.Unlock()
		if err != nil {
			return nil, ErrClosed
		}
		m := r.Value()
		p.setIdle(m, time.Time{})
		if p.config.MinIdle > 0 {
			p.wakeUp()
		}

		now := time.Now()
		recent := now.Sub(m.answered) < fresh
		if m.tooOld(now) && (!recent || m.uses > 0) { // one that was started for this call will do
			p.destroy(r, CauseLifetime, nil)
			continue
		}
		if err = m.Err(); err == nil && !recent {
			err = m.Ping(ctx)
		}
		switch {
		case err == nil:
			m.answered = now
			return r, nil
		case errors.Is(err, container.ErrLost):
			p.destroy(r, CauseLost, err)
		default:
			p.park(r)
			return nil, err
		}
	}
}

func (p *Pool) explainWait(ctx context.Context, err error) error {
	if errors.Is(err, capacity.ErrTimeout) {
		timeout, _ := capacity.Timeout(ctx, p.config.AcquireTimeout)
		return fmt.Errorf("%w: all %d containers stayed in use for %v", ErrExhausted, p.group.Stats().Limit, timeout)
	}
	return err
}

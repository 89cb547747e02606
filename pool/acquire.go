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

// anyNumber of callers may wait for a lease to end.
const anyNumber = -1

// Acquire returns a lease on a clean container that has just answered. It
// starts one if none is idle and a slot is free, and otherwise waits its
// turn, within [Config.AcquireTimeout] and [Config.MaxWaiting]. ctx covers only this call.
func (p *Pool) Acquire(ctx context.Context) (*Lease, error) { return p.lend(ctx, true) }

// TryAcquire is Acquire, but fails at once with [ErrExhausted] where it would have to
// wait for another's lease, or for a running workspace's slot. It does wait for a
// container that is being reset, replaced or started, unless ctx ends.
func (p *Pool) TryAcquire(ctx context.Context) (*Lease, error) { return p.lend(ctx, false) }

func (p *Pool) lend(ctx context.Context, mayWait bool) (lease *Lease, err error) {
	if p, err = p.enterAsCaller(ctx); err != nil {
		return nil, err
	}
	defer p.leave()
	config := p.current()
	if config.Tracer != nil {
		ctx = config.Tracer.TraceAcquireStart(ctx)
		defer func() {
			data := TraceAcquireEndData{Err: err}
			if lease != nil {
				data.ContainerID = lease.ID()
			}
			config.Tracer.TraceAcquireEnd(ctx, data)
		}()
	}
	maxWaiting, timeout := anyNumber, config.AcquireTimeout
	if !mayWait {
		maxWaiting, timeout = 0, defaultAcquireTimeout // for the rare slot that another pool takes meanwhile
	} else if config.MaxWaiting > 0 {
		maxWaiting = config.MaxWaiting
	}
	begun := time.Now()
	defer func() { p.countWait(time.Since(begun), err) }()
	if err := p.admit(maxWaiting); err != nil {
		return nil, err
	}
	r, err := p.acquire(ctx, timeout)
	if err != nil {
		p.withdraw()
		return nil, err
	}
	return p.newLease(ctx, r)
}

// admit counts a caller until withdraw or register, unless maxWaiting others wait for a
// lease to end. Those for whom a container is on its way do not wait in that sense.
func (p *Pool) admit(maxWaiting int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if maxWaiting != anyNumber {
		if waiting := p.acquiring - max(p.group.Room()-len(p.leases), 0); waiting >= maxWaiting {
			return fmt.Errorf("%w: all %d containers are in use, and %d callers wait", ErrExhausted, p.group.Stats().Limit, waiting)
		}
	}
	p.acquiring++
	return nil
}

func (p *Pool) withdraw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.acquiring--
}

func (p *Pool) countWait(took time.Duration, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stats.WaitTime += took; errors.Is(err, ErrExhausted) {
		p.stats.Refused++
	}
}

func (p *Pool) newLease(ctx context.Context, r *resource) (*Lease, error) {
	config := &p.current().Config
	lease := &Lease{pool: p, config: config, log: loggerOf(ctx, &config.Logger), resource: r, container: r.Value().Container}
	lease.template = r.Value().generation.template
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
	lease.log.Info().Str("container", lease.ID()).Msg("lease acquired")
	return lease, nil
}

// WithQueueTimeout returns a context whose calls wait for a container for as long as
// the callers ahead of them keep getting one. They fail with [ErrExhausted] only once
// none has for timeout. Zero means [Config.AcquireTimeout], and negative for ever.
func WithQueueTimeout(ctx context.Context, timeout time.Duration) context.Context {
	return capacity.WithStallTimeout(ctx, timeout)
}

// transfer takes a container out of the pool for good, with its slot and its hold on
// its generation. ctx ends when that container has been filled.
func (p *Pool) transfer(ctx context.Context) (*member, *capacity.Slot, error) {
	p.putOffRefill(ctx)
	_ = p.admit(anyNumber)
	defer p.withdraw()
	r, err := p.acquire(ctx, p.current().AcquireTimeout)
	if err != nil {
		return nil, nil, err
	}
	m := r.Value()
	r.Hijack()
	defer p.wakeUp()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.members, m)
	return m, p.group.Transfer(), nil
}

func (p *Pool) register(lease *Lease) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.acquiring--; p.open.Err() != nil {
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

// pick waits for a container, of whatever health, with the place in the queue that since gives.
func (p *Pool) pick(ctx context.Context, since time.Time, timeout time.Duration) (*resource, error) {
	if err := p.group.Acquire(ctx, since, timeout); err != nil {
		return nil, p.explainWait(ctx, err)
	}
	p.picking.Lock()
	r, err := p.containers.Acquire(context.WithoutCancel(ctx))
	p.picking.Unlock()
	if err != nil {
		return nil, ErrClosed
	}
	p.setIdle(r.Value(), time.Time{})
	if p.current().MinIdle > 0 {
		p.wakeUp()
	}
	return r, nil
}

// acquire returns a container that is fit to lend.
func (p *Pool) acquire(ctx context.Context, timeout time.Duration) (*resource, error) {
	for since := time.Now(); ; {
		r, err := p.pick(ctx, since, timeout)
		if err != nil {
			return nil, err
		}
		m := r.Value()
		if p.isOutdated(m) {
			p.destroy(r, CauseUpdated, nil)
			continue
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
		timeout, _ := capacity.Timeout(ctx, p.current().AcquireTimeout)
		return fmt.Errorf("%w: all %d containers stayed in use for %v", ErrExhausted, p.group.Stats().Limit, timeout)
	}
	return err
}

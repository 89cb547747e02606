package pool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/warmpool/warmpool/container"
)

// fresh is how long an answer from a guest vouches for it. Under load a
// container is lent again right after its reset, and needs no ping.
const fresh = 5 * time.Millisecond

// Acquire returns a lease on a clean container that has just answered. It
// starts one if none is idle and the pool has room, and otherwise waits its
// turn for up to [Config.AcquireTimeout]. ctx covers only this call.
func (p *Pool) Acquire(ctx context.Context) (*Lease, error) {
	s, err := p.acquire(ctx)
	if err != nil {
		return nil, err
	}
	lease := &Lease{pool: p, slot: s, container: s.Value().Container}
	lease.calls = calls{lease}

	// The lease's timers and Close may end it as soon as it is registered.
	lease.mu.Lock()
	defer lease.mu.Unlock()
	if !p.register(lease) {
		p.park(s)
		return nil, ErrClosed
	}
	s.Value().uses++
	lease.start()
	p.config.Logger.Info().Str("container", lease.ID()).Msg("lease acquired")
	return lease, nil
}

// handOver takes a container out of the pool for good, with its unit of room.
func (p *Pool) handOver(ctx context.Context) (*container.Container, error) {
	s, err := p.acquire(ctx)
	if err != nil {
		return nil, err
	}
	m := s.Value()
	s.Hijack()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.members, m)
	p.wakeKeeper()
	return m.Container, nil
}

func (p *Pool) register(lease *Lease) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil {
		return false
	}
	p.leases[lease] = struct{}{}
	p.stats.Acquired++
	return true
}

func (p *Pool) unregister(lease *Lease) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.leases, lease)
	if p.open.Err() != nil && len(p.leases) == 0 {
		close(p.drained)
	}
}

// acquire returns a slot whose container is fit to lend.
func (p *Pool) acquire(ctx context.Context) (*slot, error) {
	p.countWaiting(1)
	defer p.countWaiting(-1)
	patience := p.config.AcquireTimeout // for all tries together
	for {
		s, err := p.takeSlot(ctx, &patience)
		if errors.Is(err, errTryAgain) {
			continue
		}
		if err != nil {
			return nil, err
		}
		m := s.Value()
		p.setIdle(m, time.Time{})
		if p.config.MinIdle > 0 {
			p.wakeKeeper()
		}

		now := time.Now()
		recent := now.Sub(m.answered) < fresh
		if m.tooOld(now) && (!recent || m.uses > 0) { // one that was started for this call will do
			p.destroy(s, CauseLifetime, nil)
			continue
		}
		if err = m.Err(); err == nil && !recent {
			err = m.Ping(ctx)
		}
		switch {
		case err == nil:
			return s, nil
		case errors.Is(err, container.ErrLost):
			p.destroy(s, CauseLost, err)
		default:
			p.park(s)
			return nil, err
		}
	}
}

func (p *Pool) countWaiting(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stats.Waiting += n
}

// takeSlot adds to puddle's Acquire a timeout that stops once a creation
// starts, and waking up when the pool closes. It deducts its wait from patience.
func (p *Pool) takeSlot(caller context.Context, patience *time.Duration) (*slot, error) {
	if p.open.Err() != nil {
		return nil, ErrClosed
	}
	ctx, cancel := context.WithCancelCause(caller)
	defer cancel(nil)
	defer context.AfterFunc(p.open, func() { cancel(ErrClosed) })()
	if timeout := p.config.AcquireTimeout; timeout > 0 {
		begun := time.Now()
		timer := time.AfterFunc(*patience, func() {
			cancel(fmt.Errorf("%w: all %d containers stayed in use for %v", ErrExhausted, p.config.MaxSize, timeout))
		})
		stop := sync.OnceValue(func() time.Duration {
			timer.Stop()
			return time.Since(begun)
		})
		defer func() { *patience -= stop() }()
		ctx = context.WithValue(ctx, slotTakenKey{}, func() { stop() })
	}

	s, err := p.slots.Acquire(ctx)
	switch {
	case err == nil:
		return s, nil
	case p.open.Err() != nil:
		return nil, ErrClosed
	case caller.Err() != nil:
		return nil, caller.Err()
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	default:
		return nil, err
	}
}

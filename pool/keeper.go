package pool

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/puddle/v2"
)

// The wait before a refill, after a container has failed to start.
const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 5 * time.Second
)

func (p *Pool) wakeKeeper() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// keep retires idle containers and keeps MinIdle warm, until the pool closes.
func (p *Pool) keep() {
	interval := time.Second
	for _, timeout := range []time.Duration{p.config.IdleTimeout, p.config.MaxLifetime} {
		if timeout > 0 {
			interval = min(interval, max(timeout/4, 10*time.Millisecond))
		}
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		p.retire()
		p.refill()
		p.sweep()
		select {
		case <-ticker.C:
		case <-p.wake:
		case <-p.open.Done():
			return
		}
	}
}

// sweep prunes once the engine is back from an absence. Docker removes
// containers as it stops, but may leave their volumes.
func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sweepDue {
		p.unswept, p.sweepDue = false, false
		p.background.Go(p.prune)
	}
}

// due returns the idle containers that should go, and why.
func (p *Pool) due(now time.Time) map[*member]Cause {
	p.mu.Lock()
	defer p.mu.Unlock()
	due := map[*member]Cause{}
	var idle []*member
	for m := range p.members {
		switch {
		case m.idleSince.IsZero():
		case m.Err() != nil:
			due[m] = CauseLost
		case m.tooOld(now):
			due[m] = CauseLifetime
		default:
			idle = append(idle, m)
		}
	}
	if p.config.IdleTimeout > 0 && len(idle) > p.config.MinIdle {
		slices.SortFunc(idle, func(a, b *member) int { return b.idleSince.Compare(a.idleSince) })
		for _, m := range idle[p.config.MinIdle:] {
			if now.Sub(m.idleSince) >= p.config.IdleTimeout {
				due[m] = CauseIdle
			}
		}
	}
	return due
}

// retire destroys the containers that are due. puddle can only hand over all
// idle ones at once, and a caller who comes meanwhile starts a needless one.
// So that is done only when something is due, and with no I/O.
func (p *Pool) retire() {
	if len(p.due(time.Now())) == 0 {
		return
	}
	idle := p.slots.AcquireAllIdle()
	due := p.due(time.Now())                  // again, now that none can be lent
	for _, s := range slices.Backward(idle) { // the newest goes back last, and stays on top
		if cause, ok := due[s.Value()]; ok {
			p.destroy(s, cause, s.Value().Err())
		} else {
			s.ReleaseUnused()
		}
	}
}

// refill starts the containers that MinIdle lacks and MaxSize allows.
func (p *Pool) refill() {
	if p.config.MinIdle == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	slots := p.slots.Stat()
	missing := min(p.config.MinIdle-int(slots.IdleResources())-p.refills, int(slots.MaxResources()-slots.TotalResources()))
	if time.Now().Before(p.retryAt) {
		return
	}
	if p.failures > 0 {
		missing = min(missing, 1-p.refills) // one at a time, until one starts
	}
	for range missing {
		p.refills++
		p.background.Go(func() {
			err := p.slots.CreateResource(context.WithValue(p.open, spareKey{}, true)) // create has recorded any failure
			p.mu.Lock()
			defer p.mu.Unlock()
			p.refills--
			if !errors.Is(err, puddle.ErrNotAvailable) {
				p.wakeKeeper()
			}
		})
	}
}

package pool

import (
	"context"
	"slices"
	"time"
)

// The wait before a refill, after a container has failed to start.
const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 5 * time.Second
)

func (p *Pool) wakeUp() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *Pool) startMaintenance() {
	p.background.Go(p.maintain)
	p.background.Go(p.prune)
}

// maintain retires idle containers and refills MinIdle, until the pool closes.
func (p *Pool) maintain() {
	interval := p.current().maintenanceInterval()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		if now := p.current().maintenanceInterval(); now != interval {
			interval = now
			ticker.Reset(interval)
		}
		p.retire()
		p.refill()
		p.sweep()
		p.announceMaintenance()
		select {
		case <-ticker.C:
		case <-p.wake:
		case <-p.open.Done():
			return
		}
	}
}

func (c *Config) maintenanceInterval() time.Duration {
	interval := time.Second
	for _, timeout := range []time.Duration{c.IdleTimeout, c.MaxLifetime} {
		if timeout > 0 {
			interval = min(interval, max(timeout/4, 10*time.Millisecond))
		}
	}
	return interval
}

func (p *Pool) announceMaintenance() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.maintained != nil {
		close(p.maintained)
		p.maintained = nil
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
	config, due := p.current(), map[*member]Cause{}
	var idle []*member
	for m := range p.members {
		switch {
		case m.idleSince.IsZero():
		case m.Err() != nil:
			due[m] = CauseLost
		case p.isOutdated(m):
			due[m] = CauseUpdated
		case m.tooOld(now):
			due[m] = CauseLifetime
		default:
			idle = append(idle, m)
		}
	}
	if config.IdleTimeout > 0 && len(idle) > config.MinIdle {
		slices.SortFunc(idle, func(a, b *member) int { return b.idleSince.Compare(a.idleSince) })
		for _, m := range idle[config.MinIdle:] {
			if now.Sub(m.idleSince) >= config.IdleTimeout {
				due[m] = CauseIdle
			}
		}
	}
	return due
}

// retire destroys the containers that are due.
func (p *Pool) retire() {
	due := p.due(time.Now())
	for range due {
		if !p.group.TryAcquire() {
			return
		}
		// One that was lent meanwhile is no longer due for being idle.
		var cause Cause
		r := p.pickIdle(func(m *member) bool {
			cause = due[m]
			return cause != "" && (cause != CauseIdle || time.Since(m.answered) >= p.current().IdleTimeout)
		})
		if r == nil {
			p.group.Put()
			return
		}
		p.destroy(r, cause, r.Value().Err())
	}
}

// refill starts the containers that MinIdle lacks, in slots that no one wants.
func (p *Pool) refill() {
	if p.current().MinIdle == 0 {
		return
	}
	p.mu.Lock()
	failing, waiting := p.failures > 0, time.Now().Before(p.retryAt) || p.restoring == 1
	p.mu.Unlock()
	counts := p.group.Stats()
	missing := p.current().MinIdle - counts.Idle - max(counts.Starting-counts.Waiting, 0)
	if failing {
		missing = min(missing, 1-counts.Starting) // one at a time, until one starts
	}
	for ; !waiting && missing > 0 && p.startSpare(nil); missing-- {
	}
}

// putOffRefill lets a workspace's restore go first, until ctx ends: someone waits
// for that, and a spare's start would compete with it. With several restores at
// once, or a long one, the spare is needed more.
func (p *Pool) putOffRefill(ctx context.Context) {
	count := func(by int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.restoring += by
		p.wakeUp()
	}
	count(1)
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	context.AfterFunc(ctx, func() {
		cancel()
		count(-1)
	})
}

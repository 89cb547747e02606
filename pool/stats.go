package pool

import (
	"maps"
	"time"
)

// Cause says why a container was destroyed.
type Cause string

// The keys of [Stats.Destroyed].
const (
	CauseIdle          Cause = "idle"           // Config.IdleTimeout
	CauseLifetime      Cause = "lifetime"       // Config.MaxLifetime
	CauseUses          Cause = "uses"           // Config.MaxUses, or ReuseNever
	CauseDirty         Cause = "dirty"          // it could not be reset
	CauseLost          Cause = "lost"           // it died, or stopped answering
	CauseDiscarded     Cause = "discarded"      // Lease.Discard
	CauseLeaseIdle     Cause = "lease_idle"     // Config.LeaseIdleTimeout
	CauseLeaseLifetime Cause = "lease_lifetime" // Config.LeaseLifetime
	CauseEvicted       Cause = "evicted"        // it was idle, and its slot was needed or taken away
	CauseUpdated       Cause = "updated"        // Pool.Update has changed the containers
	CauseClosed        Cause = "closed"         // the pool was closed
)

// Stats is a snapshot of a pool.
type Stats struct {
	// Size counts Idle, Leased, and the containers being created, reset or removed.
	Size, Idle, Leased int
	// MaxSize is the limit in force, or -1 for none.
	MaxSize int
	// Waiting counts the callers in Acquire.
	Waiting int

	// Totals since New. A container counts as destroyed once it is gone.
	Acquired, Created, CreateFailures int64
	Destroyed                         map[Cause]int64
	// Refused counts the calls of Acquire and TryAcquire that have ended with [ErrExhausted].
	Refused int64
	// WaitTime is the time that all such calls have taken, whatever their outcome.
	WaitTime time.Duration

	// CreateErr is why the last container failed to start, or nil if it started.
	CreateErr error
}

// Stats returns a snapshot.
func (p *Pool) Stats() Stats {
	counts := p.group.Stats()
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.stats
	s.Destroyed = maps.Clone(s.Destroyed)
	s.Size, s.Idle, s.Leased = counts.Size, int(p.containers.Stat().IdleResources()), len(p.leases)
	s.Waiting = counts.Waiting
	s.MaxSize = max(p.current().MaxSize, -1)
	return s
}

package pool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/puddle/v2"
	"golang.org/x/sync/semaphore"
)

// errTryAgain tells a caller who was waiting for room that its pool has an idle container by now.
var errTryAgain = errors.New("a container has become idle")

// room is a Manager's limit on containers. A pool takes a unit before it creates
// one, and whoever removes that container gives the unit back. A nil room has no limit.
type room struct {
	manager *Manager
	free    *semaphore.Weighted
	used    atomic.Int64
	// over counts containers that exist without a unit: workspaces that were
	// found running when there was none to take.
	over    atomic.Int64
	waiting atomic.Int64
}

// take makes room for a container of p. A spare gets only what no one wants.
func (r *room) take(ctx context.Context, p *Pool, spare bool) error {
	if r == nil {
		return nil
	}
	if spare && r.waiting.Load() > 0 || !r.free.TryAcquire(1) {
		if spare {
			return puddle.ErrNotAvailable
		}
		if err := r.wait(ctx, p); err != nil {
			return err
		}
	}
	r.used.Add(1)
	return nil
}

func (r *room) wait(ctx context.Context, p *Pool) error {
	r.waiting.Add(1)
	defer r.waiting.Add(-1)
	if timeout := p.config.AcquireTimeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout,
			fmt.Errorf("%w: all %d containers stayed in use for %v", ErrExhausted, r.manager.config.MaxSize, timeout))
		defer cancel()
	}
	for ctx.Err() == nil {
		if p.slots.Stat().IdleResources() > 0 {
			return errTryAgain
		}
		patience := 100 * time.Millisecond
		if r.evict(ctx) {
			patience = time.Second // its container may still be being removed
		}
		turn, cancel := context.WithTimeout(ctx, patience)
		err := r.free.Acquire(turn, 1)
		cancel()
		if err == nil {
			return nil
		}
	}
	return context.Cause(ctx)
}

// evict frees one container, the cheapest first: a spare of a pool on demand,
// then of a named pool, then the least recently used workspace with nothing running.
func (r *room) evict(ctx context.Context) bool {
	m := r.manager
	pools := slices.AppendSeq(slices.Collect(maps.Values(m.poolsOnDemand())), maps.Values(m.named))
	if slices.ContainsFunc(pools, (*Pool).giveWay) {
		return true
	}
	used := map[*Workspace]time.Time{}
	for _, w := range m.Workspaces() {
		if at, quiet := w.quietSince(); quiet {
			used[w] = at
		}
	}
	oldestFirst := slices.SortedFunc(maps.Keys(used), func(a, b *Workspace) int { return used[a].Compare(used[b]) })
	return slices.ContainsFunc(oldestFirst, func(w *Workspace) bool { return w.giveWay(ctx) })
}

// adopt counts a container that already exists, even above the limit.
func (r *room) adopt() {
	if r.used.Add(1); !r.free.TryAcquire(1) {
		r.over.Add(1)
	}
}

func (r *room) release() {
	if r == nil {
		return
	}
	r.used.Add(-1)
	for over := r.over.Load(); over > 0; over = r.over.Load() {
		if r.over.CompareAndSwap(over, over-1) {
			return
		}
	}
	r.free.Release(1)
}

// giveWay destroys the container that has been idle longest, if there is one.
func (p *Pool) giveWay() bool {
	if p.slots.Stat().IdleResources() == 0 {
		return false
	}
	idle := p.slots.AcquireAllIdle()
	for i, s := range slices.Backward(idle) {
		if i == len(idle)-1 {
			p.destroy(s, CauseEvicted, nil)
		} else {
			s.ReleaseUnused()
		}
	}
	return len(idle) > 0
}

package capacity

import (
	"context"
	"slices"
	"time"
)

// Hooks are how a queue drives a pool. They are called under the queue's lock, so
// each must do its work on another goroutine.
type Hooks struct {
	// Start starts a container, and then calls [Group.Started].
	Start func()
	// Evict removes the container that has been idle longest, and then calls
	// [Group.Removed]. The queue has taken and discarded it already.
	Evict func()
}

// Group counts the containers of one pool. Each goes through these states:
//
//	starting -Started-> idle -Acquire-> taken -Discard-> removing -Removed-> gone
//	                    idle <---Put--- taken -Transfer-> a Slot
//
// A group only counts, so whoever has taken a container may pick any idle one.
type Group struct {
	queue *Queue
	hooks Hooks

	// Under queue.mu:
	limit                    int
	size, starting, removing int
	idleSince                []time.Time // one for each idle container, the oldest first
	// waiters are in order of age. The first ones get the containers that are starting.
	waiters               []*waiter
	lastStart, lastServed time.Time
	closed                error

	// For one pass of dispatch:
	promised int  // waiters for whom a slot is being freed
	blocked  bool // its next waiter can have nothing, and so neither can the later ones
}

type waiter struct {
	since   time.Time
	timeout time.Duration
	timer   *time.Timer
	expired bool
	done    chan error
}

// NewGroup adds a pool of at most limit containers. Zero or less is no limit.
func (q *Queue) NewGroup(limit int, hooks Hooks) *Group {
	g := &Group{queue: q, limit: orNoLimit(limit), hooks: hooks}
	q.change(func() { q.groups = append(q.groups, g) })
	return g
}

// Acquire takes an idle container, and has one started if need be. It returns
// the error of that start, of ctx or of Close, or [ErrTimeout].
//
// The caller's place in the queue is since, so that one who got a dead container
// does not go to the back. A positive timeout runs from then too, but never ends
// the wait for a container that is on its way. See also [WithStallTimeout].
func (g *Group) Acquire(ctx context.Context, since time.Time, timeout time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	q := g.queue
	timeout, onStall := Timeout(ctx, timeout)
	w := &waiter{since: since, timeout: timeout, done: make(chan error, 1)}
	q.change(func() { g.enqueue(w) })
	if timeout > 0 && len(w.done) == 0 {
		q.mu.Lock()
		if len(w.done) == 0 {
			g.startTimer(w, onStall)
		}
		q.mu.Unlock()
	}
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
	}
	q.change(func() {
		if i := slices.Index(g.waiters, w); i >= 0 {
			g.answer(i, ctx.Err())
		} else if <-w.done == nil { // it was served meanwhile, and hands that on
			g.giveBack()
		}
	})
	return ctx.Err()
}

func (g *Group) enqueue(w *waiter) {
	if g.closed != nil {
		w.done <- g.closed
		return
	}
	i := len(g.waiters)
	for i > 0 && g.waiters[i-1].since.After(w.since) {
		i--
	}
	g.waiters = slices.Insert(g.waiters, i, w)
}

// expire leaves a waiter to dispatch, unless that would not get as far as it.
func (g *Group) expire(w *waiter) {
	w.expired = true
	if i := slices.Index(g.waiters, w); i > g.next() {
		g.answer(i, ErrTimeout)
	}
}

func (g *Group) answer(i int, err error) {
	g.waiters[i].stopTimer()
	g.waiters[i].done <- err
	if i == 0 {
		g.waiters = g.waiters[1:]
	} else {
		g.waiters = slices.Delete(g.waiters, i, i+1)
	}
}

func (g *Group) giveBack() {
	if g == g.queue.direct {
		g.queue.used--
	} else {
		g.idleSince = append(g.idleSince, time.Now())
	}
}

// TryAcquire takes the container that has been idle longest, if there is one. No
// caller waits for it, or it would not be idle.
func (g *Group) TryAcquire() bool {
	g.queue.mu.Lock()
	defer g.queue.mu.Unlock()
	if len(g.idleSince) == 0 {
		return false
	}
	g.idleSince = g.idleSince[1:]
	return true
}

// Put makes a container that was taken idle again.
func (g *Group) Put() { g.queue.change(g.giveBack) }

// Grow takes a free slot for a container that no one waits for, or returns false.
// The caller starts it, and then calls Started.
func (g *Group) Grow() bool {
	g.queue.mu.Lock()
	defer g.queue.mu.Unlock()
	if g.closed != nil || !g.hasFreeSlot() {
		return false
	}
	g.starting++
	g.resize(1)
	return true
}

// Hold takes a slot for a container that its caller starts, and that counts as taken.
// If none is free it returns false, unless force is set.
func (g *Group) Hold(force bool) bool {
	g.queue.mu.Lock()
	defer g.queue.mu.Unlock()
	if !force && !g.hasFreeSlot() {
		return false
	}
	g.resize(1)
	return true
}

func (g *Group) hasFreeSlot() bool { return g.size < g.limit && g.queue.used < g.queue.limit }

// SetLimit changes the limit. Containers above it are evicted as they become idle.
func (g *Group) SetLimit(limit int) { g.queue.change(func() { g.limit = orNoLimit(limit) }) }

// Room returns how many containers the group can have without waiting for a Slot, or
// for what another group has taken or is about to.
func (g *Group) Room() int {
	q := g.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	room := q.limit - (q.used - q.pooled)
	for _, other := range q.groups {
		if other != g {
			taken := other.size - other.starting - other.removing - len(other.idleSince)
			room -= max(min(taken+len(other.waiters), other.limit), taken)
		}
	}
	return min(room, g.limit)
}

func (g *Group) resize(by int) {
	g.size += by
	g.queue.pooled += by
	g.queue.used += by
}

// Started ends a start. An error frees the slot, and goes to the oldest waiter.
func (g *Group) Started(took time.Duration, err error) {
	g.queue.change(func() {
		if g.starting--; err == nil {
			g.lastStart = time.Now()
			g.giveBack()
			average(&g.queue.startTime, took)
			return
		}
		if g.resize(-1); len(g.waiters) > 0 {
			g.answer(0, err)
		}
	})
}

func average(mean *time.Duration, sample time.Duration) {
	if *mean == 0 {
		*mean = sample
	} else if sample > 0 {
		*mean += (sample - *mean) / 4
	}
}

// Discard says that a container that was taken is being removed.
func (g *Group) Discard() { g.queue.change(g.discard) }

func (g *Group) discard() {
	g.removing++
	g.queue.removing++
}

// Removed frees the slot of a container that was discarded or evicted.
func (g *Group) Removed(took time.Duration) {
	g.queue.change(func() {
		g.removing--
		g.queue.removing--
		g.resize(-1)
		average(&g.queue.removalTime, took)
	})
}

// Transfer moves a container that was taken out of the group, with its slot.
func (g *Group) Transfer() *Slot {
	g.queue.change(func() {
		g.size--
		g.queue.pooled--
	})
	return &Slot{queue: g.queue}
}

// Close fails every caller of Acquire with err, now and later. No hook is called
// once it returns. The containers count until they are removed.
func (g *Group) Close(err error) {
	g.queue.change(func() {
		for g.closed = err; len(g.waiters) > 0; {
			g.answer(0, err)
		}
		g.queue.groups = slices.DeleteFunc(g.queue.groups, func(other *Group) bool { return other == g })
	})
}

// Stats is a snapshot of a group.
type Stats struct {
	// Size counts Idle, Starting, and the containers that are taken or being removed.
	Size, Idle, Starting int
	Waiting              int
	// Limit is the lower of the group's and the queue's.
	Limit int
	// Full means that no slot is free, and that none of the group's is about to change hands.
	Full bool
}

// Stats returns a snapshot.
func (g *Group) Stats() Stats {
	g.queue.mu.Lock()
	defer g.queue.mu.Unlock()
	return Stats{
		Size: g.size, Idle: len(g.idleSince), Starting: g.starting, Waiting: len(g.waiters), Limit: min(g.limit, g.queue.limit),
		Full: !g.hasFreeSlot() && g.starting+g.removing == 0,
	}
}

// Package capacity decides who gets a container, under a limit that pools and
// workspaces share. It counts containers and knows nothing else about them.
//
// Each container holds one slot, from before its start until it is gone. A pool's
// slots are counted in a [Group], and any other is a [Slot].
//
// Callers are served oldest first. But to move a slot from one pool to another
// costs a removal and a start, which is hundreds of short jobs. So a warm container
// goes on serving its own pool until the oldest waiter has waited for a turn, which
// is a little longer than such a move takes. Two pools that take turns on one slot
// then work for more than half of the time.
package capacity

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"
)

// ErrTimeout means that a caller's timeout passed with no container on its way.
var ErrTimeout = errors.New("no slot became free in time")

// Queue is a limit on containers, with the callers who wait under it. It is safe
// for concurrent use.
type Queue struct {
	evictOne func(context.Context) bool
	evicting sync.WaitGroup

	// mu also guards every Group.
	mu     sync.Mutex
	limit  int
	groups []*Group
	direct *Group // the callers of Reserve
	// used counts the slots that are taken, which Adopt can raise above the limit.
	// Of those, pooled are a group's, and removing are of containers on their way out.
	used, pooled, removing int

	startTime, removalTime time.Duration // moving averages
	recheck                *time.Timer   // set while time alone may unblock a waiter

	evictions     int // calls of evictOne in progress
	evictionCtx   context.Context
	stopEvictions context.CancelFunc
	evictAgainAt  time.Time
}

// New returns a queue of limit slots. Zero or less is no limit.
//
// evict, if not nil, is the last resort. It releases one [Slot] and returns true,
// or returns false if none can be spared. Its context ends when no one waits.
func New(limit int, evict func(context.Context) bool) *Queue {
	q := &Queue{limit: orNoLimit(limit), evictOne: evict}
	q.direct = q.NewGroup(0, Hooks{})
	return q
}

func orNoLimit(limit int) int {
	if limit <= 0 {
		return math.MaxInt32
	}
	return limit
}

// SetLimit changes the limit. Containers above it are evicted once no one wants them.
func (q *Queue) SetLimit(limit int) { q.change(func() { q.limit = orNoLimit(limit) }) }

// Used returns the number of slots that are taken.
func (q *Queue) Used() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.used
}

// Close fails the callers of Reserve with err, and waits for the evictions in
// progress. Close the groups first.
func (q *Queue) Close(err error) {
	q.direct.Close(err)
	q.evicting.Wait()
}

// change runs edit under the lock, and then hands out whatever that has freed.
func (q *Queue) change(edit func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	edit()
	q.dispatch()
}

// Slot is the slot of a container that is in no group.
type Slot struct {
	queue *Queue
	once  sync.Once
}

// Release frees the slot. It can be repeated, and does nothing on a nil Slot.
func (s *Slot) Release() {
	if s != nil {
		s.once.Do(func() { s.queue.change(func() { s.queue.used-- }) })
	}
}

// Reserve waits for a slot, as [Group.Acquire] does for a container.
func (q *Queue) Reserve(ctx context.Context, timeout time.Duration) (*Slot, error) {
	if err := q.direct.Acquire(ctx, time.Now(), timeout); err != nil {
		return nil, err
	}
	return &Slot{queue: q}, nil
}

// TryReserve returns a slot that is free and that no one waits for, or nil.
func (q *Queue) TryReserve() *Slot {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.used >= q.limit {
		return nil
	}
	q.used++
	return &Slot{queue: q}
}

// Adopt counts a container that exists already, even above the limit.
func (q *Queue) Adopt() *Slot {
	q.change(func() { q.used++ })
	return &Slot{queue: q}
}

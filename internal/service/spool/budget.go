// Package spool bounds the memory of a server's requests and results together.
//
// Bytes that are only passed on, such as a body, stdin, a file or output, lie in
// a [Spool]: in memory while the [Budget] has some, and else on disk. So they
// never wait. Only parsing needs memory, and waits for one [Reservation].
package spool

import (
	"context"
	"math"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Budget is the memory that all calls share. It is safe for concurrent use.
type Budget struct {
	dir string
	// held is for what running work holds. Nothing waits for it.
	held *semaphore.Weighted
	// parsing is the rest, of which a call takes one part and holds no other
	// while it waits.
	parsing     *semaphore.Weighted
	parsingSize int64
	// urgent admits one parser at a time beyond the budget.
	urgent sync.Mutex
}

// NewBudget returns a budget of size bytes, or with no limit if size is negative.
// What does not fit goes to files in dir.
func NewBudget(size int64, dir string) *Budget {
	if size < 0 {
		size = math.MaxInt64
	}
	held := size / 4
	return &Budget{dir: dir, held: semaphore.NewWeighted(held), parsing: semaphore.NewWeighted(size - held), parsingSize: size - held}
}

// Reservation is memory for one parsed request. It is not safe for concurrent use.
type Reservation struct {
	budget *Budget
	from   *semaphore.Weighted
	size   int64
}

// Reserve waits its turn for size bytes, or for all there is if that is less.
func (b *Budget) Reserve(ctx context.Context, size int64) (*Reservation, error) {
	size = min(size, b.parsingSize)
	if err := b.parsing.Acquire(ctx, size); err != nil {
		return nil, err
	}
	return &Reservation{b, b.parsing, size}, nil
}

// Shrink retains only what the request needs once it has been parsed. If it can,
// it moves that to where it holds up no other.
func (r *Reservation) Shrink(size int64) {
	if r.budget.held.TryAcquire(size) { // which zero always can
		r.Release()
		r.from, r.size = r.budget.held, size
	} else if size < r.size {
		r.from.Release(r.size - size)
		r.size = size
	}
}

// Release gives all of it back.
func (r *Reservation) Release() {
	r.from.Release(r.size)
	r.size = 0
}

// Urgently runs parse with no reservation, for a request that the holder of one
// may be waiting for. parse must itself wait for nothing.
func (b *Budget) Urgently(parse func()) {
	b.urgent.Lock()
	defer b.urgent.Unlock()
	parse()
}

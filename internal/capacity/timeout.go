package capacity

import (
	"cmp"
	"context"
	"time"
)

type stallKey struct{}

// WithStallTimeout has a caller's timeout begin anew whenever the queue ahead of it
// moves. Unless it is zero, timeout also replaces the one that the caller passes.
func WithStallTimeout(ctx context.Context, timeout time.Duration) context.Context {
	return context.WithValue(ctx, stallKey{}, timeout)
}

// Timeout returns the timeout in effect, and whether it is one on a stall.
func Timeout(ctx context.Context, usual time.Duration) (timeout time.Duration, onStall bool) {
	timeout, onStall = ctx.Value(stallKey{}).(time.Duration)
	return cmp.Or(timeout, usual), onStall
}

// lastMove returns when a caller ahead of g's last got a container. Below its own
// limit, a group waits behind every other.
func (g *Group) lastMove() time.Time {
	last := g.lastServed
	for _, other := range g.queue.groups {
		if g.size < g.limit && other.lastServed.After(last) {
			last = other.lastServed
		}
	}
	return last
}

// startTimer expires a waiter at its timeout. It runs under Queue.mu.
func (g *Group) startTimer(w *waiter, onStall bool) {
	w.timer = time.AfterFunc(w.timeout-time.Since(w.since), func() {
		g.queue.change(func() {
			if left := w.timeout - time.Since(g.lastMove()); onStall && left > 0 && w.timer != nil {
				w.timer.Reset(left)
			} else {
				g.expire(w)
			}
		})
	})
}

// stopTimer needs Queue.mu too.
func (w *waiter) stopTimer() {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

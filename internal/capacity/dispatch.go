package capacity

import (
	"context"
	"time"
)

// This file is the policy. All of it runs under Queue.mu.

const (
	// A turn is bounded, so that neither an engine with no cost nor one slow start sets it.
	minTurn, maxTurn = 40 * time.Millisecond, 10 * time.Second
	// recheckInterval is how often time alone is looked at, while a caller waits at the shared limit.
	recheckInterval = 20 * time.Millisecond

	maxEvictions = 4
	// evictionRetry is the pause after the last resort has found nothing.
	evictionRetry = 100 * time.Millisecond
)

// dispatch gives each waiter, the oldest first, the cheapest thing that is there
// for it. Every change ends with it, so between changes no waiter can be served.
func (q *Queue) dispatch() {
	now := time.Now()
	for _, g := range q.groups {
		g.promised, g.blocked = 0, false
		for g.size-g.removing > g.limit && q.evictLongestIdle(func(other *Group) bool { return other == g }) {
		}
	}
	promised, atLimit := 0, false
	for g := q.oldest(); g != nil; g = q.oldest() {
		next := g.next()
		switch w := g.waiters[next]; {
		case len(g.idleSince) > 0:
			g.idleSince, g.lastServed = g.idleSince[:len(g.idleSince)-1], now
			g.answer(0, nil)
		case g.size+g.promised >= g.limit:
			g.leaveWaiting(next)
		case q.used < q.limit:
			q.fillSlot(g, now)
		case q.freeSoon() > promised:
			promised++
			g.promised++
		case q.evictIdle(g, now) || !atLimit && q.takeTurn(g, w, now):
		case !w.expired && q.evictLastResort(w, now):
		default:
			g.leaveWaiting(next)
			atLimit = atLimit || g.blocked
		}
	}

	for q.used-q.removing > q.limit && q.evictLongestIdle(func(*Group) bool { return true }) {
	}
	if promised == 0 && !atLimit && q.stopEvictions != nil {
		q.stopEvictions()
		q.stopEvictions = nil
	}
	if atLimit && q.recheck == nil {
		q.recheck = time.AfterFunc(recheckInterval, func() { q.change(func() { q.recheck = nil }) })
	}
}

// next is the index of the group's first waiter that this pass has yet to provide for.
func (g *Group) next() int {
	if len(g.idleSince) > 0 {
		return 0
	}
	return g.starting + g.promised
}

// oldest returns the group whose next waiter is the oldest, or nil.
func (q *Queue) oldest() (found *Group) {
	for _, g := range q.groups {
		if !g.blocked && g.next() < len(g.waiters) && (found == nil || g.waiters[g.next()].since.Before(found.waiters[found.next()].since)) {
			found = g
		}
	}
	return found
}

// leaveWaiting is for a waiter that can have nothing now.
func (g *Group) leaveWaiting(i int) {
	if g.waiters[i].expired {
		g.answer(i, ErrTimeout)
	} else {
		g.blocked = true
	}
}

func (q *Queue) fillSlot(g *Group, now time.Time) {
	if g == q.direct {
		q.used++
		g.lastServed = now
		g.answer(0, nil)
		return
	}
	g.starting++
	g.resize(1)
	g.hooks.Start()
}

// freeSoon counts the slots that will be free once the work in progress has ended.
func (q *Queue) freeSoon() int { return q.limit - q.used + q.removing + q.evictions }

func (q *Queue) turn() time.Duration {
	return min(max((q.startTime+q.removalTime)*3/2, minTurn), maxTurn)
}

// turnOf leaves a waiter half of its timeout in which to get its container.
func (q *Queue) turnOf(w *waiter) time.Duration {
	if w.timeout > 0 {
		return min(q.turn(), w.timeout/2)
	}
	return q.turn()
}

// evictIdle removes a container that another pool is not using. One that was put
// back a moment ago is merely between two jobs.
func (q *Queue) evictIdle(g *Group, now time.Time) bool {
	return q.evictLongestIdle(func(other *Group) bool { return other != g && now.Sub(other.idleSince[0]) >= q.turn()/8 })
}

// takeTurn removes a container that another pool would use again, for the oldest
// waiter. That pool gets a turn's use out of its last start, and a pool that is
// being served takes only from one that stays at least as large.
func (q *Queue) takeTurn(g *Group, w *waiter, now time.Time) bool {
	turn := q.turnOf(w)
	starved := g.starting+g.promised == 0 && now.Sub(g.lastServed) >= turn
	return now.Sub(w.since) >= turn && q.evictLongestIdle(func(other *Group) bool {
		return now.Sub(other.lastStart) >= turn && (starved || other.size-other.removing > g.size+g.promised+1)
	})
}

func (q *Queue) evictLongestIdle(may func(*Group) bool) bool {
	var victim *Group
	for _, g := range q.groups {
		if len(g.idleSince) > 0 && may(g) && (victim == nil || g.idleSince[0].Before(victim.idleSince[0])) {
			victim = g
		}
	}
	if victim == nil {
		return false
	}
	victim.idleSince = victim.idleSince[1:]
	victim.discard()
	victim.hooks.Evict()
	return true
}

// evictLastResort asks for a Slot to be released. That costs most, so while a pool
// has a container that may come back, it waits for a turn first.
func (q *Queue) evictLastResort(w *waiter, now time.Time) bool {
	mayComeBack := q.pooled - q.removing
	for _, g := range q.groups {
		mayComeBack -= min(g.starting, len(g.waiters))
	}
	if q.evictOne == nil || q.evictions == maxEvictions || now.Before(q.evictAgainAt) || mayComeBack > 0 && now.Sub(w.since) < q.turnOf(w) {
		return false
	}
	if q.stopEvictions == nil {
		q.evictionCtx, q.stopEvictions = context.WithCancel(context.Background())
	}
	ctx := q.evictionCtx
	q.evictions++
	q.evicting.Go(func() {
		evicted := q.evictOne(ctx)
		q.change(func() {
			if q.evictions--; !evicted {
				q.evictAgainAt = time.Now().Add(evictionRetry)
			}
		})
	})
	return true
}

//go:build linux

package main

import (
	"context"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// persistence is a [wire.Persist] with its lifetime as a point in time.
type persistence struct {
	idle time.Duration
	end  time.Time // zero for never
}

func newPersistence(persist *wire.Persist) *persistence {
	if persist == nil {
		return nil
	}
	p := &persistence{idle: persist.Idle}
	if persist.Life >= 0 {
		p.end = time.Now().Add(persist.Life)
	}
	return p
}

// awaitHost returns the next stream, however long that takes: the files wait for
// it. Meanwhile it ends the processes once they are idle, or at their lifetime.
func (g *guest) awaitHost(p *persistence, streams <-chan *duplex) *duplex {
	var expired, sample <-chan time.Time
	if !p.end.IsZero() {
		expired = time.After(time.Until(p.end))
	}
	seen := new(activity)
	if p.idle >= 0 {
		sample = time.Tick(min(max(p.idle/4, 250*time.Millisecond), time.Minute))
		seen.update(time.Now(), g.children.cpuTime(), g.printed.Load())
	}
	var limit string
	for lastWork := time.Now(); limit == ""; {
		select {
		case stream := <-streams:
			return stream
		case <-expired:
			limit = wire.ExpiredLifetime
		case <-sample:
			if g.worked(seen) {
				lastWork = time.Now()
			} else if time.Since(lastWork) >= p.idle {
				limit = wire.ExpiredIdle
			}
		}
	}
	g.jobs.expire(limit)
	_ = g.stop(context.Background(), wire.KillGrace, true) // there is no one to tell
	return <-streams
}

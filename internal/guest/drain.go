//go:build linux

package main

import (
	"context"
	"io"
	"sync/atomic"
	"time"
)

// A process that outlives a command's first one may still be passing its output
// on, as tee does after `exec > >(tee log)`, or may be a server that never
// closes it. So the wait for it ends when it has gone quiet, or at a limit.
const (
	drainQuiet = 200 * time.Millisecond
	drainLimit = time.Second
	drainTick  = 25 * time.Millisecond
	// For its first drainBytes, a wait for a slow host counts towards neither.
	drainBytes = 1 << 20
)

// progress is how far the pumps of one command have come.
type progress struct {
	open       atomic.Int32  // pumps that have not finished
	closed     chan struct{} // closed when the last one has
	delivering atomic.Int32  // writes to a sink in progress
	delivered  atomic.Int64  // bytes
}

// meter is a sink whose writes count as progress.
type meter struct {
	to io.Writer
	*progress
}

func (m meter) Write(p []byte) (int, error) {
	m.delivering.Add(1)
	defer m.delivering.Add(-1)
	m.delivered.Add(int64(len(p)))
	return m.to.Write(p)
}

// drain waits for the output of processes that outlive the first, and returns
// at once if none holds it open. busy reports whether one of them is at work.
func (p *progress) drain(ctx context.Context, busy func() bool) {
	if p.open.Load() == 0 {
		return
	}
	ticker := time.NewTicker(drainTick)
	defer ticker.Stop()
	start, last := p.delivered.Load(), time.Now()
	seen := start
	for quiet, total := time.Duration(0), time.Duration(0); quiet < drainQuiet && total < drainLimit; last = time.Now() {
		select {
		case <-p.closed:
			return
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		delivered, delivering := p.delivered.Load(), p.delivering.Load() > 0
		if !delivering || delivered-start > drainBytes {
			total += time.Since(last)
		}
		if quiet += drainTick; delivering || delivered != seen || busy() {
			quiet = 0
		}
		seen = delivered
	}
}

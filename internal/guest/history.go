//go:build linux

package main

import (
	"context"
	"sync"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// historySize is how much of a background process's output is kept.
const historySize = 1 << 20

// history keeps the end of a stream, for readers that come and go. A write
// never waits for them.
type history struct {
	mu      sync.Mutex
	ring    []byte // byte n of the stream is at n % historySize
	total   int64
	ended   bool
	changed chan struct{} // closed and replaced by each write, and by the end
}

func newHistory() *history { return &history{changed: make(chan struct{})} }

func (h *history) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for rest := p; len(rest) > 0; {
		n := min(len(rest), historySize-len(h.ring))
		if n > 0 {
			h.ring = append(h.ring, rest[:n]...)
		} else {
			n = copy(h.ring[h.total%historySize:], rest)
		}
		h.total, rest = h.total+int64(n), rest[n:]
	}
	h.announce()
	return len(p), nil
}

func (h *history) end() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ended = true
	h.announce()
}

func (h *history) hasEnded() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.ended
}

func (h *history) announce() {
	close(h.changed)
	h.changed = make(chan struct{})
}

func (h *history) size() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.total
}

// read returns what is kept from offset on. With wait, it blocks until that is
// something, or the stream has ended.
func (h *history) read(ctx context.Context, offset int64, wait bool) *wire.Reply {
	h.mu.Lock()
	defer h.mu.Unlock()
	for wait && offset >= h.total && !h.ended && ctx.Err() == nil {
		changed := h.changed
		h.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		h.mu.Lock()
	}
	offset = min(max(offset, h.total-int64(len(h.ring))), h.total)
	data := make([]byte, h.total-offset)
	n := copy(data, h.ring[offset%historySize:])
	copy(data[n:], h.ring)
	return &wire.Reply{Stdout: data, Offset: offset, Flag: h.ended}
}

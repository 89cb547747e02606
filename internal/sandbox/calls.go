package sandbox

import "sync"

// callTracker follows a container's calls, to know when it needs no reset.
type callTracker struct {
	mu      sync.Mutex
	running int
	// solo is true while the one call in progress has overlapped no other.
	solo bool
	// clean is true if the last call was solo and ended with a reset.
	clean bool
}

func (t *callTracker) begin() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running++
	t.solo, t.clean = t.running == 1, false
}

func (t *callTracker) end(wasReset bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running--
	t.clean = t.solo && wasReset
}

func (t *callTracker) read() (running int, clean bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.running, t.clean
}

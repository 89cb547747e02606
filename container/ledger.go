package container

import "sync"

// ledger tracks a container's calls, to know when it needs no reset.
type ledger struct {
	mu      sync.Mutex
	running int
	// solo is true while the one call in progress has overlapped no other.
	solo bool
	// clean is true if the last call was solo and ended with a reset.
	clean bool
}

func (l *ledger) begin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running++
	l.solo, l.clean = l.running == 1, false
}

func (l *ledger) end(wasReset bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running--
	l.clean = l.solo && wasReset
}

func (l *ledger) read() (running int, clean bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.running, l.clean
}

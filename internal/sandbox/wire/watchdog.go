package wire

import (
	"sync"
	"time"
)

// stopwatch sums the time between start and stop.
type stopwatch struct {
	mu    sync.Mutex
	total time.Duration
	since time.Time // zero when stopped
}

func (s *stopwatch) start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.since = time.Now()
}

func (s *stopwatch) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total += time.Since(s.since)
	s.since = time.Time{}
}

func (s *stopwatch) read() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.since.IsZero() {
		return s.total
	}
	return s.total + time.Since(s.since)
}

// watchdog calls a function once the guest has had a given time. It counts in
// steps and takes each at face value, so a host that was paused for an hour
// loses one step, and can still read the answer that is waiting for it.
type watchdog struct {
	mu    sync.Mutex
	timer *time.Timer // nil once stopped
}

const watchdogStep = time.Second

// startWatchdog does not count the time for which excused runs.
func startWatchdog(left time.Duration, excused *stopwatch, expire func()) *watchdog {
	w := new(watchdog)
	counted := excused.read()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(watchdogStep, func() {
		w.mu.Lock()
		now := excused.read()
		left -= max(watchdogStep-(now-counted), 0)
		counted = now
		expired := w.timer != nil && left <= 0
		if w.timer != nil && !expired {
			w.timer.Reset(watchdogStep)
		}
		w.mu.Unlock()
		if expired {
			expire()
		}
	})
	return w
}

func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.timer = nil
}

package wire

import (
	"sync"
	"time"
)

// stopwatch sums the time for which it has been started more often than stopped.
type stopwatch struct {
	mu      sync.Mutex
	total   time.Duration
	running int
	since   time.Time
}

func (s *stopwatch) start() { s.add(1) }
func (s *stopwatch) stop()  { s.add(-1) }

func (s *stopwatch) read() time.Duration { return s.add(0) }

func (s *stopwatch) add(running int) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.running > 0 {
		s.total += now.Sub(s.since)
	}
	s.running, s.since = s.running+running, now
	return s.total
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

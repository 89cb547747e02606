package batch

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// outage times an absence of the engine for all jobs together, so that the
// batch waits once and not once a job.
type outage struct {
	timeout time.Duration // negative for no end
	log     zerolog.Logger

	mu     sync.Mutex
	since  time.Time // zero while the engine is there
	gaveUp bool
}

// wait pauses before another try, and returns false if there should be none.
func (o *outage) wait(ctx context.Context, cause error) bool {
	pause := o.nextPause(cause)
	if pause <= 0 {
		return false
	}
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

func (o *outage) nextPause(cause error) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.since.IsZero() {
		o.since = time.Now()
		o.log.Warn().Err(cause).Msg("the engine is away; waiting for it")
	}
	away := time.Since(o.since)
	pause := min(max(away/4, minRestart), 2*time.Second)
	if o.timeout >= 0 {
		pause = min(pause, o.timeout-away)
	}
	if pause <= 0 && !o.gaveUp {
		o.gaveUp = true
		o.log.Error().Msgf("the engine has been away for %v; jobs fail until it is back", o.timeout)
	}
	return pause
}

// end notes that a job got its verdict.
func (o *outage) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.since, o.gaveUp = time.Time{}, false
}

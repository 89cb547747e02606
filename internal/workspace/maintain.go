package workspace

import (
	"context"
	"errors"
	"time"
)

const (
	// maxChores bounds the workspaces that are saved or stopped at once, unasked.
	maxChores = 4
	// retrySave is the wait before a save that failed is tried again, unasked.
	retrySave = 30 * time.Second
	// rescueWait bounds a rescue's wait for a slot, which holds up the workspace's other changes.
	rescueWait = 10 * time.Second
	// The waits after other failures double, up to these.
	maxReconnectWait, maxRescueWait = 2 * time.Second, 10 * time.Minute
)

func backoff(failures int, longest time.Duration) time.Duration {
	return min(100*time.Millisecond<<min(failures, 20), longest)
}

// schedule is what maintain goes by. It is under Workspace.mu.
type schedule struct {
	// calls counts those that have ended, and savedCalls those of them that the save covers.
	calls, savedCalls uint64
	calledAt          time.Time // when the last call ended
	connectedAt       time.Time
	checkedAt         time.Time // when the last checkpoint that succeeded began
	sampledAt         time.Time // when the processes were last asked whether they work

	failures int
	retryAt  time.Time // after a failure, only the lifetime and a loss are acted on sooner
}

func (s *schedule) connect() {
	now := time.Now()
	s.connectedAt, s.calledAt, s.checkedAt, s.sampledAt, s.retryAt = now, now, now, now, time.Time{}
	s.savedCalls = s.calls - 1 // the files may be newer than the save
}

func (s *schedule) retryNow() { s.retryAt = time.Time{} }

// containerGone leaves the next call time to come, which would start a container anyway.
func (s *schedule) containerGone(quietTime time.Duration) {
	s.retryAt = time.Now().Add(max(quietTime, time.Second))
}

func (w *Workspace) wakeUp() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// chore is work that falls due with no call. It needs w.changing.
type chore struct {
	due time.Time
	do  func(context.Context) error
}

// nextChore returns the one that is due first, if any.
func (w *Workspace) nextChore() (next chore) {
	w.mu.Lock()
	defer w.mu.Unlock()
	config, record, plan := w.registry.limits.Load(), &w.record, &w.schedule
	at := func(due time.Time, do func(context.Context) error) {
		if next.do == nil || due.Before(next.due) {
			next = chore{due, do}
		}
	}
	after := func(since time.Time, limit time.Duration, do func(context.Context) error) {
		if limit > 0 {
			at(later(since.Add(limit), plan.retryAt), do)
		}
	}

	switch w.state {
	case stopped:
		after(record.UsedAt, config.Retention, w.deleteUnasked)
	case onVolumes:
		if after(record.UsedAt, config.Retention, w.deleteUnasked); !errors.Is(w.saveErr, ErrLimit) { // only its user can mend that
			at(plan.retryAt, w.rescue)
		}
	case unreachable:
		at(plan.retryAt, w.locate)
	case running:
		if w.session.Err() != nil {
			return chore{do: w.locate}
		}
		if record.MaxLifetime > 0 {
			at(record.StartedAt.Add(record.MaxLifetime), func(ctx context.Context) error { return w.forceStop(ctx, endedByLifetime, always) })
		}
		if after(plan.checkedAt, config.CheckpointInterval, w.autosave); w.saveErr != nil {
			at(plan.retryAt, w.autosave)
		}
		if w.session.calls > 0 {
			break
		}
		if plan.calls != plan.savedCalls {
			after(plan.calledAt, config.QuietTime, w.autosave)
		}
		if record.IdleTimeout > 0 {
			at(later(earlier(w.idleAt(), later(plan.sampledAt, record.UsedAt).Add(w.sampleInterval())), plan.retryAt), w.stopIfIdle)
		}
	}
	return next
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// sampleInterval and idleAt need w.mu.
func (w *Workspace) sampleInterval() time.Duration {
	return min(max(w.record.IdleTimeout/4, 250*time.Millisecond), time.Minute)
}

// idleAt leaves time for one sample of a container that was out of sight.
func (w *Workspace) idleAt() time.Time {
	return later(w.record.UsedAt.Add(w.record.IdleTimeout), w.schedule.connectedAt.Add(w.sampleInterval()))
}

// maintain does the chores, until the workspace is removed or the registry closes.
func (w *Workspace) maintain() {
	open := w.registry.open
	timer := time.NewTimer(0)
	defer timer.Stop()
	for open.Err() == nil {
		state, _, s := w.current()
		if state == removed {
			return
		}
		var containerDone <-chan struct{}
		if state == running {
			containerDone = s.Done()
		}
		if next := w.nextChore(); next.do == nil {
			timer.Stop()
		} else if wait := time.Until(next.due); wait > 0 {
			timer.Reset(wait)
		} else {
			w.doChore(state != unreachable && (s == nil || s.Err() == nil))
			continue
		}
		select {
		case <-timer.C:
		case <-w.wake:
		case <-containerDone:
		case <-open.Done():
		}
	}
}

func (w *Workspace) doChore(heavy bool) {
	ctx := w.registry.open
	if heavy {
		select {
		case w.registry.chores <- struct{}{}:
			defer func() { <-w.registry.chores }()
		case <-ctx.Done():
			return
		}
	}
	_ = w.change(ctx, func(ctx context.Context) error { // only a removal or a close fails it
		if next := w.nextChore(); next.do != nil && time.Until(next.due) <= 0 { // still, now that nothing else is changing it
			ctx, cancel := context.WithTimeout(ctx, saveTimeout)
			defer cancel()
			w.choreDone(next.do(ctx))
		}
		return nil
	})
}

// choreDone puts off the next try after a failure.
func (w *Workspace) choreDone(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	plan := &w.schedule
	if err == nil {
		plan.failures = 0
		return
	}
	if plan.failures == 0 && w.registry.open.Err() == nil {
		w.log.Warn().Err(err).Msg("workspace upkeep failed")
	}
	wait := retrySave
	switch {
	case w.state == onVolumes && w.saveErr != nil: // each try costs a container
		wait = backoff(plan.failures+8, maxRescueWait)
	case w.state == onVolumes:
		wait = backoff(plan.failures+4, rescueWait)
	case w.state == unreachable && !errors.Is(err, errOutdated):
		wait = backoff(plan.failures, maxReconnectWait)
	}
	plan.failures++
	plan.retryAt = time.Now().Add(wait)
}

// autosave also mends the claim, whose anchor a prune of the engine's own removes.
func (w *Workspace) autosave(ctx context.Context) error {
	_, record, s := w.current()
	if _, err := w.listProcesses(ctx, s); err != nil {
		return err
	}
	if err := w.retain(ctx, record.Claim); err != nil && ctx.Err() == nil {
		w.log.Warn().Err(err).Msg(claimFailed)
	}
	return w.checkpoint(ctx, s, unasked)
}

// stopIfIdle counts processes that compute or print as a use.
func (w *Workspace) stopIfIdle(ctx context.Context) error {
	_, _, s := w.current()
	unused := w.unused()
	worked, err := s.Worked(ctx)
	if err != nil {
		return err
	}
	var idle bool
	w.locked(func() {
		if w.schedule.sampledAt = time.Now(); worked {
			w.record.UsedAt = time.Now()
		}
		idle = time.Until(w.idleAt()) <= 0
	})
	if idle {
		_, err = w.stop(ctx, endedByIdle, unused)
	}
	return err
}

// rescue saves the files that outlived a container. If a call comes meanwhile, the new one stays.
func (w *Workspace) rescue(ctx context.Context) error {
	defer w.forgetNoticesIfStopped()()
	unused := w.unused()
	waiting, cancel := context.WithTimeout(ctx, rescueWait)
	defer cancel()
	if err := w.start(ctx, waiting, w.startNotice()); err != nil {
		return err
	}
	return w.forceStop(ctx, endedByLoss, unused)
}

// deleteUnasked is for the retention period, and a temporary workspace.
func (w *Workspace) deleteUnasked(context.Context) error {
	_, err := w.delete()
	return err
}

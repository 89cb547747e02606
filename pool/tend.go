package pool

import (
	"context"
	"time"
)

const (
	tendInterval = 250 * time.Millisecond
	// maxChores bounds the workspaces that are saved or stopped at once, unasked.
	maxChores = 4
	// retrySave is the wait before a save that failed is tried again, unasked.
	retrySave = 30 * time.Second
)

// tend runs the workspaces' timeouts and checkpoints, until the Manager closes.
func (m *Manager) tend() {
	ticker := time.NewTicker(tendInterval)
	defer ticker.Stop()
	chores := make(chan struct{}, maxChores)
	for {
		select {
		case <-ticker.C:
		case <-m.open.Done():
			return
		}
		for _, w := range m.Workspaces() {
			if len(w.changing) > 0 || w.chore() == nil {
				continue
			}
			select {
			case chores <- struct{}{}:
			case <-m.open.Done():
				return
			}
			m.background.Go(func() {
				defer func() { <-chores }()
				w.tryChange(w.doChore)
			})
		}
	}
}

func (w *Workspace) doChore() bool {
	chore := w.chore() // again, now that nothing else is changing it
	if chore == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(w.manager.open, saveTimeout)
	defer cancel()
	if err := chore(ctx); err != nil && ctx.Err() == nil {
		w.log.Warn().Err(err).Msg("workspace upkeep failed")
	}
	return true
}

// chore returns what is due, or nil. Running it needs w.changing.
func (w *Workspace) chore() func(context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	r, s, config := &w.record, w.session, &w.manager.config
	past := func(since time.Time, limit time.Duration) bool { return limit > 0 && time.Since(since) >= limit }
	stop := func(why string, onlyQuiet bool) func(context.Context) error {
		return func(ctx context.Context) error {
			if !w.shut(s, onlyQuiet) {
				return nil
			}
			return w.stop(ctx, s, why)
		}
	}

	switch {
	case s == nil && r.Container == "" && past(r.UsedAt, config.Retention):
		return w.delete
	case s == nil:
		return nil
	case s.Err() != nil:
		return func(context.Context) error { w.noticeLoss(); return nil }
	case w.saveErr != nil && !past(w.checkedAt, retrySave):
		return nil
	case past(r.StartedAt, r.MaxLifetime) && w.saveErr == nil: // else calls would be ended for a save that cannot succeed
		return stop("lifetime", false)
	case s.active == 0 && past(r.UsedAt, r.IdleTimeout):
		return stop("idle", true)
	case w.saveErr != nil,
		s.active == 0 && r.UsedAt.After(w.checkedAt) && past(r.UsedAt, config.QuietTime),
		past(w.checkedAt, config.CheckpointInterval):
		force := w.saveErr != nil
		return func(ctx context.Context) error { return w.checkpoint(ctx, s, force) }
	default:
		return nil
	}
}

package workspace

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// The unexported methods of this file need w.changing.

// stopGrace is how long processes get to act on SIGTERM before the last save.
const stopGrace = 2 * time.Second

// A condition says whether a stop may begin. It is asked under w.mu.
type condition func() bool

func always() bool { return true }

// unused holds while no call is in progress, and none has come and gone since now.
func (w *Workspace) unused() condition {
	var calls uint64
	w.locked(func() { calls = w.schedule.calls })
	return func() bool { return w.session.calls == 0 && w.schedule.calls == calls }
}

// Stop saves the workspace and removes its container. If the save fails, the container stays.
func (w *Workspace) Stop(ctx context.Context) error {
	var removal <-chan struct{}
	err := w.change(ctx, func(ctx context.Context) (err error) {
		if err = w.ping(ctx); err != nil {
			return err
		}
		if w.is(onVolumes) {
			defer w.forgetNoticesIfStopped()()
			if err = w.ensureRunning(ctx); err != nil {
				return err
			}
		}
		removal, err = w.stop(ctx, endedByStop, always)
		return err
	})
	awaitRemoval(ctx, removal)
	return err
}

// forgetNoticesIfStopped is for a start that only serves a stop, and that no user sees.
func (w *Workspace) forgetNoticesIfStopped() func() {
	var before []string
	w.locked(func() { before = slices.Clone(w.notices) })
	return func() {
		w.locked(func() {
			if w.session == nil {
				w.notices = before
			}
		})
	}
}

// stop does nothing unless the workspace is running and the condition holds. The
// channel is as for discard, and nil if it did not stop.
func (w *Workspace) stop(ctx context.Context, why string, when condition) (<-chan struct{}, error) {
	s := w.beginStop(when)
	if s == nil {
		return nil, nil
	}
	removal, err := w.finishStop(ctx, s, why)
	if err != nil {
		w.cancelStop(s)
	}
	return removal, err
}

// beginStop keeps new calls waiting, and ends those in progress.
func (w *Workspace) beginStop(when condition) (s *session) {
	w.locked(func() {
		if w.state == running && when() {
			s = w.session
			w.move(stopBegun)
		}
	})
	if s != nil {
		w.endCalls(s)
	}
	return s
}

func (w *Workspace) cancelStop(s *session) {
	w.locked(func() {
		w.session = newSession(s.Container)
		w.move(stopFailed)
	})
}

func (w *Workspace) finishStop(ctx context.Context, s *session, why string) (<-chan struct{}, error) {
	// The first save comes before any signal, so that one that fails costs no process.
	busy, err := s.Busy(ctx)
	if err == nil {
		err = w.checkpoint(ctx, s, beforeStop)
	}
	last := onRequest
	if errors.Is(err, wire.ErrRestless) { // only their end lets a save succeed
		busy, last, err = true, beforeStop, nil
	}
	if err == nil {
		err = w.endProcesses(ctx, s, why)
	}
	if err == nil && busy {
		err = w.checkpoint(ctx, s, last)
	}
	if err != nil {
		return nil, err
	}
	removal, err := w.markStopped(s, why)
	if err == nil {
		w.log.Info().Str("container", s.ID()).Str("cause", why).Msg("workspace stopped")
	}
	return removal, err
}

// forceStop ends the processes even if the save fails, and the container too if the
// files outlive it. Otherwise that container is their only copy, and stays.
func (w *Workspace) forceStop(ctx context.Context, why string, when condition) error {
	s := w.beginStop(when)
	if s == nil {
		return nil
	}
	_, err := w.finishStop(ctx, s, why)
	if err == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.Canceled) || s.Err() != nil {
		w.cancelStop(s)
		return err
	}
	ctx = context.WithoutCancel(ctx) // a save that took too long has failed like any other
	err = errors.Join(err, w.endProcesses(ctx, s, why))
	if len(w.Record().Claim.Volumes) > 0 {
		w.disconnect()
		return errors.Join(err, w.removeContainer(ctx, why))
	}
	w.locked(func() { w.record.StartedAt = time.Now() })
	w.notify("its processes were ended, since it had run for its whole lifetime")
	w.cancelStop(s)
	return errors.Join(err, w.prepareGuest(ctx, s, time.Now()))
}

// markStopped turns what the workspace has on the engine into a leftover, and starts to remove that.
func (w *Workspace) markStopped(s *session, why string) (<-chan struct{}, error) {
	record := w.Record()
	err := w.update(func(r *store.Record) {
		addLeftover(r, record.Holding)
		archiveProcesses(r, why)
		r.Holding = store.Holding{}
	})
	if err != nil {
		return nil, err
	}
	w.entry.TrimOutput(w.Record().Ended)
	w.locked(func() {
		w.session, w.saveErr, w.saveNotice = nil, nil, ""
		w.schedule.retryNow()
		w.move(stopDone)
	})
	slot := w.slot
	w.slot = nil
	return w.discard(record.Holding, s.Container, slot), nil
}

// evict stops the workspace if that costs no call and no process, and reports
// whether its slot has been freed. It waits for nothing else that is changing it.
func (w *Workspace) evict(ctx context.Context) bool {
	select {
	case w.changing <- struct{}{}:
	default:
		return false
	}
	var removal <-chan struct{}
	err := w.changeHeld(ctx, func(ctx context.Context) error {
		_, _, s := w.current()
		if s == nil {
			return nil
		}
		unused := w.unused() // a call that comes and goes meanwhile may start a process
		busy, err := s.Busy(ctx)
		if !busy && err == nil {
			removal, err = w.stop(ctx, endedByEviction, unused)
		}
		return err
	})
	awaitRemoval(ctx, removal)
	return err == nil && removal != nil
}

// Delete destroys the workspace's container and its files, for good.
func (w *Workspace) Delete(ctx context.Context) error {
	var removal <-chan struct{}
	err := w.change(ctx, func(ctx context.Context) (err error) {
		if err = w.checkEngine(ctx); err == nil {
			removal, err = w.delete()
		}
		return err
	})
	awaitRemoval(ctx, removal)
	return err
}

func (w *Workspace) delete() (<-chan struct{}, error) {
	tombstone, record, s, err := w.registry.remove(w)
	if err != nil {
		return nil, w.about(err)
	}
	w.log.Info().Msg("workspace removed")
	var c Container
	if s != nil {
		c = s.Container
		w.endCalls(s)
	}
	return w.registry.purge(tombstone, record, c, w.slot), nil
}

// close is what the registry does with each workspace as it closes.
func (w *Workspace) close() (err error) {
	w.changing <- struct{}{}
	defer func() { <-w.changing }()
	ctx, cancel := context.WithTimeout(context.Background(), saveTimeout)
	defer cancel()
	switch state, record, s := w.current(); {
	case state == unopened, state == removed:
		return nil
	case record.Temporary:
		_, err = w.delete()
		return err
	case state == stopped, state == lost:
	case s == nil || s.Err() != nil:
		err = w.flush()
	case w.registry.config.Shared || !s.Attachable():
		err = w.forceStop(ctx, endedByShutdown, always)
	default:
		w.beginStop(always)
		err = w.checkpoint(ctx, s, onRequest)
	}
	if _, _, s := w.current(); s != nil {
		w.disconnect()
	}
	w.freeSlot()
	return err
}

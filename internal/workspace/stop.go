package workspace

import (
	"context"
	"errors"
	"time"

	"github.com/warmpool/warmpool/internal/workspace/store"
)

// The unexported methods of this file need w.changing.

// stopGrace is how long processes get to act on SIGTERM before the last save.
const stopGrace = 2 * time.Second

// errInUse means that a stop which must end no call has found one.
var errInUse = errors.New("a call is in progress")

// Stop saves the workspace and removes its container. If the save fails, the container stays.
func (w *Workspace) Stop(ctx context.Context) error {
	var removal <-chan struct{}
	err := w.change(ctx, func(ctx context.Context) (err error) {
		if err = w.ping(ctx); err != nil {
			return err
		}
		if state, _, _ := w.current(); state == unsaved {
			if err = w.start(ctx); err != nil {
				return err
			}
		}
		removal, err = w.stop(ctx, endedByStop)
		return err
	})
	awaitRemoval(ctx, removal)
	return err
}

// stop does nothing unless the workspace is running. The channel is as for discard.
func (w *Workspace) stop(ctx context.Context, why string) (<-chan struct{}, error) {
	s, err := w.beginStop(why != endedByIdle && why != endedByEviction)
	if s == nil {
		return nil, err
	}
	removal, err := w.finishStop(ctx, s, why)
	if err != nil {
		w.cancelStop(s)
	}
	return removal, err
}

// beginStop keeps new calls waiting, and ends those in progress if it may.
func (w *Workspace) beginStop(mayEndCalls bool) (s *session, err error) {
	w.locked(func() {
		switch {
		case w.state != running:
		case w.session.calls > 0 && !mayEndCalls:
			err = errInUse
		default:
			s = w.session
			w.move(stopBegun)
		}
	})
	if s != nil {
		w.endCalls(s)
	}
	return s, err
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
		err = w.checkpoint(ctx, s, true)
	}
	if err == nil {
		err = w.endProcesses(ctx, s, why)
	}
	if err == nil && busy {
		err = w.checkpoint(ctx, s, true)
	}
	if err != nil {
		return nil, err
	}
	removal, err := w.release(stopDone, why)
	if err == nil {
		w.log.Info().Str("container", s.ID()).Str("cause", why).Msg("workspace stopped")
	}
	return removal, err
}

// expire ends the processes even if the save fails, and the container too if the
// files outlive it. Otherwise that container is their only copy, and stays.
func (w *Workspace) expire(ctx context.Context, why string) error {
	s, _ := w.beginStop(true)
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

// release turns what the workspace has on the engine into a leftover, and starts to remove that.
func (w *Workspace) release(e event, why string) (<-chan struct{}, error) {
	_, record, s := w.current()
	err := w.update(func(r *store.Record) {
		addLeftover(r, record.Holding)
		retireProcesses(r, why)
		r.Holding = store.Holding{}
	})
	if err != nil {
		return nil, err
	}
	w.entry.TrimOutput(w.Record().Ended)
	w.locked(func() {
		w.session, w.saveErr, w.saveNotice = nil, nil, ""
		w.schedule.retryNow()
		w.move(e)
	})
	slot := w.slot
	w.slot = nil
	if s == nil {
		return w.discard(record.Holding, nil, slot), nil
	}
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
		var calls uint64
		w.locked(func() { calls = w.schedule.calls })
		if busy, err := s.Busy(ctx); busy || err != nil {
			return err
		}
		s, err := w.beginStop(false)
		if s == nil {
			return err
		}
		// A call that came and went meanwhile may have started a process.
		if w.locked(func() { calls -= w.schedule.calls }); calls == 0 {
			removal, err = w.finishStop(ctx, s, endedByEviction)
		}
		if removal == nil {
			w.cancelStop(s)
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
	retired, record, s, err := w.registry.remove(w)
	if err != nil {
		return nil, w.about(err)
	}
	w.log.Info().Msg("workspace removed")
	var c Container
	if s != nil {
		c = s.Container
		w.endCalls(s)
	}
	return w.registry.purge(retired, record, c, w.slot), nil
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
		err = w.expire(ctx, endedByShutdown)
	default:
		w.beginStop(true) //nolint:errcheck // it may end calls, so it cannot fail
		err = w.checkpoint(ctx, s, true)
	}
	if _, _, s := w.current(); s != nil {
		w.disconnect()
	}
	w.freeSlot()
	return err
}

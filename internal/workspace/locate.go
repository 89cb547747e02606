package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// The methods of this file need w.changing.

// locate finds out what has become of a container that is not connected. It leaves
// the workspace running, stopped or on its volumes, or says why it is unreachable or lost.
func (w *Workspace) locate(ctx context.Context) error {
	if _, _, s := w.current(); s != nil && s.Err() != nil {
		w.log.Warn().Str("container", s.ID()).Err(s.Err()).Msg("workspace disconnected")
		w.disconnect()
	}
	state, record, _ := w.current()
	if state != unreachable && state != lost {
		return nil
	}

	c, err := w.engine().Attach(ctx, record.Container, record.Layout)
	if err == nil {
		w.mayExist()
		return w.reconnect(ctx, c)
	}
	if ctx.Err() == nil && !errors.Is(err, driver.ErrStopped) && !errors.Is(err, driver.ErrUnavailable) {
		err = cmp.Or(w.engine().Check(ctx, record.Container), err) // it may have died under the attempt
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case state == lost && errors.Is(err, driver.ErrUnavailable):
		return w.about(err)
	case !errors.Is(err, driver.ErrStopped):
		w.mayExist()
		return &unreachableError{w.name, err}
	case len(record.Claim.Volumes) == 0:
		return w.lose(err)
	}
	if err := w.removeContainer(ctx, endedByLoss); err != nil {
		return err
	}
	w.log.Warn().Str("container", record.Container).Err(err).Msg("a workspace's container is gone, but its files are intact")
	return nil
}

// ping is locate, for a container that may have died unnoticed.
func (w *Workspace) ping(ctx context.Context) error {
	// One ping may be lost with a stream that is replaced at once.
	silent := func(s *session) bool { return errors.Is(s.Ping(ctx), container.ErrLost) }
	if _, _, s := w.current(); s != nil && silent(s) && s.Err() == nil && silent(s) {
		w.disconnect()
	}
	return w.locate(ctx)
}

// disconnect lets go of the container, which counts until it is known to be gone.
func (w *Workspace) disconnect() {
	_, _, s := w.current()
	s.Detach()
	w.locked(func() {
		w.session = nil
		w.schedule.retryNow()
		w.move(disconnected)
	})
}

// mayExist counts a container that an earlier process left, or that seemed gone.
func (w *Workspace) mayExist() {
	if w.slot == nil {
		w.slot = w.registry.queue.Adopt()
	}
	if w.is(lost) {
		w.locked(func() { w.move(disconnected) })
	}
}

func (w *Workspace) reconnect(ctx context.Context, c Container) error {
	record := w.Record()
	var err error
	if record.Claim.Container == "" { // the first release made none
		if record.Claim, err = c.Claim(ctx); err == nil && record.Claim.Container != "" {
			err = w.update(func(r *store.Record) { r.Claim = record.Claim })
		}
	}
	if err == nil {
		err = w.retain(ctx, record.Claim)
	}
	if err != nil && ctx.Err() == nil {
		w.log.Warn().Err(err).Msg(claimFailed)
	}

	if !c.Outdated() {
		if err := w.prepareGuest(ctx, c, record.StartedAt); err != nil {
			c.Detach()
			return cmp.Or[error](ctx.Err(), &unreachableError{w.name, err})
		}
	}
	w.log.Info().Str("container", c.ID()).Msg("workspace reconnected")
	if c.Outdated() {
		return w.replaceOutdated(ctx, c)
	}
	w.connect(c)
	return nil
}

const claimFailed = "the workspace's unsaved files may not outlive its container"

var errOutdated = errors.New("it is of an earlier release, and must be saved first")

// replaceOutdated stops a guest of another release, which must take no call.
func (w *Workspace) replaceOutdated(ctx context.Context, c Container) error {
	s := newSession(c)
	w.locked(func() {
		w.session = s
		w.move(connected)
		w.move(stopBegun)
	})
	_, err := w.listProcesses(ctx, s) // the first release recorded no ids, and the save may fail
	if err == nil {
		_, err = w.finishStop(ctx, s, endedByUpgrade)
	}
	if err == nil {
		return nil
	}
	if w.disconnect(); ctx.Err() != nil {
		return ctx.Err()
	} else if len(w.Record().Claim.Volumes) > 0 {
		return w.removeContainer(ctx, endedByUpgrade)
	}
	return &unreachableError{w.name, fmt.Errorf("%w: %w", errOutdated, err)}
}

// removeContainer removes one that is not connected, and leaves its volumes. If it
// has none, the workspace is lost.
func (w *Workspace) removeContainer(ctx context.Context, why string) error {
	record := w.Record()
	err := w.retain(ctx, record.Claim) // or the volumes might go with it
	if err == nil {
		err = w.engine().Remove(ctx, record.Container)
	}
	switch {
	case errors.Is(err, driver.ErrFilesGone) && errors.Is(w.engine().Check(ctx, record.Container), driver.ErrStopped):
		return w.lose(err)
	case err != nil:
		return cmp.Or[error](ctx.Err(), &unreachableError{w.name, err})
	case len(record.Claim.Volumes) == 0:
		w.locked(func() { archiveProcesses(&w.record, why) })
		return w.lose(errors.New("its container was given up"))
	}
	w.locked(func() {
		archiveProcesses(&w.record, why)
		w.schedule.containerGone(w.registry.limits.Load().QuietTime)
		w.move(containerGone)
	})
	w.freeSlot()
	return nil
}

func (w *Workspace) freeSlot() {
	w.slot.Release()
	w.slot = nil
}

// lose is for files that the engine says are gone. That is not written down, and
// each call asks again: it may have been the wrong engine.
func (w *Workspace) lose(cause error) error {
	if !w.is(lost) {
		w.log.Warn().Err(cause).Msg("workspace lost")
	}
	w.locked(func() { w.move(filesGone) })
	w.freeSlot()
	savedAt, _ := w.entry.Stat()
	return &LostError{Name: w.name, SavedAt: savedAt, Err: cause}
}

// checkEngine fails unless the engine answers. It comes before a step that cannot
// be undone, so that in an outage the whole call fails, with no effect.
func (w *Workspace) checkEngine(ctx context.Context) error {
	id := w.Record().Container
	if id == "" {
		return nil
	}
	if err := w.engine().Check(ctx, id); err != nil && !errors.Is(err, driver.ErrStopped) && !errors.Is(err, driver.ErrPaused) {
		return w.about(err)
	}
	return nil
}

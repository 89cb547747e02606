package pool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// This file starts and stops workspaces. Its unexported methods need w.changing.
//
// A crash between any two steps must leave neither a container that lives for
// ever with no record, nor a record that takes a half-restored container for
// the newest copy. Hence the order: restore, record, keep; and back: save,
// unkeep, record, remove. A container that is not kept ends by itself.

const (
	// stopGrace is how long processes get to act on SIGTERM before the last save.
	stopGrace = 2 * time.Second
	// callGrace bounds the wait for cancelled calls, which a caller's writer can hold up.
	callGrace = 5 * time.Second
)

const restoredNotice = "the workspace was restored from its save of %s: the workdir and HOME are as they were then; " +
	"processes, /tmp and changes to the rest of the file system did not survive"

func (w *Workspace) ensureRunning(ctx context.Context) error {
	if err := w.reconnect(ctx); err != nil {
		return err
	}
	if _, s := w.state(); s != nil {
		return nil
	}
	return w.start(ctx)
}

func (w *Workspace) start(ctx context.Context) error {
	r, _ := w.state()
	p, err := w.manager.poolOf(ctx, r)
	if err != nil {
		return fmt.Errorf("workspace %s: %w", w.name, err)
	}
	c, err := p.handOver(ctx)
	if err != nil {
		return err
	}
	savedAt, _ := w.entry.Stat()
	hasSave := r.Saved || !savedAt.IsZero()
	if hasSave {
		err = w.entry.Load(func(archive io.Reader) error { return (*sandbox.Container)(c).Restore(ctx, archive) })
	}
	if err == nil {
		w.fingerprint, err = (*sandbox.Container)(c).Fingerprint(ctx)
	}
	if err == nil {
		err = w.persist(func(r *store.Record) { r.Container, r.StartedAt, r.UsedAt = c.ID(), time.Now(), time.Now() })
	}
	if err != nil {
		defer w.manager.room.release()
		return errors.Join(fmt.Errorf("restore workspace %s: %w", w.name, err), c.Close())
	}

	if hasSave && !w.isNew {
		w.tell(fmt.Sprintf(restoredNotice, savedAt.UTC().Format(time.RFC3339)))
	}
	w.isNew = false
	w.log.Info().Str("container", c.ID()).Bool("restored", hasSave).Msg("workspace started")
	return w.adopt(ctx, c)
}

func (w *Workspace) tell(notice string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.notice = notice
}

// adopt makes c the workspace's container, for calls to enter.
func (w *Workspace) adopt(ctx context.Context, c *container.Container) error {
	w.mu.Lock()
	w.session, w.checkedAt = newSession(c), time.Now()
	r := w.record
	w.mu.Unlock()
	if w.manager.config.Ephemeral {
		return nil
	}
	life := r.MaxLifetime
	if life > 0 {
		life = max(life-time.Since(r.StartedAt), 0)
	}
	if err := (*sandbox.Container)(c).Persist(context.WithoutCancel(ctx), r.IdleTimeout, life); err != nil {
		return w.lostError(err)
	}
	return nil
}

// template is one that reaches the engine of the workspace's container.
func (w *Workspace) template() *sandbox.Template {
	r, _ := w.state()
	if p := w.manager.named[r.Pool]; p != nil && p.sandbox != nil {
		return p.sandbox
	}
	return w.manager.named[DefaultPool].sandbox
}

// reconnect leaves the workspace running or stopped, or returns a *LostError. A
// container that was out of reach, or paused, may well be there again.
func (w *Workspace) reconnect(ctx context.Context) error {
	w.noticeLoss()
	r, s := w.state()
	if s != nil || r.Container == "" {
		return nil
	}
	attached, err := w.template().Attach(ctx, r.Container)
	c := (*container.Container)(attached)
	if c == nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		w.log.Warn().Str("container", r.Container).Err(err).Msg("workspace lost")
		return w.lostError(err)
	}
	w.fingerprint = 0
	if attached.Outdated() {
		return w.retire(ctx, c)
	}
	w.manager.room.adopt()
	w.log.Info().Str("container", c.ID()).Msg("workspace reconnected")
	return w.adopt(ctx, c)
}

// retire saves the files of a guest of another release, and removes it.
func (w *Workspace) retire(ctx context.Context, c *container.Container) error {
	if err := w.save(ctx, c); err != nil {
		(*sandbox.Container)(c).Detach()
		return err
	}
	if err := c.Close(); err != nil {
		return err
	}
	return w.persist(func(r *store.Record) { r.Container = "" })
}

// noticeLoss lets go of a container that is lost. It is not removed, since it
// may hold the only copy of some files.
func (w *Workspace) noticeLoss() {
	if _, s := w.state(); s != nil && s.Err() != nil {
		w.log.Warn().Str("container", s.ID()).Err(s.Err()).Msg("workspace lost")
		(*sandbox.Container)(s.Container).Detach()
		w.endSession()
	}
}

func (w *Workspace) endSession() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.session = nil
	w.manager.room.release()
}

// shut lets no further call enter, and ends those in progress. With onlyQuiet it
// does nothing, and reports false, if there is one.
func (w *Workspace) shut(s *session, onlyQuiet bool) bool {
	w.mu.Lock()
	if onlyQuiet && s.active > 0 {
		w.mu.Unlock()
		return false
	}
	if s.open.Err() == nil && s.active == 0 {
		close(s.ended)
	}
	s.stop()
	w.mu.Unlock()
	select {
	case <-s.ended:
	case <-time.After(callGrace):
	}
	return true
}

// Stop saves the workspace and destroys its container, after a SIGTERM to its
// processes. Calls in progress end with [ErrStopped]. If the save fails, the
// container stays.
func (w *Workspace) Stop(ctx context.Context) error {
	return w.change(ctx, func(ctx context.Context) error {
		if err := w.reconnect(ctx); err != nil {
			return err
		}
		_, s := w.state()
		if s == nil {
			return nil
		}
		w.shut(s, false)
		return w.stop(ctx, s, "asked")
	})
}

// stop follows shut.
func (w *Workspace) stop(ctx context.Context, s *session, why string) error {
	// The first save comes before any signal, so that one that fails costs no process.
	busy, err := (*sandbox.Container)(s.Container).Busy(ctx)
	if err == nil {
		err = w.checkpoint(ctx, s, true)
	}
	if err == nil && busy {
		if err = s.Terminate(ctx, stopGrace); err == nil {
			err = w.checkpoint(ctx, s, true)
		}
	}
	if err == nil {
		err = w.persist(func(r *store.Record) { r.Container = "" })
	}
	if err != nil {
		_ = w.adopt(ctx, s.Container) // if the container is lost too, the next call says so
		return err
	}
	w.log.Info().Str("container", s.ID()).Str("cause", why).Err(s.Close()).Msg("workspace stopped")
	w.endSession()
	return nil
}

// giveWay stops the workspace if nothing is running in it.
func (w *Workspace) giveWay(ctx context.Context) bool {
	return w.tryChange(func() bool {
		_, s := w.state()
		if s == nil || w.Info().SaveErr != nil {
			return false
		}
		if busy, err := (*sandbox.Container)(s.Container).Busy(ctx); busy || err != nil || !w.shut(s, true) {
			return false
		}
		// The caller may give up, but what it began is seen through.
		return w.stop(w.manager.open, s, "evicted") == nil
	})
}

// Resume starts the workspace. If it is lost, that gives up its container, and
// goes on from the last save.
func (w *Workspace) Resume(ctx context.Context) error {
	return w.change(ctx, func(ctx context.Context) error {
		err := w.reconnect(ctx)
		if _, lost := errors.AsType[*LostError](err); lost {
			if err = w.destroyContainer(ctx); err == nil {
				err = w.persist(func(r *store.Record) { r.Container = "" })
			}
		}
		if err != nil {
			return err
		}
		return w.ensureRunning(ctx)
	})
}

// destroyContainer removes the container, if there is one, with no save.
func (w *Workspace) destroyContainer(ctx context.Context) error {
	r, s := w.state()
	if s != nil {
		w.shut(s, false)
		(*sandbox.Container)(s.Container).Detach()
		defer w.endSession()
	}
	if r.Container == "" {
		return nil
	}
	return w.template().Driver().Remove(ctx, r.Container)
}

// Delete destroys the workspace's container and its saved files, for good.
func (w *Workspace) Delete(ctx context.Context) error { return w.change(ctx, w.delete) }

func (w *Workspace) delete(ctx context.Context) error {
	if err := w.destroyContainer(ctx); err != nil {
		return err
	}
	m := w.manager
	m.catalogue.Lock()
	defer m.catalogue.Unlock()
	if err := w.entry.Delete(); err != nil {
		return err
	}
	w.log.Info().Msg("workspace removed")
	w.mu.Lock()
	w.removed, w.record.Container = true, ""
	w.mu.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.workspaces, w.name)
	return nil
}

// leaveRunning saves the workspace and lets go of its container, as the Manager closes.
func (w *Workspace) leaveRunning() error {
	w.changing <- struct{}{}
	defer func() { <-w.changing }()
	w.noticeLoss()
	_, s := w.state()
	if s == nil {
		return nil
	}
	w.shut(s, false)
	ctx, cancel := context.WithTimeout(context.Background(), saveTimeout)
	defer cancel()
	if !s.Boundary().Isolated || w.manager.config.Ephemeral {
		return w.stop(ctx, s, "closed") // no one can reconnect to it
	}
	defer w.endSession()
	defer (*sandbox.Container)(s.Container).Detach()
	return w.checkpoint(ctx, s, true)
}

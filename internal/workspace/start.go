package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmpool/warmpool/internal/capacity"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// The unexported methods of this file need w.changing.

const notSurvived = "processes, /tmp and changes to the rest of the file system did not survive"

// ensureRunning gets the workspace a container that has its newest files.
func (w *Workspace) ensureRunning(ctx context.Context) error {
	if err := w.locate(ctx); err != nil {
		return err
	}
	if r := w.Record(); r.MaxLifetime > 0 && time.Since(r.StartedAt) >= r.MaxLifetime {
		// It came back too late, and maintain would stop it under the caller.
		if err := w.expire(ctx, endedByLifetime); err != nil {
			if err := cmp.Or(ctx.Err(), w.locate(ctx)); err != nil {
				return err
			}
		}
	}
	state, _, _ := w.current()
	if state == running {
		return nil
	}
	if err := w.start(ctx); err != nil {
		return err
	}
	if savedAt, _ := w.entry.Stat(); state == unsaved {
		w.notify("the workspace runs in a new container: the workdir and HOME are intact; %s", notSurvived)
	} else if !savedAt.IsZero() {
		w.notify("the workspace was restored from its save of %s: the workdir and HOME are as they were then; %s", timestamp(savedAt), notSurvived)
	}
	return nil
}

// start is for a workspace that is stopped or unsaved.
func (w *Workspace) start(ctx context.Context) error {
	state, record, _ := w.current()
	p, imageErr := w.registry.pools.Pool(ctx, record.Pool, record.Image)
	err := imageErr
	if _, ok := errors.AsType[*ImageError](imageErr); ok {
		p, err = w.registry.pools.Pool(ctx, record.Pool, "")
	}
	if err != nil {
		return w.about(err)
	}
	runsIn := ""
	if imageErr != nil {
		runsIn = p.Image()
	}

	if state == stopped {
		err = w.restore(ctx, p, runsIn)
	} else if slot, waitErr := p.Reserve(ctx); waitErr == nil {
		err = w.startOnVolumes(ctx, p, slot, runsIn)
	} else {
		err = waitErr
	}
	if err == nil && runsIn != "" {
		w.notify("it runs in %s and not in its own %s, which cannot be had (%v)", runsIn, record.Image, imageErr)
	} else if err == nil && record.RunsIn != "" {
		w.notify("it runs in its own image %s again", record.Image)
	}
	return err
}

// restore fills a warm container from the save. That container is a leftover until
// it has all the files, so that no crash can take a part of them for the newest.
func (w *Workspace) restore(ctx context.Context, p Pool, runsIn string) error {
	c, slot, err := p.Take(ctx)
	if err != nil {
		return err
	}
	held := store.Holding{Container: c.ID()}
	var steps errgroup.Group
	steps.Go(func() (err error) {
		if held.Claim, err = c.Claim(ctx); err != nil {
			return err
		}
		if err := w.update(func(r *store.Record) { addLeftover(r, held) }); err != nil {
			return err
		}
		return w.retain(ctx, held.Claim)
	})
	steps.Go(func() (err error) {
		if savedAt, _ := w.entry.Stat(); w.Record().Saved || !savedAt.IsZero() {
			if err := w.entry.Load(func(archive io.Reader) error { return c.Restore(ctx, archive) }); err != nil {
				return err
			}
		}
		w.fingerprint, err = c.Fingerprint(ctx)
		return err
	})
	if err = steps.Wait(); err == nil {
		err = w.prepareGuest(ctx, c, time.Now())
	}
	if err == nil {
		err = w.adopt(c, slot, held, runsIn)
	}
	if err != nil {
		awaitRemoval(ctx, w.discard(held, c, slot))
		return fmt.Errorf("restore workspace %s: %w", w.name, err)
	}
	return nil
}

// startOnVolumes puts a new container on the files that outlived the last one.
func (w *Workspace) startOnVolumes(ctx context.Context, p Pool, slot *capacity.Slot, runsIn string) error {
	claim := w.Record().Claim
	c, err := p.StartOn(ctx, claim)
	if err != nil {
		slot.Release()
		if errors.Is(err, driver.ErrFilesGone) {
			return w.lose(err)
		}
		return w.about(err)
	}
	// It is told to persist only once it is recorded, so after a crash it ends by itself.
	if err := w.adopt(c, slot, store.Holding{Container: c.ID(), Claim: claim}, runsIn); err != nil {
		awaitRemoval(ctx, w.discard(store.Holding{Container: c.ID()}, c, slot))
		return w.about(err)
	}
	w.fingerprint = 0
	if err := w.prepareGuest(context.WithoutCancel(ctx), c, time.Now()); err != nil {
		w.disconnect()
		return &unreachableError{w.name, err}
	}
	return nil
}

// adopt makes a new container the one that holds the files.
func (w *Workspace) adopt(c Container, slot *capacity.Slot, held store.Holding, runsIn string) error {
	now := time.Now()
	err := w.update(func(r *store.Record) {
		dropLeftover(r, held)
		r.Holding, r.StartedAt, r.RunsIn = held, now, runsIn
	})
	if err != nil {
		return err
	}
	w.log.Info().Str("container", c.ID()).Msg("workspace started")
	w.slot = slot
	w.connect(c)
	return nil
}

func (w *Workspace) connect(c Container) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.session = newSession(c)
	w.schedule.connect()
	w.move(connected)
}

// prepareGuest tells a guest what it must know of the workspace. A temporary one
// does not persist, so its container ends with this process.
func (w *Workspace) prepareGuest(ctx context.Context, c Container, startedAt time.Time) error {
	record := w.Record()
	if err := c.SkipProcessIDs(ctx, record.LastProcess); err != nil || record.Temporary {
		return err
	}
	life := record.MaxLifetime
	if life > 0 {
		life = max(life-time.Since(startedAt), 0)
	}
	return c.Persist(ctx, record.IdleTimeout, life)
}

// retain makes the claimed files outlive their container, or makes sure that they still do.
func (w *Workspace) retain(ctx context.Context, claim driver.Claim) error {
	return w.registry.retain(ctx, w.registry.store, w.Record(), claim)
}

func (r *Registry) retain(ctx context.Context, s *store.Store, record store.Record, claim driver.Claim) error {
	if claim.Container == "" {
		return nil
	}
	owner := driver.Owner{Machine: machine(), Folder: s.Path(), Workspace: record.Name, Temporary: record.Temporary}
	return r.pools.Engine(record.Pool).Retain(ctx, claim, owner)
}

// Resume starts the workspace. It unpauses a paused container, and goes back to the
// last save if the newer files are lost. With force, it gives up a container that
// stays out of reach, and the files with it unless they outlive it.
func (w *Workspace) Resume(ctx context.Context, force bool) error {
	err := w.change(ctx, func(ctx context.Context) error {
		err := w.locate(ctx)
		if errors.Is(err, driver.ErrPaused) {
			err = cmp.Or(w.engine().Unpause(ctx, w.Record().Container), w.locate(ctx))
		}
		switch state, record, _ := w.current(); {
		case state == lost:
			err = w.giveUp(ctx)
		case state != unreachable || !force:
		case len(record.Claim.Volumes) > 0:
			err = w.removeContainer(ctx, endedByResume)
		default:
			err = w.giveUp(ctx)
		}
		if err != nil {
			return err
		}
		w.locked(func() { w.record.UsedAt = time.Now() })
		return w.ensureRunning(ctx)
	})
	if err != nil {
		return err
	}
	return w.KeepAlive(ctx)
}

// giveUp goes back to the last save.
func (w *Workspace) giveUp(ctx context.Context) error {
	if err := w.checkEngine(ctx); err != nil {
		return err
	}
	removal, err := w.release(givenUp, endedByResume)
	if err != nil {
		return w.about(err)
	}
	if savedAt, _ := w.entry.Stat(); savedAt.IsZero() {
		w.notify("the workspace was never saved, so it starts again empty")
	}
	awaitRemoval(ctx, removal)
	return nil
}

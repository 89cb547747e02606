package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// The unexported methods of this file need w.changing.

// ensureRunning gets the workspace a container that has its newest files.
func (w *Workspace) ensureRunning(ctx context.Context) error {
	if err := w.locate(ctx); err != nil {
		return err
	}
	if r := w.Record(); r.MaxLifetime > 0 && time.Since(r.StartedAt) >= r.MaxLifetime {
		// It came back too late, and maintain would stop it under the caller.
		if err := w.forceStop(ctx, endedByLifetime, always); err != nil {
			if err := cmp.Or(ctx.Err(), w.locate(ctx)); err != nil {
				return err
			}
		}
	}
	if w.is(running) {
		return nil
	}
	return w.start(ctx, ctx, w.startNotice())
}

func (w *Workspace) startNotice() string {
	const rest = "; processes, /tmp and changes to the rest of the file system did not survive"
	switch savedAt, _ := w.entry.Stat(); {
	case w.is(onVolumes):
		return "the workspace runs in a new container: the workdir and HOME are intact" + rest
	case !savedAt.IsZero():
		return "the workspace was restored from its save of " + timestamp(savedAt) + ": the workdir and HOME are as they were then" + rest
	case w.is(lost):
		return "the workspace was never saved, so it has started again empty"
	}
	return ""
}

// start is for a workspace with no container. It waits for its pool and a slot no
// longer than waiting lasts. No call enters before all is ready, the notice too.
func (w *Workspace) start(ctx, waiting context.Context, notice string) error {
	record := w.Record()
	p, imageErr := w.registry.pools.Pool(waiting, record.Pool, record.Image)
	runsIn, err := "", imageErr
	if _, ok := errors.AsType[*ImageError](imageErr); ok {
		if p, err = w.registry.pools.Pool(waiting, record.Pool, ""); err == nil {
			runsIn = p.Image()
		}
	}
	if err != nil {
		return w.about(err)
	}

	var c Container
	if w.is(onVolumes) {
		c, err = w.startOnVolumes(ctx, waiting, p, runsIn)
	} else {
		c, err = w.restore(ctx, p, runsIn)
	}
	if err != nil {
		return err
	}
	if notice != "" {
		w.notify("%s", notice)
	}
	if runsIn != "" {
		w.notify("it runs in %s and not in its own %s, which cannot be had (%v)", runsIn, record.Image, imageErr)
	} else if record.RunsIn != "" {
		w.notify("it runs in its own image %s again", record.Image)
	}
	w.log.Info().Str("container", c.ID()).Msg("workspace started")
	w.connect(c)
	return nil
}

// restore fills a warm container from the save. That container is a leftover until
// it has all the files, so that no crash can take a part of them for the newest.
// What a lost workspace still has on the engine then takes its place as one.
func (w *Workspace) restore(ctx context.Context, p Pool, runsIn string) (Container, error) {
	c, slot, err := p.Take(ctx)
	if err != nil {
		return nil, err
	}
	held, givenUp := store.Holding{Container: c.ID()}, w.Record().Holding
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
	if now := time.Now(); err == nil {
		err = w.update(func(r *store.Record) {
			if dropLeftover(r, held); givenUp.Container != "" {
				addLeftover(r, givenUp)
			}
			archiveProcesses(r, endedByLoss)
			r.Holding, r.StartedAt, r.RunsIn = held, now, runsIn
		})
	}
	if err != nil {
		awaitRemoval(ctx, w.discard(held, c, slot))
		return nil, fmt.Errorf("restore workspace %s: %w", w.name, err)
	}
	if w.slot = slot; givenUp.Container != "" {
		w.discard(givenUp, nil, nil)
	}
	return c, nil
}

// startOnVolumes puts a new container on the files that outlived the last one.
func (w *Workspace) startOnVolumes(ctx, waiting context.Context, p Pool, runsIn string) (Container, error) {
	slot, err := p.Reserve(waiting)
	if err != nil {
		return nil, err
	}
	c, err := p.StartOn(ctx, w.Record().Claim)
	if err != nil {
		slot.Release()
		if errors.Is(err, driver.ErrFilesGone) {
			return nil, w.lose(err)
		}
		return nil, w.about(err)
	}
	// It is told to persist only once it is recorded, so after a crash it ends by itself.
	now := time.Now()
	if err := w.update(func(r *store.Record) { r.Container, r.StartedAt, r.RunsIn = c.ID(), now, runsIn }); err != nil {
		awaitRemoval(ctx, w.discard(store.Holding{Container: c.ID()}, c, slot))
		return nil, w.about(err)
	}
	w.slot, w.fingerprint = slot, 0
	if err := w.prepareGuest(context.WithoutCancel(ctx), c, now); err != nil {
		c.Detach()
		w.locked(func() { w.move(disconnected) })
		return nil, &unreachableError{w.name, err}
	}
	return c, nil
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
// last save if the newer files are lost. With force, it removes a container that
// stays out of reach, as if that had been killed.
func (w *Workspace) Resume(ctx context.Context, force bool) error {
	err := w.change(ctx, func(ctx context.Context) error {
		err := w.ping(ctx)
		if errors.Is(err, driver.ErrPaused) {
			err = cmp.Or(w.engine().Unpause(ctx, w.Record().Container), w.locate(ctx))
		}
		if force && w.is(unreachable) {
			if err = w.checkEngine(ctx); err == nil {
				err = w.removeContainer(ctx, endedByResume)
			}
		}
		w.locked(func() { w.record.UsedAt = time.Now() })
		if _, isLost := errors.AsType[*LostError](err); isLost { // as the engine has just said
			return w.start(ctx, ctx, w.startNotice())
		} else if err != nil {
			return err
		}
		return w.ensureRunning(ctx)
	})
	if err != nil {
		return err
	}
	return w.KeepAlive(ctx)
}

package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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

const notSurvived = "; processes, /tmp and changes to the rest of the file system did not survive"

func (w *Workspace) startNotice() string {
	switch savedAt, _ := w.entry.Stat(); {
	case w.is(onVolumes):
		return "the workspace runs in a new container: the workdir and HOME are intact" + notSurvived
	case !savedAt.IsZero():
		return "the workspace was restored from its save of " + timestamp(savedAt) + ": the workdir and HOME are as they were then" + notSurvived
	case w.is(lost):
		return "the workspace was never saved, so it has started again as new"
	}
	return ""
}

// start is for a workspace with no container. It waits for its pool and a slot no
// longer than waiting lasts. No call enters before all is ready, the notice too.
func (w *Workspace) start(ctx, waiting context.Context, notice string) error {
	from, err := w.choosePool(waiting)
	if err != nil {
		return err
	}
	if from.notices = slices.Insert(from.notices, 0, notice); w.is(onVolumes) {
		c, err := w.startOnVolumes(ctx, waiting, from)
		if err == nil {
			w.started(c, from)
		}
		return err
	}
	next, err := w.fill(ctx, from, 0, w.entry.Open)
	if err != nil {
		return err
	}
	return w.adopt(ctx, next)
}

// chosenPool is where a workspace's next container comes from.
type chosenPool struct {
	Pool
	runsIn  string   // its image, if that is not the workspace's own
	notices []string // for when the container has started
}

// recordStart notes that a container of this pool has started.
func (from chosenPool) recordStart(r *store.Record, at time.Time) {
	own := r.Layout.User
	if r.StartedAt, r.RunsIn, r.Layout = at, from.runsIn, from.Layout(); from.runsIn != "" {
		r.Layout.User = own
	}
}

func (w *Workspace) choosePool(ctx context.Context) (from chosenPool, err error) {
	record := w.Record()
	from.Pool, err = w.registry.pools.Pool(ctx, record.Pool, record.Image, &record.Layout)
	if imageErr, ok := errors.AsType[*ImageError](err); ok {
		layout := record.Layout
		layout.User = "" // another image may not have that user
		if from.Pool, err = w.registry.pools.Pool(ctx, record.Pool, "", &layout); err == nil {
			from.runsIn = from.Image()
			from.notices = []string{fmt.Sprintf("it runs in %s and not in its own %s, which cannot be had (%v)", from.runsIn, record.Image, imageErr)}
		}
	} else if record.RunsIn != "" {
		from.notices = []string{"it runs in its own image " + record.Image + " again"}
	}
	if err == nil && !record.Temporary {
		err = w.registry.markImage(ctx, record)
	}
	if err != nil {
		return from, w.about(err)
	}
	return from, nil
}

func (w *Workspace) started(c Container, from chosenPool) {
	for _, notice := range from.notices {
		if notice != "" {
			w.notify("%s", notice)
		}
	}
	w.log.Info().Str("container", c.ID()).Msg("workspace started")
	w.connect(c)
}

// startOnVolumes puts a new container on the files that outlived the last one.
func (w *Workspace) startOnVolumes(ctx, waiting context.Context, p chosenPool) (Container, error) {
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
	if err := w.update(func(r *store.Record) { r.Container = c.ID(); p.recordStart(r, now) }); err != nil {
		awaitRemoval(ctx, w.discard(store.Holding{Container: c.ID()}, c, slot))
		return nil, w.about(err)
	}
	w.slot = slot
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
	limit := w.registry.pools.DiskLimit(record.Pool)
	if saved := w.registry.limits.Load().MaxSavedBytes; saved > 0 {
		limit = min(cmp.Or(limit, saved), saved)
	}
	if err := c.LimitDisk(ctx, limit); err != nil {
		return err
	}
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

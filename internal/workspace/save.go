package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/docker/go-units"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// The unexported methods of this file need w.changing.

// saveTimeout bounds a save that no caller's context does.
const saveTimeout = 30 * time.Minute

// occasion is why a workspace is saved.
type occasion int

const (
	unasked    occasion = iota // the save keeps its time if nothing has changed
	onRequest                  // it is dated now
	beforeStop                 // it is about to be the only copy, so all that it builds on is read
)

// Checkpoint puts the newest files in the save.
func (w *Workspace) Checkpoint(ctx context.Context) error { return w.change(ctx, w.saveNewest) }

func (w *Workspace) saveNewest(ctx context.Context) error {
	if err := w.ping(ctx); err != nil {
		return err
	}
	if w.is(onVolumes) {
		if err := w.ensureRunning(ctx); err != nil {
			return err
		}
	}
	if _, _, s := w.current(); s != nil {
		return w.checkpoint(ctx, s, onRequest)
	}
	return nil
}

// checkpoint saves the files and the record. One that is cancelled changes nothing,
// so what was due stays due.
func (w *Workspace) checkpoint(ctx context.Context, c Container, why occasion) error {
	begun := time.Now()
	var calls uint64
	w.locked(func() { calls = w.schedule.calls })

	changed, err := w.saveFiles(ctx, c, why)
	if err == nil {
		err = w.update(func(r *store.Record) { r.Saved = true })
	}
	if err == nil {
		w.log.Debug().Dur("took", time.Since(begun)).Bool("changed", changed).Msg("workspace saved")
		w.locked(func() {
			w.saveErr, w.saveNotice = nil, ""
			w.schedule.checkedAt, w.schedule.savedCalls = begun, calls
		})
		return nil
	}

	err = fmt.Errorf("save workspace %s: %w", w.name, err)
	if ctx.Err() == nil && c.Err() == nil {
		w.log.Error().Err(err).Msg("workspace not saved")
		w.locked(func() {
			w.saveErr, w.saveNotice = err, err.Error()+"; the engine holds the only copy of the newest files"
			w.schedule.retryAt = time.Now().Add(retrySave)
			w.wakeUp()
		})
	}
	return err
}

// saveFiles puts what has changed on top of the last save.
func (w *Workspace) saveFiles(ctx context.Context, c Container, why occasion) (changed bool, err error) {
	draft, err := w.lastSave(ctx, why)
	if err != nil {
		return false, err
	}
	defer draft.Discard()
	below, limit := len(draft.Layers), w.registry.limits.Load().MaxSavedBytes
	req := wire.Save{Since: draft.ID, ID: store.NewID(), Limit: limit}
	saved, err := c.Save(ctx, req, func(src layer.Source) error {
		// The guest holds to the limit. A layer may also delete as much as it adds.
		return draft.Add(&limitedSource{Source: src, limit: 2 * limit})
	})
	if saved.Whole {
		draft.Layers = slices.Clone(draft.Layers[below:])
		saved.Size = cmp.Or(saved.Size, draft.LayersSize()) // an outdated guest does not say
	}
	if errors.Is(err, wire.ErrTooLarge) || err == nil && limit > 0 && saved.Size > limit {
		return false, overLimit(limit)
	} else if err != nil {
		return false, err
	}

	if changed = saved.Whole || len(draft.Layers) > below; changed {
		draft.ID, draft.Size = req.ID, saved.Size
	} else if why == unasked && !draft.Amended() {
		return false, nil
	}
	if changed || why != unasked {
		draft.Time = time.Now()
	}
	if err := w.entry.Commit(draft); err != nil {
		return false, err
	}
	w.unreadable = false
	w.mergeIfDue(draft.Save)
	return changed, nil
}

// lastSave returns what the next save builds on. In place of one that is damaged, or
// that merges have fallen behind on, that is nothing: the container has all the files.
func (w *Workspace) lastSave(ctx context.Context, why occasion) (*store.Draft, error) {
	care := store.Quick
	if why == beforeStop {
		care = store.Thorough
	}
	draft, err := w.entry.Amend(ctx, care)
	if err != nil && !errors.Is(err, store.ErrSaveDamaged) && !errors.Is(err, store.ErrSaveMissing) {
		return nil, err
	}
	if draft == nil || w.unreadable || overgrown(draft.Save, w.registry.limits.Load().MaxSavedBytes) {
		draft.Discard()
		draft = w.registry.store.NewDraft()
	}
	return draft, nil
}

func overLimit(limit int64) error {
	return fmt.Errorf("%w: its files take more than %s; delete some, or raise --max-saved-size", ErrLimit, units.BytesSize(float64(limit)))
}

// limitedSource fails once a layer is larger than a positive limit.
type limitedSource struct {
	layer.Source
	limit, size int64
}

func (l *limitedSource) Next() (layer.Entry, error) {
	e, err := l.Source.Next()
	return e, l.count(e.Cost(), err)
}

func (l *limitedSource) Run(limit int64) (layer.Run, error) {
	run, err := l.Source.Run(limit)
	return run, l.count(int64(len(run.Data)), err)
}

func (l *limitedSource) count(size int64, err error) error {
	if l.size += size; err == nil && l.limit > 0 && l.size > l.limit {
		return wire.ErrTooLarge
	}
	return err
}

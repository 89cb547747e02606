package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warmpool/warmpool/internal/workspace/store"
)

// spareWait is how long a restore waits for a second container, before it gives up the first for it.
const spareWait = 3 * time.Second

// Restore ends the processes and puts a snapshot's files back. It returns a snapshot of the files that they replace.
//
// It fills another container first, and the commit of the save is the one step
// that changes the files. Before that, a failure or a crash costs at most the processes.
func (w *Workspace) Restore(ctx context.Context, snapshot string) (undo Snapshot, err error) {
	r := w.registry
	if err := r.refresh(); err != nil {
		return undo, err
	}
	var removal <-chan struct{}
	err = w.change(ctx, func(ctx context.Context) error {
		if err := cmp.Or(w.refuseMounted(), r.checkLimit(store.Snapshots)); err != nil {
			return err
		}
		_, draft, err := r.copySnapshot(ctx, snapshot)
		if err != nil {
			return err
		}
		if draft == nil { // of a workspace that never started
			draft = r.store.NewDraft()
			draft.ID = store.NewID()
		}
		defer draft.Discard()
		w.locked(func() { w.record.UsedAt = time.Now() })

		next, err := w.stopForRestore(ctx, draft, &removal)
		if err != nil {
			return err
		}
		if undo, err = w.addSnapshot(ctx, w.undoName(), false, store.Quick); err == nil {
			draft.Time = time.Now()
			err = w.entry.Commit(draft)
		}
		if err != nil {
			w.abandon(ctx, next)
			return fmt.Errorf("restore workspace %s: %w", w.name, err)
		}
		w.log.Info().Str("snapshot", snapshot).Str("undo", undo.Name).Msg("workspace restored")
		w.notify("the workdir and HOME were put back to the snapshot %s, and the snapshot %s has what they held%s", snapshot, undo.Name, notSurvived)
		if err := w.adopt(ctx, next); err != nil { // the restore stands, and the next call starts it
			w.log.Warn().Err(err).Msg("workspace not started")
		}
		return nil
	})
	awaitRemoval(ctx, removal)
	return undo, err
}

// stopForRestore leaves the workspace stopped or lost, and returns a container that has the draft's files.
func (w *Workspace) stopForRestore(ctx context.Context, draft *store.Draft, removal *<-chan struct{}) (*filled, error) {
	err := w.ping(ctx)
	if _, isLost := errors.AsType[*LostError](err); isLost {
		err = nil
	} else if err == nil && w.is(onVolumes) {
		err = w.ensureRunning(ctx)
	}
	if err != nil {
		return nil, err
	}
	from, err := w.choosePool(ctx)
	if err != nil {
		return nil, err
	}
	var next *filled
	if w.is(running) {
		next, err = w.fill(ctx, from, spareWait, draft.Open)
		if _, noSlot := errors.AsType[*NoSlotError](err); err != nil && !noSlot {
			return nil, err
		}
		if *removal, err = w.stop(ctx, endedByRestore, always); err != nil {
			w.abandon(ctx, next)
			return nil, err
		}
	}
	if next != nil {
		return next, nil
	}
	return w.fill(ctx, from, 0, draft.Open)
}

// undoName returns NAME@TIME, which no snapshot has.
func (w *Workspace) undoName() string {
	for at := time.Now().UTC(); ; at = at.Add(time.Millisecond) {
		suffix := at.Format("@20060102T150405.000")
		name := w.name[:min(len(w.name), maxName-len(suffix))] + suffix
		if _, err := w.registry.snapshot(name); err != nil {
			return name
		}
	}
}

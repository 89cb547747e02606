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

// Restore ends the processes and puts a snapshot's files back. With withUndo, it returns a
// snapshot of the files that they replace.
//
// It fills another container first, and the commit of the save is the one step
// that changes the files. Before that, a failure or a crash costs at most the processes.
func (w *Workspace) Restore(ctx context.Context, snapshot string, withUndo bool) (undo Snapshot, err error) {
	if err := cmp.Or(CheckName("snapshot", snapshot), w.registry.refresh()); err != nil {
		return undo, err
	}
	r := &restoration{Workspace: w}
	err = w.change(ctx, func(ctx context.Context) (err error) {
		defer func() { r.draft.Discard() }()
		if err = r.prepare(ctx, snapshot, withUndo); err != nil {
			return err
		}
		if withUndo {
			undo, err = r.keepAndCommit(ctx)
		} else {
			err = r.commitAndDrop(ctx)
		}
		if err != nil {
			w.abandon(ctx, r.next)
			return err
		}
		w.log.Info().Str("snapshot", snapshot).Str("undo", undo.Name).Msg("workspace restored")
		if r.next != nil {
			err = w.adopt(ctx, r.next)
		} else {
			err = w.start(ctx, ctx, "")
		}
		if err != nil { // the restore stands, and the next call starts it
			w.log.Warn().Err(err).Msg("workspace not started")
		}
		return nil
	})
	awaitRemoval(ctx, r.removal)
	return undo, err
}

// restoration is a restore in progress. Its methods need w.changing.
type restoration struct {
	*Workspace
	draft *store.Draft // the snapshot's files
	from  chosenPool
	// next has those files. It is nil while the workspace's own container has the only slot.
	next    *filled
	removal <-chan struct{}
}

// prepare leaves the workspace running, stopped or lost.
func (r *restoration) prepare(ctx context.Context, snapshot string, withUndo bool) (err error) {
	if err := r.refuseMounted(); err != nil {
		return err
	}
	care := store.Thorough // it may be committed before any container has read it
	if withUndo {
		if care, err = store.Quick, r.registry.checkLimit(store.Snapshots); err != nil {
			return noUndo(err)
		}
	}
	if _, r.draft, err = r.registry.copySnapshot(ctx, snapshot, care); err != nil {
		return err
	} else if r.draft == nil { // of a workspace that never started
		r.draft = r.registry.store.NewDraft()
		r.draft.ID = store.NewID()
	}
	r.locked(func() { r.record.UsedAt = time.Now() })

	err = r.ping(ctx)
	if _, isLost := errors.AsType[*LostError](err); isLost {
		err = nil
	} else if err == nil && r.is(onVolumes) {
		err = r.ensureRunning(ctx)
	}
	if err != nil {
		return err
	}
	if r.from, err = r.choosePool(ctx); err != nil {
		return err
	}
	var wait time.Duration
	if r.is(running) {
		wait = spareWait
	}
	r.next, err = r.fill(ctx, r.from, wait, r.draft.Open)
	if _, noSlot := errors.AsType[*NoSlotError](err); noSlot && wait > 0 {
		return nil
	}
	return err
}

func (r *restoration) keepAndCommit(ctx context.Context) (undo Snapshot, err error) {
	if r.removal, err = r.stop(ctx, endedByRestore, always); err != nil {
		return undo, noUndo(err)
	}
	if r.next == nil {
		if r.next, err = r.fill(ctx, r.from, 0, r.draft.Open); err != nil {
			return undo, err
		}
	}
	if undo, err = r.addSnapshot(ctx, r.undoName(), false, store.Quick); err != nil {
		return undo, noUndo(err)
	}
	return undo, r.commit()
}

// commitAndDrop gives up the container last: until then, its files count as the newest.
func (r *restoration) commitAndDrop(ctx context.Context) error {
	s := r.beginStop(always)
	if s == nil {
		return r.commit()
	}
	err := r.endProcesses(ctx, s, endedByRestore)
	if err == nil {
		err = r.commit()
	}
	if err == nil {
		r.removal, err = r.markStopped(s, endedByRestore)
	}
	if err != nil {
		r.cancelStop(s)
	}
	return err
}

func (r *restoration) commit() error {
	r.draft.Time = time.Now()
	if err := r.entry.Commit(r.draft); err != nil {
		return fmt.Errorf("restore workspace %s: %w", r.name, err)
	}
	return nil
}

// noUndo names the way out, if err says that the present files cannot be kept.
func noUndo(err error) error {
	if errors.Is(err, ErrLimit) || errors.Is(err, store.ErrSaveDamaged) || errors.Is(err, store.ErrSaveMissing) {
		return fmt.Errorf("the present files cannot be kept for an undo, and --no-undo would give them up: %w", err)
	}
	return err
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

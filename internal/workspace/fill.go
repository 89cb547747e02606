package workspace

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmpool/warmpool/internal/capacity"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// The methods of this file need w.changing.

// filled is a container that has a save's files. It is a leftover until it is
// adopted, so that no crash can take a part of them for the newest.
type filled struct {
	Container
	from chosenPool
	slot *capacity.Slot
	held store.Holding
}

// fill puts a save in a warm container, for which it waits no longer than a positive wait.
func (w *Workspace) fill(ctx context.Context, from chosenPool, wait time.Duration, open func() (*store.Files, error)) (*filled, error) {
	files, err := open()
	if err != nil {
		return nil, fmt.Errorf("restore workspace %s: %w", w.name, err)
	}
	defer files.Close()
	taking, cancel := context.WithCancel(ctx)
	defer cancel()
	if wait > 0 {
		defer time.AfterFunc(wait, cancel).Stop()
	}
	next := &filled{from: from}
	if next.Container, next.slot, err = from.Take(taking); err != nil {
		if taking.Err() != nil && ctx.Err() == nil {
			err = &NoSlotError{err}
		}
		return nil, err
	}

	next.held.Container = next.ID()
	var steps errgroup.Group
	steps.Go(func() (err error) {
		if next.held.Claim, err = next.Claim(ctx); err != nil {
			return err
		}
		if err := w.update(func(r *store.Record) { addLeftover(r, next.held) }); err != nil {
			return err
		}
		return w.retain(ctx, next.held.Claim)
	})
	if files.Exists() {
		steps.Go(func() error { return next.Restore(ctx, files.ID, files.Whole(ctx)) })
	}
	if err := steps.Wait(); err != nil {
		w.abandon(ctx, next)
		return nil, fmt.Errorf("restore workspace %s: %w", w.name, err)
	}
	return next, nil
}

// adopt makes it the container of a workspace that has none. What a lost workspace
// still has on the engine takes its place as a leftover.
func (w *Workspace) adopt(ctx context.Context, next *filled) error {
	now, givenUp := time.Now(), w.Record().Holding
	err := w.prepareGuest(ctx, next, now)
	if err == nil {
		err = w.update(func(r *store.Record) {
			if dropLeftover(r, next.held); givenUp.Container != "" {
				addLeftover(r, givenUp)
			}
			archiveProcesses(r, endedByLoss)
			r.Holding = next.held
			next.from.recordStart(r, now)
		})
	}
	if err != nil {
		w.abandon(ctx, next)
		return fmt.Errorf("restore workspace %s: %w", w.name, err)
	}
	if w.slot = next.slot; givenUp.Container != "" {
		w.discard(givenUp, nil, nil)
	}
	w.started(next.Container, next.from)
	return nil
}

// abandon removes it, unless it is nil.
func (w *Workspace) abandon(ctx context.Context, next *filled) {
	if next != nil {
		awaitRemoval(ctx, w.discard(next.held, next.Container, next.slot))
	}
}

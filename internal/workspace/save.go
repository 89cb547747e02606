package workspace

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/docker/go-units"

	"github.com/warmpool/warmpool/internal/workspace/store"
)

// The unexported methods of this file need w.changing.

// saveTimeout bounds a save that no caller's context does.
const saveTimeout = 30 * time.Minute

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
		return w.checkpoint(ctx, s, true)
	}
	return nil
}

// checkpoint saves the record, and the files if they have changed or force is
// set: a change within the kernel's clock tick can slip past the fingerprint.
// One that is cancelled changes nothing, so what was due stays due.
func (w *Workspace) checkpoint(ctx context.Context, c Container, force bool) error {
	begun := time.Now()
	var calls uint64
	w.locked(func() { calls = w.schedule.calls })

	fingerprint, err := c.Fingerprint(ctx)
	changed := force || fingerprint != w.fingerprint
	if err == nil && changed {
		err = w.entry.Save(func(to io.Writer) error {
			return c.Save(ctx, &limitedWriter{w: to, limit: w.registry.config.MaxSavedBytes})
		})
	}
	if err == nil {
		err = w.update(func(r *store.Record) { r.Saved = r.Saved || changed })
	}
	if err == nil {
		w.fingerprint = fingerprint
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

type limitedWriter struct {
	w              io.Writer
	limit, written int64
}

func (l *limitedWriter) Write(p []byte) (int, error) {
	if l.written += int64(len(p)); l.limit > 0 && l.written > l.limit {
		return 0, fmt.Errorf("%w: its files take more than %s; delete some", ErrLimit, units.BytesSize(float64(l.limit)))
	}
	return l.w.Write(p)
}

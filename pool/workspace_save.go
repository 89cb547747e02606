package pool

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// saveTimeout bounds a save that no caller's context does.
const saveTimeout = 30 * time.Minute

// Checkpoint saves a running workspace now, and leaves it running.
func (w *Workspace) Checkpoint(ctx context.Context) error { return w.change(ctx, w.saveNow) }

func (w *Workspace) saveNow(ctx context.Context) error {
	if err := w.reconnect(ctx); err != nil {
		return err
	}
	if _, s := w.state(); s != nil {
		return w.checkpoint(ctx, s, true)
	}
	return nil
}

// checkpoint saves the record, and the files if they have changed or force is
// set: a change within the kernel's clock tick can slip past the fingerprint.
func (w *Workspace) checkpoint(ctx context.Context, s *session, force bool) error {
	w.mu.Lock()
	w.checkedAt = time.Now()
	w.mu.Unlock()
	fingerprint, err := (*sandbox.Container)(s.Container).Fingerprint(ctx)
	if err != nil {
		return fmt.Errorf("save workspace %s: %w", w.name, err)
	}
	if !force && fingerprint == w.fingerprint {
		return w.persist(func(*store.Record) {})
	}
	if err := w.save(ctx, s.Container); err != nil {
		return err
	}
	w.fingerprint = fingerprint
	return nil
}

func (w *Workspace) save(ctx context.Context, c *container.Container) error {
	begun := time.Now()
	err := w.entry.Save(func(to io.Writer) error {
		return (*sandbox.Container)(c).Save(ctx, &limitedWriter{to, w.manager.config.MaxSavedBytes, 0})
	})
	if err == nil {
		err = w.persist(func(r *store.Record) { r.Saved = true })
	}
	if err != nil {
		err = fmt.Errorf("save workspace %s: %w", w.name, err)
	}
	if ctx.Err() != nil {
		return err
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.saveErr = err; err != nil {
		w.notice = err.Error() + "; its container holds the only copy of the newest files"
		w.log.Error().Err(err).Msg("workspace not saved")
	} else {
		w.log.Debug().Dur("took", time.Since(begun)).Msg("workspace saved")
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

// Snapshot saves the workspace, and keeps those files under a name of their own
// for [WorkspaceOptions.From]. It leaves out the variables and the shell state,
// which may hold secrets. It refuses a name that is taken, and a mounted workdir.
func (w *Workspace) Snapshot(ctx context.Context, name string) (Snapshot, error) {
	return w.snapshot(ctx, name, false)
}

// SnapshotWithEnv is like Snapshot, but every workspace that is made from it also
// gets this one's variables and shell state.
func (w *Workspace) SnapshotWithEnv(ctx context.Context, name string) (Snapshot, error) {
	return w.snapshot(ctx, name, true)
}

func (w *Workspace) snapshot(ctx context.Context, name string, withEnv bool) (snapshot Snapshot, err error) {
	err = w.copyAs(ctx, "snapshot", name, func(r store.Record) error {
		if !withEnv {
			r.Env, r.Shell = nil, store.Shell{}
		}
		snapshot, err = w.manager.addSnapshot(r, w.entry)
		return err
	})
	return snapshot, err
}

// Fork returns a new workspace, running, with a copy of this one's files, settings,
// variables and shell state. It refuses a name that is taken, and a mounted
// workdir. If the copy was made but cannot start, it stays, stopped.
func (w *Workspace) Fork(ctx context.Context, name string) (*Workspace, error) {
	var fork *Workspace
	err := w.copyAs(ctx, "workspace", name, func(r store.Record) (err error) {
		var created bool
		if fork, created, err = w.manager.add(r, w.entry); err == nil && !created {
			err = fmt.Errorf("workspace %s: %w", name, ErrExists)
		}
		return err
	})
	if err == nil {
		err = fork.KeepAlive(ctx)
	}
	if err != nil {
		return nil, err
	}
	return fork, nil
}

func (w *Workspace) copyAs(ctx context.Context, what, name string, add func(store.Record) error) error {
	if err := checkName(what, name); err != nil {
		return err
	}
	return w.change(ctx, func(ctx context.Context) error {
		r, _ := w.state()
		if p := w.manager.named[cmp.Or(r.Pool, DefaultPool)]; p != nil && workdirIsMounted(p) {
			return fmt.Errorf("%w: workspace %s works in a mounted folder, which no save includes: copy that folder instead", ErrInvalid, w.name)
		}
		if err := w.saveNow(ctx); err != nil {
			return err
		}
		r, _ = w.state()
		r.Name = name
		return add(r)
	})
}

func workdirIsMounted(p *Pool) bool {
	spec := p.Info().Spec
	return slices.ContainsFunc(spec.Mounts, func(m container.Mount) bool { return strings.HasPrefix(spec.Workdir+"/", m.Target+"/") })
}

package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/warmpool/warmpool/container"
)

// Exec runs a command. See [container.Container.Exec].
func (l *Lease) Exec(ctx context.Context, cmd container.Cmd) (container.Result, error) {
	if err := l.enter(); err != nil {
		return container.Result{}, fmt.Errorf("%w: %w", container.ErrNotRun, err)
	}
	cmd.Timeout = cmp.Or(cmd.Timeout, l.pool.config.CommandTimeout)
	cmd.Last = cmd.Last && l.pool.config.Reuse != ReuseNever
	res, err := l.container.Exec(ctx, cmd)
	if ended := l.leave(err); ended != nil {
		kind := container.ErrUnknownOutcome
		if errors.Is(err, container.ErrNotRun) {
			kind = container.ErrNotRun
		}
		err = fmt.Errorf("%w: %w", kind, ended)
	}
	l.pool.config.Logger.Debug().Str("container", l.ID()).Str("status", string(res.Status)).
		Int("exit_code", res.ExitCode).Dur("took", res.Duration).Err(err).Msg("command ended")
	return res, err
}

// fileCall runs a file operation as a call of the lease.
func (l *Lease) fileCall(op, name string, call func() error) error {
	ended := l.enter()
	if ended == nil {
		err := call()
		if ended = l.leave(err); ended == nil {
			return err
		}
	}
	return &fs.PathError{Op: op, Path: name, Err: ended}
}

// ReadFile returns a file of up to [container.MaxReadFile] bytes. See
// [container.Container.ReadFile] for what all file operations have in common.
func (l *Lease) ReadFile(ctx context.Context, name string) (data []byte, err error) {
	err = l.fileCall("read", name, func() error {
		data, err = l.container.ReadFile(ctx, name)
		return err
	})
	return data, err
}

// ReadTo copies a file of any size to w.
func (l *Lease) ReadTo(ctx context.Context, name string, w io.Writer) error {
	return l.fileCall("read", name, func() error { return l.container.ReadTo(ctx, name, w) })
}

// WriteFile creates or replaces a file, and creates its parents.
// See [container.Container.WriteFile].
func (l *Lease) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error {
	return l.fileCall("write", name, func() error { return l.container.WriteFile(ctx, name, data, perm) })
}

// WriteFrom is like WriteFile with the contents of r, of any size.
func (l *Lease) WriteFrom(ctx context.Context, name string, r io.Reader, perm fs.FileMode) error {
	return l.fileCall("write", name, func() error { return l.container.WriteFrom(ctx, name, r, perm) })
}

// Stat describes a file.
func (l *Lease) Stat(ctx context.Context, name string) (info fs.FileInfo, err error) {
	err = l.fileCall("stat", name, func() error {
		info, err = l.container.Stat(ctx, name)
		return err
	})
	return info, err
}

// ReadDir lists a folder, sorted by name. See [container.Container.ReadDir].
func (l *Lease) ReadDir(ctx context.Context, name string) (entries []fs.DirEntry, err error) {
	err = l.fileCall("list", name, func() error {
		entries, err = l.container.ReadDir(ctx, name)
		return err
	})
	return entries, err
}

// MkdirAll creates a folder and its parents.
func (l *Lease) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	return l.fileCall("mkdir", name, func() error { return l.container.MkdirAll(ctx, name, perm) })
}

// Remove removes a file, a link or an empty folder.
func (l *Lease) Remove(ctx context.Context, name string) error {
	return l.fileCall("remove", name, func() error { return l.container.Remove(ctx, name) })
}

// RemoveAll removes name and all below it. A missing name is no error.
func (l *Lease) RemoveAll(ctx context.Context, name string) error {
	return l.fileCall("removeall", name, func() error { return l.container.RemoveAll(ctx, name) })
}

// CopyIn copies the contents of the host's folder hostDir into dir.
// See [container.Container.CopyIn].
func (l *Lease) CopyIn(ctx context.Context, dir, hostDir string) error {
	return l.fileCall("unpack", dir, func() error { return l.container.CopyIn(ctx, dir, hostDir) })
}

// CopyOut copies the contents of dir into the host's folder hostDir.
// See [container.Container.CopyOut].
func (l *Lease) CopyOut(ctx context.Context, dir, hostDir string) error {
	return l.fileCall("pack", dir, func() error { return l.container.CopyOut(ctx, dir, hostDir) })
}

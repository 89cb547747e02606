package pool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/security"
)

// holder has a container to make calls on: a Lease or a Workspace.
type holder interface {
	// use runs call, or returns why it cannot.
	use(ctx context.Context, call func(context.Context, *container.Container) error) error
	// complete fills in the holder's defaults.
	complete(cmd container.Cmd) container.Cmd
	logger() *zerolog.Logger
}

// calls gives a holder the methods of a container.
type calls struct{ holder holder }

// ask is use, for a call that returns something.
func ask[T any](ctx context.Context, c calls, call func(context.Context, *container.Container) (T, error)) (value T, err error) {
	err = c.holder.use(ctx, func(ctx context.Context, on *container.Container) (err error) {
		value, err = call(ctx, on)
		return err
	})
	return value, err
}

// reclassify replaces the cause of a call's error by the holder's own account of
// it, and keeps what the error says about a command.
func reclassify(err, cause error) error {
	for _, kind := range []error{container.ErrNotRun, container.ErrUnknownOutcome} {
		if errors.Is(err, kind) {
			return fmt.Errorf("%w: %w", kind, cause)
		}
	}
	return cause
}

// command is ask, with an error that says so if the command never reached a container.
func command[T any](ctx context.Context, c calls, call func(context.Context, *container.Container) (T, error)) (T, error) {
	reached := false
	value, err := ask(ctx, c, func(ctx context.Context, on *container.Container) (T, error) {
		reached = true
		return call(ctx, on)
	})
	if err != nil && !reached {
		err = fmt.Errorf("%w: %w", container.ErrNotRun, err)
	}
	return value, err
}

// Exec runs a command. See [container.Container.Exec].
func (c calls) Exec(ctx context.Context, cmd container.Cmd) (container.Result, error) {
	res, err := command(ctx, c, func(ctx context.Context, on *container.Container) (container.Result, error) {
		return on.Exec(ctx, c.holder.complete(cmd))
	})
	c.holder.logger().Info().Str("container", res.ContainerID).Str("status", string(res.Status)).
		Int("exit_code", res.ExitCode).Dur("took", res.Duration).Err(err).Msg("command ended")
	return res, err
}

// Start runs a command in the background. See [container.Container.Start].
func (c calls) Start(ctx context.Context, cmd container.Cmd) (container.Process, error) {
	p, err := command(ctx, c, func(ctx context.Context, on *container.Container) (container.Process, error) {
		completed := c.holder.complete(cmd)
		completed.Timeout = cmd.Timeout // the default is for commands that are waited for
		return on.Start(ctx, completed)
	})
	c.holder.logger().Info().Int("process", p.ID).Err(err).Msg("background command started")
	return p, err
}

// Processes lists the background processes, ended ones too.
func (c calls) Processes(ctx context.Context) ([]container.Process, error) {
	return ask(ctx, c, func(ctx context.Context, on *container.Container) ([]container.Process, error) {
		return on.Processes(ctx)
	})
}

// Output returns a background process's output. See [container.Container.Output].
func (c calls) Output(ctx context.Context, id int, offset int64, wait bool) (container.Output, error) {
	return ask(ctx, c, func(ctx context.Context, on *container.Container) (container.Output, error) {
		return on.Output(ctx, id, offset, wait)
	})
}

// WriteStdin writes to a background process's stdin, and closes it if end is set.
func (c calls) WriteStdin(ctx context.Context, id int, data []byte, end bool) error {
	return c.holder.use(ctx, func(ctx context.Context, on *container.Container) error { return on.WriteStdin(ctx, id, data, end) })
}

// Signal sends a signal, such as "TERM", to a background process and all that it started.
func (c calls) Signal(ctx context.Context, id int, signal string) error {
	return c.holder.use(ctx, func(ctx context.Context, on *container.Container) error { return on.Signal(ctx, id, signal) })
}

// Wait returns a background process once it has ended.
func (c calls) Wait(ctx context.Context, id int) (container.Process, error) {
	return ask(ctx, c, func(ctx context.Context, on *container.Container) (container.Process, error) { return on.Wait(ctx, id) })
}

// Forward makes one connection to a port of the container's loopback.
// See [container.Container.Forward].
func (c calls) Forward(ctx context.Context, port int, in io.Reader, out io.Writer) error {
	return c.holder.use(ctx, func(ctx context.Context, on *container.Container) error { return on.Forward(ctx, port, in, out) })
}

// Boundary returns what was measured inside the container when it started.
func (c calls) Boundary(ctx context.Context) (security.Boundary, error) {
	return ask(ctx, c, func(_ context.Context, on *container.Container) (security.Boundary, error) { return on.Boundary(), nil })
}

// pathError makes sure that the error of a file operation is a *fs.PathError.
func pathError(op, name string, err error) error {
	if _, ok := err.(*fs.PathError); ok || err == nil { //nolint:errorlint // only the outermost counts
		return err
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

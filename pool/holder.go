package pool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/container"
)

// holder has a container to make calls on: a Lease or a Workspace.
type holder interface {
	// use runs call, or returns why it cannot. It may replace the call's error by
	// its own account of what happened.
	use(ctx context.Context, call func(context.Context, *container.Container) error) error
	// complete fills in the holder's defaults.
	complete(cmd container.Cmd) container.Cmd
	logger(ctx context.Context) *zerolog.Logger
	tracer() Tracer // or nil
}

// ask is use, for a call that returns something.
func ask[T any](ctx context.Context, c calls, call func(context.Context, *container.Container) (T, error)) (value T, err error) {
	err = c.holder.use(ctx, func(ctx context.Context, on *container.Container) (err error) {
		value, err = call(ctx, on)
		return err
	})
	return value, err
}

// command is ask for a call that starts a command. An error of the holder's own
// then also says whether that command may have run.
func command[T any](ctx context.Context, c calls, call func(context.Context, *container.Container) (T, error)) (T, error) {
	callErr, kind := error(nil), container.ErrNotRun
	value, err := ask(ctx, c, func(ctx context.Context, on *container.Container) (value T, _ error) {
		if value, callErr = call(ctx, on); !errors.Is(callErr, container.ErrNotRun) {
			kind = container.ErrUnknownOutcome
		}
		return value, callErr
	})
	if err != nil && !errors.Is(err, callErr) {
		err = fmt.Errorf("%w: %w", kind, err)
	}
	return value, err
}

func (c calls) fileCall(ctx context.Context, op, name string, call func(context.Context, *container.Container) error) error {
	return pathError(op, name, c.holder.use(ctx, call))
}

// pathError makes sure that the error of a file operation is a *fs.PathError.
func pathError(op, name string, err error) error {
	if _, ok := err.(*fs.PathError); ok || err == nil { //nolint:errorlint // only the outermost counts
		return err
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

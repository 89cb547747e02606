package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

// target is a workspace, or a lease with a shell state.
type target interface {
	pool.Sandbox
	ExecShell(ctx context.Context, cmd container.Cmd) (container.Result, error)
	Shell() *container.ShellState
	Notice() string
}

// sandbox is an [api.Sandbox]. It looks for its target anew in each call.
type sandbox struct {
	find func() (target, error)
}

// on makes a call on the target, if that exists.
func (s sandbox) on(call func(target) error) error {
	t, err := s.find()
	if err != nil {
		return err
	}
	return call(t)
}

// maxPath is Linux's PATH_MAX.
const maxPath = 4096

// onPath is on, for a call about a path, which it gets as the container spells it.
func (s sandbox) onPath(escaped string, call func(t target, path string) error) error {
	path := api.UnescapeName(escaped)
	switch {
	case path == "":
		return invalid(errors.New(`the path is empty; "." is the workdir`))
	case len(path) >= maxPath:
		return invalid(fmt.Errorf("path %.80q: longer than %d bytes", path, maxPath-1))
	case strings.ContainsRune(path, 0):
		return invalid(fmt.Errorf("path %.80q: holds a NUL character", path))
	}
	return escapePath(s.on(func(t target) error { return call(t, path) }))
}

// implementation carries out the requests of one route.
type implementation struct {
	route *api.Route
	run   func(sandbox, context.Context, api.Request) error
}

// op and action have the compiler hold a method to the types of its operation.
func op[In, Out any](op api.Op[In, Out], method func(sandbox, context.Context, In) (Out, error)) implementation {
	return implementation{op.Route, func(s sandbox, ctx context.Context, r api.Request) (err error) {
		*r.Out.(*Out), err = method(s, ctx, *r.In.(*In))
		return err
	}}
}

func action[In any](action api.Action[In], method func(sandbox, context.Context, In) error) implementation {
	return implementation{action.Route, func(s sandbox, ctx context.Context, r api.Request) error {
		return method(s, ctx, *r.In.(*In))
	}}
}

func (s sandbox) Do(ctx context.Context, r api.Request) error {
	for _, each := range implementations {
		if each.route == r.Route {
			return each.run(s, ctx, r)
		}
	}
	return fmt.Errorf("operation %s: %w", r.ID, errors.ErrUnsupported)
}

func (s sandbox) Exec(ctx context.Context, e api.Exec, streams api.Streams) (api.ExecResult, error) {
	if err := e.Validate(); err != nil {
		return api.ExecResult{}, invalid(err)
	}
	cmd := e.ToCmd(streams)
	cmd.MergeStderr, cmd.DetachAfter = e.MergeStderr, time.Duration(e.DetachAfter)
	if e.Terminal != nil {
		if streams.Stdout == nil {
			return api.ExecResult{}, invalid(errors.New("terminal: the command's output must be streamed"))
		}
		cmd.Terminal = &container.Terminal{Size: *e.Terminal, Resize: streams.Resize}
	}
	t, err := s.find()
	if err != nil {
		return api.ExecResult{}, notRun(err)
	}
	if cmd.User, err = allowUser(ctx, t, e.User); err != nil {
		return api.ExecResult{}, notRun(err)
	}
	exec := t.Exec
	if e.KeepShell {
		exec = t.ExecShell
	}
	out := newOutput(streams.Spool, &cmd)
	result, err := out.describe(exec(ctx, cmd))
	if err != nil {
		return api.ExecResult{}, err
	}
	result.Notice = t.Notice()
	return result, nil
}

func (s sandbox) Forward(ctx context.Context, port int, in io.Reader, out io.Writer) error {
	if port < 1 || port > math.MaxUint16 {
		return invalid(fmt.Errorf("port %d: want 1 to %d", port, math.MaxUint16))
	}
	return s.on(func(t target) error { return t.Forward(ctx, port, in, out) })
}

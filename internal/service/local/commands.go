package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"syscall"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

func (s containers) Exec(ctx context.Context, name string, e api.Exec, streams api.Streams) (api.ExecResult, error) {
	if err := e.Validate(); err != nil {
		return api.ExecResult{}, invalid(err)
	}
	cmd := command(e.Command, streams)
	cmd.MergeStderr = e.MergeStderr
	if e.Terminal != nil {
		if streams.Stdout == nil {
			return api.ExecResult{}, invalid(errors.New("terminal: the command's output must be streamed"))
		}
		cmd.Terminal = &container.Terminal{Size: *e.Terminal, Resize: streams.Resize}
	}
	w, err := s.find(name)
	if err != nil {
		return api.ExecResult{}, notRun(err)
	}
	if cmd.User, err = allowUser(ctx, w, e.User); err != nil {
		return api.ExecResult{}, notRun(err)
	}
	exec := w.Exec
	if e.KeepShell {
		exec = w.ExecShell
	}
	out := newOutput(streams.Spool, &cmd)
	result, err := out.describe(exec(ctx, cmd))
	if err != nil {
		return api.ExecResult{}, err
	}
	result.Notice = w.Notice()
	return result, nil
}

func (s containers) Start(ctx context.Context, name string, e api.Exec) (api.Process, error) {
	if err := e.Validate(); err != nil {
		return api.Process{}, invalid(err)
	}
	if len(e.Stdin) > 0 || e.Terminal != nil || e.User != "" {
		return api.Process{}, invalid(errors.New("a background command takes no terminal or user, and no stdin until it has started"))
	}
	w, err := s.find(name)
	if err != nil {
		return api.Process{}, notRun(err)
	}
	cmd := command(e.Command, api.Streams{})
	if e.KeepShell {
		cmd.State = w.Shell()
	}
	p, err := w.Start(ctx, cmd)
	if err != nil {
		return api.Process{}, classify(err)
	}
	started := describeProcess(p)
	started.Notice = w.Notice()
	return started, nil
}

func (s containers) Processes(ctx context.Context, name string) ([]api.Process, error) {
	list, err := ask(s.find, name, func(w place) ([]container.Process, error) {
		if ws, ok := w.(*pool.Workspace); ok && ws.Info().State == pool.StateStopped {
			return nil, nil // it has none, and a poll must not start it
		}
		return w.Processes(ctx)
	})
	return describeAll(list, describeProcess), err
}

func (s containers) Output(ctx context.Context, name string, id int, offset int64, wait bool) (api.Output, error) {
	if offset < 0 {
		return api.Output{}, invalid(fmt.Errorf("offset %d: want 0 or more", offset))
	}
	out, err := ask(s.find, name, func(w place) (container.Output, error) { return w.Output(ctx, id, offset, wait) })
	return api.Output{Offset: out.Offset, Data: out.Data, Done: out.Done}, err
}

func (s containers) WriteStdin(ctx context.Context, name string, id int, data []byte, end bool) error {
	return s.on(name, func(w place) error { return w.WriteStdin(ctx, id, data, end) })
}

func (s containers) Signal(ctx context.Context, name string, id int, signal string) error {
	err := s.on(name, func(w place) error { return w.Signal(ctx, id, signal) })
	if errors.Is(err, syscall.EINVAL) { // only the guest knows its kernel's signals
		return invalid(err)
	}
	return err
}

func (s containers) Wait(ctx context.Context, name string, id int) (api.Process, error) {
	p, err := ask(s.find, name, func(w place) (container.Process, error) { return w.Wait(ctx, id) })
	if err != nil {
		return api.Process{}, err
	}
	return describeProcess(p), nil
}

func (s containers) Forward(ctx context.Context, name string, port int, in io.Reader, out io.Writer) error {
	if port < 1 || port > math.MaxUint16 {
		return invalid(fmt.Errorf("port %d: want 1 to %d", port, math.MaxUint16))
	}
	return s.on(name, func(w place) error { return w.Forward(ctx, port, in, out) })
}

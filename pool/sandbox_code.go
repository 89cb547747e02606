package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/warmpool/warmpool/container"
)

// RunCode runs Python in an interpreter that keeps its variables. See
// [container.Container.RunCode]. A [Tracer] sees it as the command python3 -c CODE.
func (c calls) RunCode(ctx context.Context, cell container.Cell) (container.CellResult, error) {
	return c.runCode(ctx, cell, func(*container.CellResult) {})
}

// runCode calls ended before the call is over, if the cell has a status.
func (c calls) runCode(ctx context.Context, cell container.Cell, ended func(*container.CellResult)) (res container.CellResult, err error) {
	cmd := container.Cmd{Args: []string{"python3", "-c", cell.Code}, Env: cell.Env, Timeout: cell.Timeout}
	if tracer := c.holder.tracer(); tracer != nil {
		ctx = tracer.TraceExecStart(ctx, TraceExecStartData{Cmd: cmd})
		defer func() { tracer.TraceExecEnd(ctx, TraceExecEndData{Result: res.Result, Err: err}) }()
	}
	res, err = command(ctx, c, func(ctx context.Context, on *container.Container) (container.CellResult, error) {
		completed := c.holder.complete(cmd)
		cell.Env, cell.Timeout = completed.Env, completed.Timeout
		res, err := on.RunCode(ctx, cell)
		if res.Status != "" {
			ended(&res)
		}
		return res, err
	})
	c.holder.logger(ctx).Info().Str("container", res.ContainerID).Str("status", string(res.Status)).
		Dur("took", res.Duration).Err(err).Msg("cell ended")
	return res, err
}

// Interpreters lists those that run, by name.
func (c calls) Interpreters(ctx context.Context) ([]container.Interpreter, error) {
	return ask(ctx, c, func(ctx context.Context, on *container.Container) ([]container.Interpreter, error) {
		return on.Interpreters(ctx)
	})
}

// InterruptCell interrupts the cell that an interpreter is running. See [container.Container.InterruptCell].
func (c calls) InterruptCell(ctx context.Context, interpreter string) error {
	return c.holder.use(ctx, func(ctx context.Context, on *container.Container) error { return on.InterruptCell(ctx, interpreter) })
}

// RemoveInterpreter kills an interpreter. See [container.Container.RemoveInterpreter].
func (c calls) RemoveInterpreter(ctx context.Context, name string) error {
	return c.holder.use(ctx, func(ctx context.Context, on *container.Container) error { return on.RemoveInterpreter(ctx, name) })
}

// RestartInterpreter removes an interpreter if there is one, and starts it with no
// variables. An empty name is the default one. If ctx ends, it may be only removed.
func (c calls) RestartInterpreter(ctx context.Context, name string) error {
	return restartInterpreter(ctx, c, name)
}

func restartInterpreter(ctx context.Context, s Sandbox, name string) error {
	if err := s.RemoveInterpreter(ctx, name); err != nil && !errors.Is(err, container.ErrNoInterpreter) {
		return err
	}
	res, err := s.RunCode(ctx, container.Cell{Interpreter: name})
	if err == nil && res.Status != container.StatusOK {
		err = fmt.Errorf("%w: the interpreter did not start (%s): %.500s", container.ErrNotRun, res.Status, res.Stderr)
	}
	return err
}

// RunCode runs Python in an interpreter that keeps its variables. See
// [container.Container.RunCode]. An interpreter ends with the container, and an idle one
// does not keep that from being stopped. The next cell then has [container.StateLostBefore].
func (w *Workspace) RunCode(ctx context.Context, cell container.Cell) (container.CellResult, error) {
	return w.runCode(ctx, cell, func(res *container.CellResult) {
		hasState := res.StateLost != container.StateLostDuring && res.ExitCode == 0 || ctx.Err() != nil // then no one may be told
		hadState := w.life.NoteInterpreter(cmp.Or(cell.Interpreter, container.DefaultInterpreter), hasState)
		if hadState && res.Started {
			res.StateLost = cmp.Or(res.StateLost, container.StateLostBefore)
		}
	})
}

// Interpreters lists those that run, by name. It starts no container.
func (w *Workspace) Interpreters(ctx context.Context) ([]container.Interpreter, error) {
	if has, err := w.life.HasContainer(ctx); !has {
		return nil, err
	}
	return w.calls.Interpreters(ctx)
}

// InterruptCell interrupts the cell that an interpreter is running. See
// [container.Container.InterruptCell]. It starts no container.
func (w *Workspace) InterruptCell(ctx context.Context, interpreter string) error {
	if has, err := w.life.HasContainer(ctx); !has {
		return err
	}
	return w.calls.InterruptCell(ctx, interpreter)
}

// RemoveInterpreter kills an interpreter, or forgets one that went with an earlier container.
// See [container.Container.RemoveInterpreter]. It starts no container.
func (w *Workspace) RemoveInterpreter(ctx context.Context, name string) error {
	name = cmp.Or(name, container.DefaultInterpreter)
	has, err := w.life.HasContainer(ctx)
	if has {
		err = w.calls.RemoveInterpreter(ctx, name)
	} else if err == nil {
		err = fmt.Errorf("%w: %.80s", container.ErrNoInterpreter, name)
	}
	if (err == nil || errors.Is(err, container.ErrNoInterpreter)) && w.life.NoteInterpreter(name, false) {
		return nil
	}
	return err
}

// RestartInterpreter removes an interpreter if there is one, and starts it with no
// variables. An empty name is the default one. If ctx ends, it may be only removed.
func (w *Workspace) RestartInterpreter(ctx context.Context, name string) error {
	return restartInterpreter(ctx, w, name)
}

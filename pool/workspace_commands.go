package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/workspace"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// This file has the calls in which a workspace remembers more than its container
// does: its variables, its shell, and the processes of earlier containers.

func (w *Workspace) use(ctx context.Context, call func(context.Context, *container.Container) error) error {
	return w.manager.count(func() error { return watcher{w}.use(ctx, call) })
}

// watcher makes the calls that [Manager.Shutdown] does not wait for.
type watcher struct{ *Workspace }

func (w watcher) use(ctx context.Context, call func(context.Context, *container.Container) error) error {
	return w.life.Use(ctx, func(ctx context.Context, c workspace.Container) error {
		return call(ctx, c.(workspaceContainer).public())
	})
}

func (w *Workspace) logger(ctx context.Context) *zerolog.Logger {
	if carried := loggerOf(ctx, nil); carried != nil {
		return new(carried.With().Str("workspace", w.Name()).Logger())
	}
	return w.life.Logger()
}

func (w *Workspace) tracer() Tracer { return w.poolConfig().Tracer }

func (w *Workspace) poolConfig() *Config {
	return &w.manager.namedOrDefault(w.life.Record().Pool).current().Config
}

// complete sets the workspace's environment under the command's own, and under
// what its shell has exported or unset.
func (w *Workspace) complete(cmd container.Cmd) container.Cmd {
	record := w.life.Record()
	if env := maps.Clone(record.Env); len(env) > 0 {
		if cmd.State != nil {
			maps.DeleteFunc(env, func(name, _ string) bool {
				_, exported := cmd.State.Env[name]
				return exported || slices.Contains(cmd.State.Unset, name)
			})
		}
		maps.Copy(env, cmd.Env)
		cmd.Env = env
	}
	cmd.Last = false
	if cmd.Terminal == nil && cmd.DetachAfter <= 0 {
		cmd.Timeout = cmp.Or(cmd.Timeout, w.poolConfig().CommandTimeout)
	}
	return cmd
}

// Exec runs a command. See [container.Container.Exec]. It refuses [container.Cmd.CPUTime],
// since any caller may start another command meanwhile.
func (w *Workspace) Exec(ctx context.Context, cmd container.Cmd) (container.Result, error) {
	if cmd.CPUTime > 0 {
		return container.Result{}, fmt.Errorf("%w: %w: commands may overlap in a workspace, so cpu_time needs a job or a lease",
			container.ErrNotRun, container.ErrUnenforceable)
	}
	return w.exec(ctx, cmd, w.life.Started)
}

// Spawn starts a command to talk to. See [container.Container.Spawn]. It is a call in
// progress, so the workspace is not idle while it runs, and it ends if the workspace stops.
func (w *Workspace) Spawn(ctx context.Context, cmd container.Cmd) (*container.Child, error) {
	return container.Spawn(ctx, w.Exec, cmd)
}

// ExecShell is Exec with the workspace's own [container.Cmd.State]: a shell
// starts with the directory and exports that the previous one ended with. They
// are saved with the files. Of commands that overlap, the last to end wins.
// After [container.ErrDirGone], the next one starts in the workdir.
func (w *Workspace) ExecShell(ctx context.Context, cmd container.Cmd) (container.Result, error) {
	cmd.State = w.Shell()
	res, err := w.Exec(ctx, cmd)
	if res.State != nil {
		w.life.SetShell(func(shell *store.Shell) { *shell = store.Shell(*res.State) })
	}
	return res, err
}

// Shell returns the state that ExecShell starts from, for [Workspace.Start] say.
// Its map and slice must not be changed.
func (w *Workspace) Shell() *container.ShellState {
	return new(container.ShellState(w.life.Record().Shell))
}

// Start runs a command in the background. See [container.Container.Start]. Its id
// is one that the workspace has never used. If it finds the directory of
// [Workspace.Shell] gone, that moves to the workdir.
func (w *Workspace) Start(ctx context.Context, cmd container.Cmd) (container.Process, error) {
	p, err := w.start(ctx, cmd, w.life.Started)
	if errors.Is(err, container.ErrDirGone) && cmd.State != nil {
		w.life.SetShell(func(shell *store.Shell) {
			if shell.Dir == cmd.State.Dir {
				shell.Dir = ""
			}
		})
	}
	return p, err
}

// Processes lists the background processes, and the last 32 of earlier containers
// with how each ended. Like the other calls about a process, it starts no container.
func (w *Workspace) Processes(ctx context.Context) ([]container.Process, error) {
	return w.life.Processes(ctx)
}

// Output returns a background process's output. See [container.Container.Output].
func (w *Workspace) Output(ctx context.Context, id int, offset int64, wait bool) (container.Output, error) {
	switch ended, err := w.life.Ended(ctx, id); {
	case err != nil:
		return container.Output{}, err
	case ended != nil:
		return w.life.EndedOutput(ended, offset)
	}
	return calls{watcher{w}}.Output(ctx, id, offset, wait)
}

// WriteStdin writes to a background process's stdin, and closes it if end is set.
func (w *Workspace) WriteStdin(ctx context.Context, id int, data []byte, end bool) error {
	switch ended, err := w.life.Ended(ctx, id); {
	case err != nil:
		return err
	case ended != nil:
		return fmt.Errorf("%w: %d has ended, with an earlier container", container.ErrNoProcess, id)
	}
	return w.calls.WriteStdin(ctx, id, data, end)
}

// Signal sends a signal, such as "TERM", to a background process and all that it
// started. It is no error if they have all ended.
func (w *Workspace) Signal(ctx context.Context, id int, signal string) error {
	if ended, err := w.life.Ended(ctx, id); ended != nil || err != nil {
		return err
	}
	return w.calls.Signal(ctx, id, signal)
}

// Wait returns a background process once it has ended.
func (w *Workspace) Wait(ctx context.Context, id int) (container.Process, error) {
	switch ended, err := w.life.Ended(ctx, id); {
	case err != nil:
		return container.Process{}, err
	case ended != nil:
		return *ended, nil
	}
	return calls{watcher{w}}.Wait(ctx, id)
}

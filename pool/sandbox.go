package pool

import (
	"context"
	"io"
	"io/fs"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/security"
)

// Sandbox is what a [Lease] and a [Workspace] have in common: the commands, the
// processes, the interpreters and the files of one container. It may gain methods.
type Sandbox interface {
	Exec(ctx context.Context, cmd container.Cmd) (container.Result, error)
	Spawn(ctx context.Context, cmd container.Cmd) (*container.Child, error)
	Start(ctx context.Context, cmd container.Cmd) (container.Process, error)
	Processes(ctx context.Context) ([]container.Process, error)
	Output(ctx context.Context, id int, offset int64, wait bool) (container.Output, error)
	WriteStdin(ctx context.Context, id int, data []byte, end bool) error
	Signal(ctx context.Context, id int, signal string) error
	Wait(ctx context.Context, id int) (container.Process, error)
	Forward(ctx context.Context, port int, in io.Reader, out io.Writer) error
	Boundary(ctx context.Context) (security.Boundary, error)

	RunCode(ctx context.Context, cell container.Cell) (container.CellResult, error)
	InterruptCell(ctx context.Context, interpreter string) error
	Interpreters(ctx context.Context) ([]container.Interpreter, error)
	RestartInterpreter(ctx context.Context, name string) error
	RemoveInterpreter(ctx context.Context, name string) error

	ReadFile(ctx context.Context, name string) ([]byte, error)
	ReadTo(ctx context.Context, name string, w io.Writer) error
	ReadRange(ctx context.Context, name string, offset, length int64, w io.Writer) (fs.FileInfo, error)
	WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error
	WriteFrom(ctx context.Context, name string, r io.Reader, perm fs.FileMode) error
	Stat(ctx context.Context, name string) (fs.FileInfo, error)
	Lstat(ctx context.Context, name string) (fs.FileInfo, error)
	ReadLink(ctx context.Context, name string) (string, error)
	ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error)
	Rename(ctx context.Context, oldName, newName string) error
	MkdirAll(ctx context.Context, name string, perm fs.FileMode) error
	Remove(ctx context.Context, name string) error
	RemoveAll(ctx context.Context, name string) error
	CopyIn(ctx context.Context, dir, hostDir string) error
	CopyOut(ctx context.Context, dir, hostDir string) error
	WriteTar(ctx context.Context, dir string, r io.Reader) error
	ReadTar(ctx context.Context, dir string, w io.Writer) error
	FS(ctx context.Context) fs.FS
}

var (
	_ Sandbox = (*Lease)(nil)
	_ Sandbox = (*Workspace)(nil)
)

// calls is the one implementation of Sandbox.
type calls struct{ holder holder }

// Exec runs a command. See [container.Container.Exec].
func (c calls) Exec(ctx context.Context, cmd container.Cmd) (container.Result, error) {
	return c.exec(ctx, cmd, func(container.Process) {})
}

// exec calls detached before the call is over, if the command goes on in the background.
func (c calls) exec(ctx context.Context, cmd container.Cmd, detached func(container.Process)) (res container.Result, err error) {
	if tracer := c.holder.tracer(); tracer != nil {
		ctx = tracer.TraceExecStart(ctx, TraceExecStartData{Cmd: cmd})
		defer func() { tracer.TraceExecEnd(ctx, TraceExecEndData{Result: res, Err: err}) }()
	}
	res, err = command(ctx, c, func(ctx context.Context, on *container.Container) (container.Result, error) {
		res, err := on.Exec(ctx, c.holder.complete(cmd))
		if res.Process != nil {
			detached(*res.Process)
		}
		return res, err
	})
	c.holder.logger(ctx).Info().Str("container", res.ContainerID).Str("status", string(res.Status)).
		Int("exit_code", res.ExitCode).Dur("took", res.Duration).Err(err).Msg("command ended")
	return res, err
}

// Spawn starts a command to talk to. See [container.Container.Spawn]. It is a call in
// progress until it has ended, so wait for it before you release a lease.
func (c calls) Spawn(ctx context.Context, cmd container.Cmd) (*container.Child, error) {
	return container.Spawn(ctx, c.Exec, cmd)
}

// Start runs a command in the background. See [container.Container.Start].
func (c calls) Start(ctx context.Context, cmd container.Cmd) (container.Process, error) {
	return c.start(ctx, cmd, func(container.Process) {})
}

// start calls started before the call is over.
func (c calls) start(ctx context.Context, cmd container.Cmd, started func(container.Process)) (container.Process, error) {
	p, err := command(ctx, c, func(ctx context.Context, on *container.Container) (container.Process, error) {
		completed := c.holder.complete(cmd)
		completed.Timeout = cmd.Timeout // the default is for commands that are waited for
		p, err := on.Start(ctx, completed)
		if err == nil {
			started(p)
		}
		return p, err
	})
	c.holder.logger(ctx).Info().Int("process", p.ID).Err(err).Msg("background command started")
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

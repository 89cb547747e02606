package pool

import (
	"context"
	"io"
	"io/fs"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/security"
)

// Sandbox is what a [Lease] and a [Workspace] have in common: the commands, the
// processes and the files of one container. It may gain methods.
type Sandbox interface {
	Exec(ctx context.Context, cmd container.Cmd) (container.Result, error)
	Start(ctx context.Context, cmd container.Cmd) (container.Process, error)
	Processes(ctx context.Context) ([]container.Process, error)
	Output(ctx context.Context, id int, offset int64, wait bool) (container.Output, error)
	WriteStdin(ctx context.Context, id int, data []byte, end bool) error
	Signal(ctx context.Context, id int, signal string) error
	Wait(ctx context.Context, id int) (container.Process, error)
	Forward(ctx context.Context, port int, in io.Reader, out io.Writer) error
	Boundary(ctx context.Context) (security.Boundary, error)

	ReadFile(ctx context.Context, name string) ([]byte, error)
	ReadTo(ctx context.Context, name string, w io.Writer) error
	WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error
	WriteFrom(ctx context.Context, name string, r io.Reader, perm fs.FileMode) error
	Stat(ctx context.Context, name string) (fs.FileInfo, error)
	ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error)
	MkdirAll(ctx context.Context, name string, perm fs.FileMode) error
	Remove(ctx context.Context, name string) error
	RemoveAll(ctx context.Context, name string) error
	CopyIn(ctx context.Context, dir, hostDir string) error
	CopyOut(ctx context.Context, dir, hostDir string) error
	WriteTar(ctx context.Context, dir string, r io.Reader) error
	ReadTar(ctx context.Context, dir string, w io.Writer) error
}

var (
	_ Sandbox = (*Lease)(nil)
	_ Sandbox = (*Workspace)(nil)
)

// calls is the one implementation of Sandbox.
type calls struct{ holder holder }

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

// ReadFile returns a file of up to [container.MaxReadFile] bytes. See
// [container.Container.ReadFile] for what all file operations have in common.
func (c calls) ReadFile(ctx context.Context, name string) ([]byte, error) {
	data, err := ask(ctx, c, func(ctx context.Context, on *container.Container) ([]byte, error) { return on.ReadFile(ctx, name) })
	return data, pathError("read", name, err)
}

// ReadTo copies a file of any size to w.
func (c calls) ReadTo(ctx context.Context, name string, w io.Writer) error {
	return c.fileCall(ctx, "read", name, func(ctx context.Context, on *container.Container) error { return on.ReadTo(ctx, name, w) })
}

// WriteFile creates or replaces a file, and creates its parents.
// See [container.Container.WriteFile].
func (c calls) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error {
	return c.fileCall(ctx, "write", name, func(ctx context.Context, on *container.Container) error { return on.WriteFile(ctx, name, data, perm) })
}

// WriteFrom is like WriteFile with the contents of r, of any size.
func (c calls) WriteFrom(ctx context.Context, name string, r io.Reader, perm fs.FileMode) error {
	return c.fileCall(ctx, "write", name, func(ctx context.Context, on *container.Container) error { return on.WriteFrom(ctx, name, r, perm) })
}

// Stat describes a file.
func (c calls) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	info, err := ask(ctx, c, func(ctx context.Context, on *container.Container) (fs.FileInfo, error) { return on.Stat(ctx, name) })
	return info, pathError("stat", name, err)
}

// ReadDir lists a folder, sorted by name. See [container.Container.ReadDir].
func (c calls) ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error) {
	entries, err := ask(ctx, c, func(ctx context.Context, on *container.Container) ([]fs.DirEntry, error) {
		return on.ReadDir(ctx, name)
	})
	return entries, pathError("list", name, err)
}

// MkdirAll creates a folder and its parents.
func (c calls) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	return c.fileCall(ctx, "mkdir", name, func(ctx context.Context, on *container.Container) error { return on.MkdirAll(ctx, name, perm) })
}

// Remove removes a file, a link or an empty folder.
func (c calls) Remove(ctx context.Context, name string) error {
	return c.fileCall(ctx, "remove", name, func(ctx context.Context, on *container.Container) error { return on.Remove(ctx, name) })
}

// RemoveAll removes name and all below it. A missing name is no error.
func (c calls) RemoveAll(ctx context.Context, name string) error {
	return c.fileCall(ctx, "removeall", name, func(ctx context.Context, on *container.Container) error { return on.RemoveAll(ctx, name) })
}

// CopyIn copies the contents of the host's folder hostDir into dir.
// See [container.Container.CopyIn].
func (c calls) CopyIn(ctx context.Context, dir, hostDir string) error {
	return c.fileCall(ctx, "unpack", dir, func(ctx context.Context, on *container.Container) error { return on.CopyIn(ctx, dir, hostDir) })
}

// CopyOut copies the contents of dir into the host's folder hostDir.
// See [container.Container.CopyOut].
func (c calls) CopyOut(ctx context.Context, dir, hostDir string) error {
	return c.fileCall(ctx, "pack", dir, func(ctx context.Context, on *container.Container) error { return on.CopyOut(ctx, dir, hostDir) })
}

// WriteTar unpacks a tar archive into dir, as CopyIn does a folder.
func (c calls) WriteTar(ctx context.Context, dir string, r io.Reader) error {
	return c.fileCall(ctx, "unpack", dir, func(ctx context.Context, on *container.Container) error { return on.WriteTar(ctx, dir, r) })
}

// ReadTar writes the contents of dir to w as a tar archive.
// See [container.Container.ReadTar].
func (c calls) ReadTar(ctx context.Context, dir string, w io.Writer) error {
	return c.fileCall(ctx, "pack", dir, func(ctx context.Context, on *container.Container) error { return on.ReadTar(ctx, dir, w) })
}

package pooltest

import (
	"context"
	"io"
	"io/fs"
)

// Handler is a program. ctx ends when it is sent a signal, as by a timeout, a
// cancellation or a reset. It may then clean up and choose its exit code, as if it had
// trapped that, or return [Killed]. After SIGKILL it is no longer waited for.
type Handler func(ctx context.Context, cmd *Command) Exit

// Exit is how a program ends: with an exit code, or in one of the ways below.
type Exit int

// The ends that are no exit code.
const (
	// Killed means that it dies of the signal that it was sent, or else of SIGKILL.
	Killed Exit = -1
	// OOM means that the kernel kills it for memory.
	OOM Exit = -2
	// Lost means that its container dies, so that its outcome is unknown.
	Lost Exit = -3
)

// Reply returns a program that prints stdout and ends so.
func Reply(stdout string, exit Exit) Handler {
	return func(_ context.Context, cmd *Command) Exit {
		_, _ = io.WriteString(cmd.Stdout, stdout) // fails only once the caller has gone
		return exit
	}
}

// Hang is a program that runs until a signal kills it.
func Hang(ctx context.Context, _ *Command) Exit {
	<-ctx.Done()
	return Killed
}

// Command is what a [Handler] has of its container.
type Command struct {
	Args []string
	// Env holds the variables of the Spec and the Cmd.
	Env map[string]string
	// Dir is its working directory, where a relative name starts.
	Dir string
	// Image is as the Spec names it.
	Image       string
	ContainerID string

	// Stdin is never nil. A Read that is blocked fails once the command has ended.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	files *files
}

// ReadFile returns a file of the container.
func (c *Command) ReadFile(name string) ([]byte, error) {
	data, _, err := c.files.read(join(c.Dir, name))
	return append([]byte{}, data...), pathError("read", name, err)
}

// WriteFile creates or replaces a file, and creates its parents. A perm of 0 keeps an
// existing file's, and is 0o644 for a new one.
func (c *Command) WriteFile(name string, data []byte, perm fs.FileMode) error {
	return pathError("write", name, c.files.write(join(c.Dir, name), append([]byte{}, data...), perm))
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

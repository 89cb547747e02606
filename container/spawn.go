package container

import (
	"cmp"
	"context"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Child is a command that runs while its caller talks to it. It is safe for concurrent use.
type Child struct {
	// Stdin is the command's input, which ends at Close. Once the command has ended,
	// a write fails with syscall.EPIPE. It is nil if the Cmd has an input of its own,
	// or one that must be a file.
	Stdin io.WriteCloser
	// Stdout and Stderr end with the command, and can be read before or after Wait.
	// Nothing is dropped: with 4 MiB of either unread, the command waits. Close one
	// to discard the rest of it. Unread output does not hold up a command that a
	// signal, its timeout or its context ends.
	// Each is nil if the Cmd has a writer for it.
	Stdout, Stderr io.ReadCloser

	started chan struct{}
	signal  func(ctx context.Context, name string) error // set before started is closed

	done   chan struct{}
	result Result
	err    error
}

// Spawn starts a command and returns once it runs. ctx covers its whole life, as with
// [Container.Exec], and a zero [Cmd.Timeout] means none. cmd must have no Control.
//
// If it could not be started, the error matches [ErrNotRun]. As with Exec, a program
// that is not found is a result: exit code 127, with the reason on stderr.
func (c *Container) Spawn(ctx context.Context, cmd Cmd) (*Child, error) {
	return Spawn(ctx, c.Exec, cmd)
}

// Spawn is [Container.Spawn] for whatever wraps a container. exec must pass its Cmd
// on to [Container.Exec].
func Spawn(ctx context.Context, exec func(context.Context, Cmd) (Result, error), cmd Cmd) (*Child, error) {
	child := &Child{started: make(chan struct{}), done: make(chan struct{})}
	cmd.child, cmd.Timeout = child, cmp.Or(cmd.Timeout, -1)
	input, stdin := io.Pipe()
	if cmd.Stdin == nil && !cmd.stdinIsFile() {
		cmd.Stdin, child.Stdin = input, stdin
	}
	stdout, stderr := newOutputPipe(), newOutputPipe()
	if cmd.Stdout == nil {
		cmd.Stdout, child.Stdout = stdout, stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr, child.Stderr = stderr, stderr
	}
	go func() {
		child.result, child.err = exec(ctx, cmd)
		child.result.StdoutDropped += stdout.end(child.err)
		child.result.StderrDropped += stderr.end(child.err)
		input.CloseWithError(syscall.EPIPE)
		close(child.done)
	}()

	select {
	case <-child.started:
	case <-child.done:
		if child.signal == nil && child.err != nil {
			return nil, child.err
		}
	}
	return child, nil
}

// Signal sends a signal, such as "TERM" or "SIGINT", to the command and all that it
// started. It is no error if the command has ended. ctx covers only this call.
func (c *Child) Signal(ctx context.Context, signal string) error {
	select {
	case <-c.done:
		return nil
	default:
		return c.signal(ctx, signal)
	}
}

// Wait returns what [Container.Exec] would, once the command has ended. It can be
// repeated. To end the command, signal it or cancel the context of Spawn.
func (c *Child) Wait() (Result, error) {
	<-c.done
	return c.result, c.err
}

// attachChild has the guest say when the command runs. Until stop is called, it sees
// that unread output does not hold up the result of a command that is being ended.
func (c *Container) attachChild(ctx context.Context, cmd Cmd, exec *wire.Exec, ends *wire.IO) (stop func()) {
	makeRoom := func(sure bool) {
		for _, w := range []io.Writer{cmd.Stdout, cmd.Stderr} {
			if pipe, ok := w.(*outputPipe); ok {
				pipe.makeRoom(sure)
			}
		}
	}
	exec.Handle = c.sandbox().NextHandle()
	ends.Control = onWrite(sync.OnceFunc(func() {
		cmd.child.signal = func(ctx context.Context, name string) error {
			reply, err := c.callAs(ctx, cmd.User, &wire.Request{Op: wire.OpSignalExec, Target: exec.Handle, Signal: name}, wire.IO{}, 0)
			if err == nil && reply.Err != nil {
				return reply.Err
			}
			makeRoom(false)
			return err
		}
		close(cmd.child.started)
	}))
	over := make(chan struct{})
	go func() {
		var expired <-chan time.Time
		for started := cmd.child.started; ; started = nil {
			select {
			case <-over:
				return
			case <-started:
				if exec.Timeout > 0 {
					expired = time.After(exec.Timeout)
				}
				continue
			case <-expired:
			case <-ctx.Done():
			case <-c.Done():
			}
			makeRoom(true)
			return
		}
	}()
	return func() { close(over) }
}

// onWrite is a writer that only calls its function.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/fstree"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// child is a guest, and the stream to it.
type child struct {
	*os.File // one end of a socket pair; the other is the guest's stdin and stdout
	cmd      *exec.Cmd
	scratch  string
	dialled  atomic.Bool

	exited chan struct{}
	stderr *demux.Capture // complete once exited is closed
}

func start(program, scratch string) (*child, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	_ = unix.SetNonblock(fds[0], true) // so that Close ends a Read; it cannot fail on a new socket
	theirs := os.NewFile(uintptr(fds[1]), "guest")
	defer theirs.Close()
	c := &child{
		File: os.NewFile(uintptr(fds[0]), "guest"), scratch: scratch,
		exited: make(chan struct{}), stderr: demux.NewCapture(1<<10, demux.Head),
	}
	c.cmd = &exec.Cmd{
		Path: program, Args: []string{program, wire.ModeProcess, scratch}, Env: []string{},
		Stdin: theirs, Stdout: theirs, Stderr: c.stderr,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // out of reach of the terminal's signals
	}
	if path, ok := os.LookupEnv("PATH"); ok {
		c.cmd.Env = append(c.cmd.Env, "PATH="+path)
	}
	if err := c.cmd.Start(); err != nil {
		c.Close()
		return nil, err
	}
	go func() {
		defer close(c.exited)
		_ = c.cmd.Wait() // check reads the outcome
	}()
	return c, nil
}

func (c *child) check() error {
	select {
	case <-c.exited:
		if said := bytes.TrimSpace(c.stderr.Bytes()); len(said) > 0 {
			return fmt.Errorf("%w: %s", driver.ErrStopped, said)
		}
		return fmt.Errorf("%w: %v", driver.ErrStopped, c.cmd.ProcessState)
	default:
		return nil
	}
}

// stop ends the stream, upon which the guest kills its descendants and deletes
// its folder. Only the guest can tell which processes those are, so the host
// signals no other.
func (c *child) stop(ctx context.Context) error {
	c.Close()
	_ = c.cmd.Process.Signal(unix.SIGCONT) // a job may have stopped it
	select {
	case <-c.exited:
	case <-ctx.Done():
		_ = c.cmd.Process.Kill()
		<-c.exited
	}
	if err := fstree.Remove(unix.AT_FDCWD, c.scratch); err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("delete %s: %w", c.scratch, err)
	}
	return nil
}

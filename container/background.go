package container

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// ErrNoProcess means that a container has no background process with that id.
var ErrNoProcess = wire.ErrNoProcess

// StatusRunning is the [Process.Status] of a process that has not ended, and the
// status of a command that [Cmd.DetachAfter] has made into one.
const StatusRunning Status = "running"

// StatusUnknown is that of a workspace's process whose container went before its
// end was seen. It has no exit code.
const StatusUnknown Status = "unknown"

// Process describes a background process.
type Process struct {
	// ID counts from 1 in each lease or workspace. It is not a pid.
	ID int
	// Args is the command, cut to its first KiB.
	Args    []string
	Started time.Time

	// Status is [StatusRunning] until the first process exits. Then it, ExitCode,
	// Signal and Limit are as in a [Result].
	Status   Status
	ExitCode int
	Signal   string
	Limit    Limit
	// EndedBy is set for a workspace's process that was still running when its
	// container had to go: "stop", "idle", "lifetime", "eviction", "shutdown",
	// "upgrade", "restore", "resume" or "container_lost".
	EndedBy string

	// OutputBytes counts all that it has written.
	OutputBytes int64
}

// Output is a piece of a background process's output.
type Output struct {
	// Offset is where Data starts. It is past the offset asked for if older
	// output has been dropped.
	Offset int64
	Data   []byte
	// Done means that the process has ended, and that no output follows Data.
	Done bool
}

// Start runs a command in the background, where it outlives ctx and a broken
// stream. Its stdout and stderr go, merged, into a buffer that keeps the last
// MiB, and its stdin stays open for [Container.WriteStdin]. So cmd must have no
// streams, Terminal or User. It has no timeout by default.
//
// A container holds 32 such processes, and forgets the oldest that has ended to
// make room. Errors are as for [Container.Exec].
func (c *Container) Start(ctx context.Context, cmd Cmd) (Process, error) {
	if err := c.checkCmd(cmd); err != nil {
		return Process{}, notRun(err)
	}
	if cmd.Stdin != nil || cmd.Stdout != nil || cmd.Stderr != nil || cmd.Control != nil || cmd.Terminal != nil || !c.isOwnUser(cmd.User) {
		return Process{}, notRun(errors.New("a background command takes no streams, terminal or user"))
	}
	if cmd.stdinIsFile() {
		return Process{}, notRun(errors.New("a background command takes no cpu_time, expected output or files for its streams"))
	}
	end, err := c.sandbox().BeginCommand(false)
	if err != nil {
		return Process{}, notRun(err)
	}
	defer end()
	if err := c.writeFiles(ctx, cmd.Files); err != nil {
		return Process{}, err
	}
	reply, err := c.sandbox().Call(ctx, &wire.Request{Op: wire.OpStart, Exec: cmd.toWire()}, wire.IO{}, 0)
	if err := startError(ctx, reply, err); err != nil {
		return Process{}, err
	}
	return c.oneProcess(reply)
}

// Processes lists the background processes, ended ones too, in order of start.
func (c *Container) Processes(ctx context.Context) ([]Process, error) {
	reply, err := c.sandbox().Ask(ctx, &wire.Request{Op: wire.OpProcesses}, wire.IO{})
	if err != nil {
		return nil, err
	}
	list := make([]Process, len(reply.Processes))
	for i, p := range reply.Processes {
		list[i] = describeProcess(p)
	}
	return list, nil
}

// Output returns a process's output from offset on. With wait, it blocks until
// there is some or the process has ended. To follow a process, call it again
// with Offset plus the length of Data, until Done.
func (c *Container) Output(ctx context.Context, id int, offset int64, wait bool) (Output, error) {
	reply, err := c.sandbox().Ask(ctx, &wire.Request{Op: wire.OpOutput, Process: id, Offset: max(offset, 0), Flag: wait}, wire.IO{})
	if err != nil {
		return Output{}, err
	}
	return Output{Offset: reply.Offset, Data: reply.Stdout, Done: reply.Flag}, nil
}

// WriteStdin writes to a process's stdin, and closes it if end is set. It blocks
// while the process does not read.
func (c *Container) WriteStdin(ctx context.Context, id int, data []byte, end bool) error {
	_, err := c.sandbox().Ask(ctx, &wire.Request{Op: wire.OpInput, Process: id, Flag: end}, wire.IO{In: bytes.NewReader(data)})
	return err
}

// Signal sends a signal, such as "TERM" or "SIGKILL", to a process and all that
// it started. It is no error if they have all ended.
func (c *Container) Signal(ctx context.Context, id int, signal string) error {
	_, err := c.sandbox().Ask(ctx, &wire.Request{Op: wire.OpSignal, Process: id, Signal: signal}, wire.IO{})
	return err
}

// Wait returns a process once it has ended. If ctx ends first, it goes on.
func (c *Container) Wait(ctx context.Context, id int) (Process, error) {
	reply, err := c.sandbox().Ask(ctx, &wire.Request{Op: wire.OpWait, Process: id}, wire.IO{})
	if err != nil {
		return Process{}, err
	}
	return c.oneProcess(reply)
}

func (c *Container) oneProcess(reply *wire.Reply) (Process, error) {
	if len(reply.Processes) != 1 {
		return Process{}, c.sandbox().Violation(ErrUnknownOutcome, fmt.Sprintf("the guest described %d processes for one", len(reply.Processes)))
	}
	return describeProcess(reply.Processes[0]), nil
}

func describeProcess(p wire.Process) Process {
	res := Result{Status: StatusRunning}
	if p.Exit != nil {
		res.fill(p.Exit)
	}
	described := Process{
		ID: p.ID, Args: p.Args, Started: time.Unix(0, p.Started), OutputBytes: p.OutputBytes,
		Status: res.Status, ExitCode: res.ExitCode, Signal: res.Signal, Limit: res.Limit,
	}
	if p.Expired == wire.ExpiredIdle || p.Expired == wire.ExpiredLifetime {
		described.EndedBy = p.Expired
	}
	return described
}

package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

// Exec runs a command, and returns when its first process has exited. If another
// still holds its output open, Exec waits for that too: until it has been idle
// for 200 ms, and a second at most. What is left in the background lives on
// until a reset, and its later output is dropped.
//
// A non-zero exit, a timeout and an OOM kill are results, not errors. An error
// matches [ErrNotRun] or [ErrUnknownOutcome], with one exception: if ctx ends
// or a reader or writer of cmd fails, the command is ended as by its timeout,
// and Exec returns that error with a result of [StatusCanceled]. A Write that is blocked
// delays the return, but not the end of the command.
func (c *Container) Exec(ctx context.Context, cmd Cmd) (Result, error) {
	res := Result{ContainerID: c.ID()}
	if err := c.checkCmd(cmd); err != nil {
		return res, notRun(err)
	}
	end, err := c.sandbox().BeginCommand(cmd.CPUTime > 0)
	if err != nil {
		return res, notRun(err)
	}
	defer end()
	exec := cmd.toWire()
	if err := c.sendFiles(ctx, cmd, exec); err != nil {
		return res, err
	}
	exec.Reset = cmd.Last && cmd.DetachAfter <= 0 && c.sandbox().Resettable()
	if cmd.Terminal != nil {
		defer c.attachTerminal(ctx, cmd.Terminal, cmd.User, exec)()
	} else if cmd.Timeout == 0 && cmd.DetachAfter <= 0 {
		exec.Timeout = sandbox.DefaultTimeout(DefaultTimeout, cmd.CPUTime)
	}
	stdout, stderr := newOutput(cmd.Stdout, cmd), newOutput(cmd.Stderr, cmd)
	verdict := cmd.Expect.follow(&stdout)
	exec.StdoutCap, exec.StderrCap = stdout.guestCap, stderr.guestCap

	ends := wire.IO{In: cmd.Stdin, Stdout: stdout.w, Stderr: stderr.w}
	if cmd.Control != nil {
		exec.Control, ends.In, ends.Control = true, cmd.Control, cmd.Control
	}
	if cmd.child != nil {
		defer c.attachChild(ctx, cmd, exec, &ends)()
	}
	began := time.Now()
	reply, err := c.execAs(ctx, cmd.User, exec, ends)
	mismatch, expectErr := verdict()
	res.Stdout, res.StdoutDropped = stdout.captured()
	res.Stderr, res.StderrDropped = stderr.captured()
	if err := cmp.Or(unwrittenFile(exec, reply), startError(ctx, reply, err)); errors.Is(err, ErrUnknownOutcome) && errors.Is(err, driver.ErrOutOfMemory) {
		// The container is lost, but its command's end is known.
		res.fill(&wire.Exit{Code: 137, Signal: "SIGKILL", OOM: true, Wall: time.Since(began)})
		return res, nil
	} else if err != nil {
		if errors.Is(err, ErrDirGone) && cmd.State != nil {
			res.State = &ShellState{Env: cmd.State.Env, Unset: cmd.State.Unset}
		}
		return res, err
	}
	if reply.Exit == nil {
		return res, c.sandbox().Violation(ErrUnknownOutcome, "the guest sent no exit status")
	}
	if res.fill(reply.Exit); cmd.DetachAfter > 0 && len(reply.Processes) == 1 {
		res.Status, res.Process = StatusRunning, new(describeProcess(reply.Processes[0]))
	}
	if err = cmp.Or(err, expectErr); err == nil && res.Status == StatusOK && mismatch != nil {
		res.Status, res.Mismatch = StatusWrong, mismatch
	}
	return res, err
}

// startError classifies the outcome of a call that starts a command. It is nil
// if the guest has said that the command started.
func startError(ctx context.Context, reply *wire.Reply, err error) error {
	switch _, notSent := errors.AsType[*wire.NotSentError](err); {
	case notSent:
		return notRun(err)
	case reply == nil:
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, errors.Join(err, ctx.Err()))
	case reply.Err != nil:
		return notRun(reply.Err)
	default:
		return nil
	}
}

func notRun(cause error) error { return fmt.Errorf("%w: %w", ErrNotRun, cause) }

func (c *Container) checkCmd(cmd Cmd) error {
	switch {
	case strings.ContainsRune(cmd.Dir+cmd.StdinPath, 0):
		return errors.New("the working directory or the path of stdin holds a NUL byte")
	case cmd.StdinPath != "" && cmd.Stdin != nil:
		return errors.New("a command takes stdin or a path for it, not both")
	case cmd.stdinIsFile() && (cmd.Control != nil || cmd.Terminal != nil):
		return errors.New("a command with a terminal or a control channel takes no cpu_time, expected output or files for its streams")
	case max(len(cmd.Args), len(cmd.Env)) > wire.MaxItems:
		return fmt.Errorf("more than %d arguments or variables", wire.MaxItems)
	case cmd.Control != nil && (cmd.Stdin != nil || cmd.Terminal != nil):
		return errors.New("a command with a control channel takes no stdin or terminal")
	case cmd.Control != nil && cmd.child != nil:
		return errors.New("a spawned command takes no control channel")
	case cmd.DetachAfter > 0 && (cmd.Stdin != nil || cmd.stdinIsFile() || cmd.Control != nil || cmd.Terminal != nil || !c.isOwnUser(cmd.User)):
		return errors.New("a command that may be detached takes no input, terminal, user, cpu_time or expected output")
	case cmd.WaitDelay > wire.MaxWaitDelay:
		return fmt.Errorf("wait delay %v: want at most %v", cmd.WaitDelay, wire.MaxWaitDelay)
	case cmd.Keep < demux.Head || cmd.Keep > demux.Both:
		return fmt.Errorf("keep %d: want head, tail or both", cmd.Keep)
	}
	if _, err := cmd.Expect.rule(); err != nil {
		return fmt.Errorf("expect: %w", err)
	}
	return cmp.Or(c.checkLimits(cmd), c.sandbox().Blueprint().Policy.CheckCommand(cmd.Args), security.CheckEnv(cmd.Env), checkUser(cmd.User))
}

func (c *Container) execAs(ctx context.Context, user string, exec *wire.Exec, ends wire.IO) (*wire.Reply, error) {
	req := &wire.Request{Op: wire.OpExec, Exec: exec}
	var limit time.Duration
	if exec.Timeout > 0 {
		if limit = exec.Timeout + exec.Grace(); exec.Reset {
			limit += sandbox.ResetTimeout
		}
	}
	return c.callAs(ctx, user, req, ends, limit)
}

// output is where one stream of a command goes.
type output struct {
	w        io.Writer
	capture  *demux.Capture // nil if the caller has a writer
	guestCap int
}

// newOutput has the guest apply the cap, so that a flood never crosses the
// stream. The host applies it again: the guest is not trusted, and cannot hold
// a very large one.
func newOutput(w io.Writer, cmd Cmd) output {
	if w != nil {
		return output{w: w}
	}
	limit := cmp.Or(cmd.MaxOutput, DefaultMaxOutput)
	capture := demux.NewCapture(limit, cmd.Keep)
	out := output{w: capture, capture: capture}
	if limit > 0 && limit <= wire.MaxCap {
		out.guestCap = limit
	}
	return out
}

func (o output) captured() ([]byte, int64) {
	if o.capture == nil {
		return nil, 0
	}
	return o.capture.Bytes(), o.capture.Dropped()
}

func (r *Result) fill(exit *wire.Exit) {
	r.ExitCode, r.Signal, r.State = exit.Code, exit.Signal, (*ShellState)(exit.State)
	r.Duration, r.CPUTime, r.MaxRSS = exit.Wall, exit.CPU, exit.MaxRSS
	r.Forked = exit.Forked
	r.StdoutDropped += max(exit.StdoutDropped, 0)
	r.StderrDropped += max(exit.StderrDropped, 0)
	switch {
	case exit.OverMemory:
		r.Status = StatusOOM
	case exit.TimedOut || exit.OverCPU:
		r.Status = StatusTimeout
	case exit.Canceled:
		r.Status = StatusCanceled
	case exit.Code == 0:
		r.Status = StatusOK
	case exit.OOM:
		r.Status = StatusOOM
	default:
		r.Status = StatusFailed
	}
	switch {
	case exit.OverMemory:
		r.Limit = LimitMemory
	case exit.OverCPU:
		r.Limit = LimitCPUTime
	case exit.DiskFull:
		r.Limit = LimitDisk
	case exit.OOM && r.Status != StatusOOM:
		r.Limit = LimitMemory
	case exit.PidsFull:
		r.Limit = LimitProcesses
	case exit.FullScratch != "":
		r.Limit, r.LimitPath = LimitScratch, fmt.Sprintf("%.4096s", exit.FullScratch)
	}
}

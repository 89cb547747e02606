package container

import (
	"io"
	"time"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// What a zero field of [Cmd] means.
const (
	DefaultTimeout   = time.Minute
	DefaultMaxOutput = 1 << 20
)

// Cmd describes a command. It is a plain value: it can be copied, and run any
// number of times.
type Cmd struct {
	// Args holds the program and its arguments. A program without a slash is
	// looked up in the command's PATH.
	Args []string
	// Env is set over [Spec.Env].
	Env map[string]string
	// Dir is the working directory. Empty or relative, it starts at the workdir.
	Dir string
	// User, if set, replaces [Spec.User]. Each further user costs one exec call
	// to the engine, and the container is not reused afterwards.
	User string
	// Files are written first, in order, as by [Container.WriteFile]. Small ones share the
	// command's round trip. If one fails, the error has its *fs.PathError and [ErrNotRun].
	Files []File

	// Stdin is copied to the command, which sees its end. Nil means /dev/null.
	// The command may end first; a Read that is blocked by then is abandoned.
	Stdin io.Reader
	// StdinPath, in place of Stdin, names a regular file of the container. A relative
	// path starts at the workdir.
	StdinPath string
	// Stdout and Stderr, if set, receive all output as it comes, from the
	// goroutine that runs the command. A slow writer slows this command only,
	// and a failing one ends it. A stream with no writer is captured in the
	// [Result].
	Stdout, Stderr io.Writer
	// MergeStderr sends stderr to stdout, in the order written.
	MergeStderr bool
	// MaxOutput caps each captured stream, in bytes. Negative means no cap.
	MaxOutput int
	// Keep says which part of a stream survives MaxOutput. Zero is the head.
	Keep demux.Keep
	// Terminal, if set, runs the command in a terminal.
	Terminal *Terminal
	// Control, if set, is a channel apart from the command's output. The command
	// reads from it on descriptor 3 and writes to it on descriptor 4, as it would
	// with Stdin and Stdout. It goes with neither Stdin nor Terminal.
	Control io.ReadWriter

	// State, if set, is the directory and environment to start from, under Dir
	// and Env. A command of the form SHELL -c SCRIPT, as from [Shell], also
	// reports the ones it ends with in [Result.State], and finds descriptor 173 open.
	State *ShellState

	// Timeout ends the command and all that it started: SIGTERM, and WaitDelay
	// later SIGKILL. Negative means none. With CPUTime, the default grows by 16
	// times that, so that a busy machine does not decide the verdict.
	Timeout time.Duration
	// WaitDelay is the time that the command has to clean up, after its Timeout or
	// the end of its context. Zero means a second, and negative none: SIGKILL at once.
	// It is at most an hour.
	WaitDelay time.Duration
	// DetachAfter, if positive, is how long Exec waits. A command that still runs then goes on as a
	// background process: see [Result.Process]. If 32 are running, it times out instead. Stderr is
	// merged, a zero Timeout means none, and it takes no input, Terminal, User or CPUTime.
	DetachAfter time.Duration
	// CPUTime, if positive, limits the processor time of all that the command starts.
	// Sleeping and waiting for a core do not count. It comes from the container's own
	// counter, so nothing else may run there, and a workspace refuses it: see [ErrUnenforceable].
	// Stdin is read to its end first, into a file in /tmp.
	CPUTime time.Duration
	// Memory, if positive, limits the peak resident memory of the command's largest
	// process, in bytes. Address space does not count. It must lie between 16 MiB and
	// [Spec.Memory]. With it or CPUTime, what the command leaves running is killed.
	Memory int64
	// Stack is the size in bytes to which a stack may grow. Zero means the engine's,
	// usually 8 MiB, and negative no limit.
	Stack int64

	// Expect, if set, turns a success with other output into [StatusWrong]. It
	// implies RegularFiles.
	Expect *Expect
	// RegularFiles makes stdin and stdout files in /tmp, not pipes, as a judge does.
	// A program can then size its read by fstat, and loses no output by a hasty exit.
	// Stdin is read to its end first, and stdout arrives when the command has ended.
	RegularFiles bool

	// Last says that nothing follows the command but a reset. The container may
	// then be reset as soon as it ends, which saves a round trip.
	Last bool

	child *Child // set by Spawn
}

// toWire returns what the guest needs of a command, in the foreground or the background.
func (cmd Cmd) toWire() *wire.Exec {
	return &wire.Exec{
		Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir, State: (*wire.ShellState)(cmd.State),
		Timeout: max(cmd.Timeout, 0), WaitDelay: cmd.WaitDelay, DetachAfter: max(cmd.DetachAfter, 0), Merge: cmd.MergeStderr, Keep: int(cmd.Keep),
		CPUTime: max(cmd.CPUTime, 0), Memory: max(cmd.Memory, 0), Stack: cmd.Stack,
		StdinPath: cmd.StdinPath, StdinFile: cmd.stdinIsFile(), StdoutFile: cmd.stdoutIsFile(),
	}
}

func (cmd Cmd) stdoutIsFile() bool { return cmd.RegularFiles || cmd.Expect != nil }
func (cmd Cmd) stdinIsFile() bool {
	return cmd.stdoutIsFile() || cmd.CPUTime > 0 || cmd.StdinPath != ""
}

// Command returns a Cmd that runs a program. No shell sees the arguments.
func Command(name string, args ...string) Cmd {
	return Cmd{Args: append([]string{name}, args...)}
}

// Shell returns a Cmd that runs script with /bin/sh.
func Shell(script string) Cmd {
	return Command("/bin/sh", "-c", script)
}

// Result says how a command ended.
type Result struct {
	Status Status
	// ExitCode is 127 if the program was not found, 126 if it could not be
	// executed, and 128+n if signal n ended it.
	ExitCode int
	// Signal names the signal that ended the command, such as "SIGKILL".
	Signal string
	// Limit names a limit that the command or its container ran into, if any,
	// even if the command succeeded.
	Limit Limit
	// LimitPath is the folder that was full, with [LimitScratch].
	LimitPath string
	// Mismatch is set with [StatusWrong].
	Mismatch *Mismatch
	// Forked means that it started from the interpreter of [Spec.Preload].
	Forked bool
	// Process is set, with [StatusRunning], for a command that [Cmd.DetachAfter] has sent to the
	// background. Its OutputBytes is the offset that follows the output here. It reports no State.
	Process *Process

	// Stdout and Stderr hold the exact bytes captured.
	Stdout, Stderr []byte
	// StdoutDropped and StderrDropped count the bytes cut by [Cmd.MaxOutput], or for
	// a [Child] that timed out or was cancelled, those that found no room.
	StdoutDropped, StderrDropped int64

	// Duration is wall time, measured inside the container.
	Duration time.Duration
	// CPUTime covers the first process and its descendants, orphans and those that
	// are left running too.
	CPUTime time.Duration
	// MaxRSS is the peak resident memory of the largest that has ended, in bytes. The
	// kernel starts the count at the few MiB of the process that launched it.
	MaxRSS int64

	// State is set if [Cmd.State] was, and the shell got to report. After a timeout,
	// a cancellation or an EXIT trap of its own, only the directory is new. It is nil
	// if the shell is killed otherwise, calls exec, or exits early under such a trap. With
	// [ErrDirGone] it is that state, moved to the workdir.
	State *ShellState

	// ContainerID is the engine's name for the container that ran the command.
	ContainerID string
}

// Status is the verdict on a command.
type Status string

// The values of [Result.Status].
const (
	StatusOK      Status = "ok"      // exit code 0
	StatusFailed  Status = "failed"  // any other exit code
	StatusTimeout Status = "timeout" // past Cmd.Timeout or Cmd.CPUTime, whatever its exit code
	StatusWrong   Status = "wrong"   // exit code 0, but not the output of Cmd.Expect
	// StatusCanceled means that the caller ended the command, whatever its exit code:
	// through its context, or a reader or writer that failed. It comes with that error,
	// unless it is a cell that [Container.InterruptCell] has ended.
	StatusCanceled Status = "canceled"
	// StatusOOM means that the command passed Cmd.Memory. Or else it failed, and
	// the kernel killed a process of the container for memory while it ran. If
	// commands overlap, that victim may have been another's.
	StatusOOM Status = "oom"
)

// Limit is something that a command or its container ran out of.
type Limit string

// The values of [Result.Limit].
const (
	LimitCPUTime   Limit = "cpu_time"  // Cmd.CPUTime
	LimitMemory    Limit = "memory"    // with StatusOOM, Cmd.Memory; otherwise a process was killed for Spec.Memory
	LimitProcesses Limit = "processes" // Spec.PidsLimit
	LimitScratch   Limit = "scratch"   // the bytes or files of the workdir, /tmp, HOME or /dev/shm
	LimitDisk      Limit = "disk"      // the bound on a workdir and HOME on disk: see [Spec.WorkdirSize]
)

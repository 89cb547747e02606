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

	// Stdin is copied to the command, which sees its end. Nil means /dev/null.
	// The command may end first; a Read that is blocked by then is abandoned.
	Stdin io.Reader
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

	// Timeout ends the command and all that it started: SIGTERM, and a second
	// later SIGKILL. Negative means none.
	Timeout time.Duration

	// Last says that nothing follows the command but a reset. The container may
	// then be reset as soon as it ends, which saves a round trip.
	Last bool
}

// toWire returns what the guest needs of a command, in the foreground or the background.
func (cmd Cmd) toWire() *wire.Exec {
	return &wire.Exec{
		Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir, State: (*wire.ShellState)(cmd.State),
		Timeout: max(cmd.Timeout, 0), Merge: cmd.MergeStderr, Keep: int(cmd.Keep),
	}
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
	// Limit names a limit that the container ran into during the command, if any,
	// even if the command succeeded.
	Limit Limit

	// Stdout and Stderr hold the exact bytes captured.
	Stdout, Stderr []byte
	// StdoutDropped and StderrDropped count the bytes cut by [Cmd.MaxOutput].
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
	StatusTimeout Status = "timeout" // ended by Cmd.Timeout, whatever its exit code
	// StatusOOM means that the command failed, and that the kernel killed a
	// process of the container for memory while it ran. If commands overlap,
	// the victim may have been another's.
	StatusOOM Status = "oom"
)

// Limit is something that a container ran out of.
type Limit string

// The values of [Result.Limit].
const (
	LimitMemory    Limit = "memory"    // a process was killed for memory, and the status is not StatusOOM
	LimitProcesses Limit = "processes" // Spec.PidsLimit
	LimitScratch   Limit = "scratch"   // the bytes or files of the workdir, /tmp, HOME or /dev/shm
	LimitDisk      Limit = "disk"      // the bound on a workdir and HOME on disk: see [Spec.WorkdirSize]
)

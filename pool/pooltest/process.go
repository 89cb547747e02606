package pooltest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// signals are Linux's, in the order of their numbers from 1.
var signals = strings.Fields(`SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM SIGTERM
	SIGSTKFLT SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGWINCH SIGIO SIGPWR SIGSYS`)

// signalError is the cause of a handler's context.
type signalError string

func (s signalError) Error() string { return string(s) }

// process is a run of a [Handler].
type process struct {
	unkilled, unsignalled context.Context
	kill                  context.CancelFunc
	interrupt             context.CancelCauseFunc

	writing sync.Mutex
	ended   bool // its output is no longer taken

	done chan struct{}
	exit wire.Exit // set before done is closed
}

func newProcess(life context.Context) *process {
	p := &process{done: make(chan struct{})}
	p.unkilled, p.kill = context.WithCancel(life)
	p.unsignalled, p.interrupt = context.WithCancelCause(p.unkilled)
	return p
}

func (p *process) signal(name string) {
	if p.interrupt(signalError(name)); name == "SIGKILL" {
		p.kill()
	}
}

// send takes a signal's name as a user spells it.
func send(name string, to ...*process) error {
	signal := "SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")
	switch {
	case slices.Contains([]string{"SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH"}, signal): // which a program ignores by default
		return nil
	case slices.Contains([]string{"SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU"}, signal):
		return fmt.Errorf("%s: pooltest cannot pause a handler", signal)
	case !slices.Contains(signals, signal):
		return fmt.Errorf("signal %.20q: want a name such as TERM or KILL: %w", name, syscall.EINVAL)
	}
	for _, p := range to {
		p.signal(signal)
	}
	return nil
}

// terminate sends SIGTERM, and waits up to grace.
func terminate(ctx context.Context, grace time.Duration, all ...*process) {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	_ = send("TERM", all...) // it is a signal
	for _, p := range all {
		select {
		case <-p.done:
		case <-ctx.Done():
		}
	}
}

// run sets p.exit.
func (p *process) run(ctx context.Context, cmd *wire.Exec, program func(context.Context) Exit) Exit {
	defer p.kill()
	begun, returned := time.Now(), make(chan Exit, 1)
	go func() { returned <- program(p.unsignalled) }()
	var expired, graceOver <-chan time.Time
	if cmd.Timeout > 0 {
		expired = time.After(cmd.Timeout)
	}
	canceled, exit := ctx.Done(), Killed
	for ended := false; !ended; {
		select {
		case exit = <-returned:
			ended = true
		case <-p.unkilled.Done():
			ended = true
		case <-graceOver:
			p.signal("SIGKILL")
		case <-expired:
			p.exit.TimedOut = true
		case <-canceled:
			p.exit.Canceled = true
		}
		if (p.exit.TimedOut || p.exit.Canceled) && graceOver == nil {
			expired, canceled, graceOver = nil, nil, time.After(cmd.Grace())
			p.signal(either(cmd.Grace() > 0, "SIGTERM", "SIGKILL"))
		}
	}
	p.writing.Lock()
	defer p.writing.Unlock()
	p.ended = true

	sent, _ := context.Cause(p.unsignalled).(signalError) //nolint:errorlint // it is never wrapped
	if p.unkilled.Err() != nil {
		exit, sent = Killed, ""
	}
	if p.exit.Code, p.exit.Wall = int(exit)&0xff, time.Since(begun); exit < 0 {
		p.exit.Signal, p.exit.OOM = cmp.Or(either(exit == Killed, string(sent), ""), "SIGKILL"), exit == OOM
		p.exit.Code = 128 + 1 + slices.Index(signals, p.exit.Signal)
	}
	return exit
}

func either(first bool, a, b string) string {
	if first {
		return a
	}
	return b
}

// guard keeps a handler that outlives its command away from w.
func (p *process) guard(w io.Writer) io.Writer { return guarded{p, w} }

type guarded struct {
	*process
	w io.Writer
}

// Write goes piece by piece, so that a kill ends a large one.
func (g guarded) Write(data []byte) (n int, err error) {
	g.writing.Lock()
	defer g.writing.Unlock()
	for !g.ended && g.unkilled.Err() == nil {
		written, err := g.w.Write(data[n:min(n+wire.ChunkSize, len(data))])
		if n += written; err != nil || n == len(data) {
			return n, err
		}
	}
	return n, syscall.EPIPE
}

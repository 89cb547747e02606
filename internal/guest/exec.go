//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/guest/cgroup"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// exec runs a command to its end. A reply with an error means that it never started.
func (g *guest) exec(ctx context.Context, cmd *wire.Exec, ends wire.IO) *wire.Reply {
	stdout := newSink(ends.Stdout, cmd.StdoutCap, demux.Keep(cmd.Keep))
	stderr := newSink(ends.Stderr, cmd.StderrCap, demux.Keep(cmd.Keep))
	if cmd.Merge || cmd.Terminal != nil {
		stderr = nil
	}
	loan := g.unlockForCommand(cmd)
	defer loan.Return()
	run, err := g.launch(cmd, func() (*stdio, error) {
		if cmd.Terminal != nil {
			return g.openTerminal(cmd.Terminal, ends.In, stdout)
		}
		streams := g.newStdio()
		if cmd.Control {
			return streams, streams.connect(streams.openControl(ends.In, ends.Control), stdout, stderr)
		}
		return streams, streams.connect(streams.openInput(0, ends.In), stdout, stderr)
	})
	if err != nil {
		return wire.Fail(err)
	}

	exit := run.wait(ctx, cmp.Or(stderr, stdout))
	reply := &wire.Reply{Exit: exit}
	reply.Stdout, exit.StdoutDropped = stdout.captured()
	reply.Stderr, exit.StderrDropped = stderr.captured()
	return reply
}

// running is a command from its launch to its verdict.
type running struct {
	guest   *guest
	cmd     *wire.Exec
	streams *stdio
	before  cgroup.Events
	wasFull []string // the scratch folders that were full before it
	state   *os.File // where its shell reports, if it does

	// One of these two is set.
	first   *process
	refusal *startError
}

// wait returns once the command has ended and its output is in its sinks. If it
// could not be started, it says why on stderr, as a shell would.
func (r *running) wait(ctx context.Context, stderr io.Writer) *wire.Exit {
	defer r.state.Close()
	if r.refusal != nil {
		r.streams.finish()
		fmt.Fprintf(stderr, "warmpool: %v\n", r.refusal)
		return &wire.Exit{Code: r.refusal.code}
	}
	g := r.guest
	exit, endedIn := g.await(ctx, r.first, r.cmd.Timeout)
	if !exit.TimedOut {
		r.streams.drain(ctx, r.first)
	}
	exit.DiskFull = g.hitDiskLimit(r.first)
	exit.CPU, exit.MaxRSS = g.children.settle(r.first)
	r.streams.finish()

	after, failed := g.cgroup.Events(), exit.Code != 0 || exit.TimedOut
	exit.OOM = after.OOMKills > r.before.OOMKills
	exit.PidsFull = after.ForksRefused > r.before.ForksRefused
	exit.ScratchFull = slices.ContainsFunc(g.fullScratch(), func(dir string) bool { return failed || !slices.Contains(r.wasFull, dir) })
	if r.state != nil {
		exit.State = g.readState(r.state, r.cmd, endedIn)
	}
	return exit
}

// await waits for a command's first process. At the timeout, or when ctx ends,
// it ends the whole tree, and also returns the folder that the process was in.
func (g *guest) await(ctx context.Context, p *process, timeout time.Duration) (exit *wire.Exit, endedIn string) {
	var expired <-chan time.Time
	if timeout > 0 {
		timer := time.NewTimer(timeout)
		defer timer.Stop()
		expired = timer.C
	}
	exit = new(wire.Exit)
	select {
	case <-p.done:
	case <-ctx.Done():
	case <-expired:
		g.children.reap() // a starved guest may not have seen an exit that came in time
		exit.TimedOut = !p.exited()
	}
	if !p.exited() {
		endedIn, _ = workingDir(strconv.Itoa(p.pid))
		g.children.terminate(context.WithoutCancel(ctx), p, wire.KillGrace)
		g.children.kill(p)
		<-p.done // if it cannot be killed, the host's backstop removes the container
	}

	exit.Code, exit.Wall = p.status.ExitStatus(), p.wall
	if p.status.Signaled() {
		sig := p.status.Signal()
		exit.Code, exit.Signal = 128+int(sig), unix.SignalName(sig)
		if exit.Signal == "" {
			exit.Signal = fmt.Sprintf("SIG%d", sig)
		}
	}
	return exit, endedIn
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// fullScratch returns the scratch folders that have no bytes or no files left.
func (g *guest) fullScratch() (full []string) {
	for _, dir := range g.scratch {
		var fs unix.Statfs_t
		if unix.Statfs(dir, &fs) == nil && (fs.Blocks > 0 && fs.Bavail == 0 || fs.Files > 0 && fs.Ffree == 0) {
			full = append(full, dir)
		}
	}
	return full
}

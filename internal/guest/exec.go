//go:build linux

package main

import (
	"bytes"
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
	for i, file := range cmd.Files {
		write := &wire.Request{Op: wire.OpWrite, Path: file.Path, Mode: file.Mode}
		if reply := g.fileOp(ctx, write, wire.IO{In: bytes.NewReader(file.Data)}); reply.Err != nil {
			reply.Unwritten = i + 1
			return reply
		}
	}
	if cmd.DetachAfter > 0 {
		return g.execOrDetach(ctx, cmd, ends)
	}
	stdout := newSink(ends.Stdout, cmd.StdoutCap, demux.Keep(cmd.Keep))
	stderr := newSink(ends.Stderr, cmd.StderrCap, demux.Keep(cmd.Keep))
	if cmd.Merge || cmd.Terminal != nil {
		stderr = nil
	}
	loan := g.unlockForCommand(cmd)
	defer loan.Return()
	files, failed := g.openStdioFiles(ctx, cmd, ends)
	if failed != nil {
		return failed
	}
	defer files.close()
	run, err := g.launch(cmd, func() (*stdio, error) {
		if cmd.Terminal != nil {
			return g.openTerminal(cmd.Terminal, ends.In, stdout)
		}
		streams := g.newStdio()
		streams.stdoutFile = files.stdout
		switch {
		case cmd.Control:
			return streams, streams.connect(streams.openControl(ends.In, ends.Control), stdout, stderr)
		case files.stdin != nil:
			return streams, streams.connect(streams.lend(0, files.stdin), stdout, stderr)
		}
		return streams, streams.connect(streams.openInput(0, ends.In), stdout, stderr)
	})
	if err != nil {
		return wire.Fail(err)
	}

	if cmd.Handle != 0 {
		g.handles.Store(cmd.Handle, run.first)
		defer g.handles.Delete(cmd.Handle)
		announced := make(chan struct{})
		defer func() { <-announced }()
		go func() { // a host that is slow to read must not put off the timeout
			defer close(announced)
			_, _ = ends.Control.Write([]byte{0}) // if the stream is broken, ctx ends
		}()
	}

	exit := run.wait(ctx, cmp.Or(stderr, stdout))
	reply := &wire.Reply{Exit: exit}
	if files.stdout != nil && g.sendStdout(ctx, files.stdout, stdout) != nil {
		reply.Exit = nil // a part of the output must not be judged
	}
	reply.Stdout, reply.Stderr = stdout.take(&exit.StdoutDropped), stderr.take(&exit.StderrDropped)
	return reply
}

// running is a command from its launch to its verdict.
type running struct {
	guest   *guest
	cmd     *wire.Exec
	streams *stdio
	before  cgroup.Events
	wasFull []string // the scratch folders that were full before it
	search  string   // its PATH
	state   *os.File // where its shell reports, if it does
	fork    *fork    // nil unless it was offered to the preloaded interpreter

	cpuStart time.Duration // of the container's counter, if it has a limit on that
	peak     int64         // the most resident memory that a check has seen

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
	exit, endedIn := r.await(ctx)
	if !exit.TimedOut {
		r.streams.drain(ctx, r.first)
	}
	if r.cmd.CPUTime > 0 || r.cmd.Memory > 0 { // what it leaves running would escape its limits
		r.pastLimit()
		g.children.kill(r.tree())
	}
	exit.DiskFull = g.hitDiskLimit(r.first, r.first.begun)
	exit.CPU, exit.MaxRSS = g.children.settle(r.first)
	r.judgeLimits(exit)
	exit.Forked = r.fork.finish()
	r.streams.finish()
	if exit.Code == 127 { // a shell's word for it
		if hint, _ := r.notFoundHint(); hint != "" {
			fmt.Fprintf(stderr, "warmpool: a command was not found; %s\n", hint)
		}
	}
	r.noteLimits(exit)
	if r.state != nil {
		exit.State = g.readState(r.state, r.cmd, endedIn)
	}
	return exit
}

// noteLimits says what the container has run into meanwhile.
func (r *running) noteLimits(exit *wire.Exit) {
	g := r.guest
	after, failed := g.cgroup.Events(), exit.Code != 0 || exit.TimedOut
	exit.OOM = after.OOMKills > r.before.OOMKills
	exit.PidsFull = after.ForksRefused > r.before.ForksRefused
	for _, dir := range g.fullScratch() { // one that it has filled comes before one that was full
		if !slices.Contains(r.wasFull, dir) || failed && exit.FullScratch == "" {
			exit.FullScratch = dir
		}
	}
}

// tree returns the command's processes. Under a limit on processor time there are no others.
func (r *running) tree() *process {
	if r.cmd.CPUTime > 0 {
		return everything
	}
	return r.first
}

// await waits for a command's first process. At the timeout or a limit, or when ctx
// ends, it ends the whole tree, and also returns the folder that the process was in.
func (r *running) await(ctx context.Context) (exit *wire.Exit, endedIn string) {
	children, p := r.guest.children, r.first
	var expired, check <-chan time.Time
	if r.cmd.Timeout > 0 {
		expired = time.After(r.cmd.Timeout)
	}
	if r.cmd.CPUTime > 0 || r.cmd.Memory > 0 {
		check = time.Tick(limitInterval)
	}
	exit = new(wire.Exit)
	grace := r.cmd.Grace()
	for waiting := true; waiting; {
		waiting = false
		select {
		case <-p.done:
		case <-ctx.Done():
			children.reap()
			exit.Canceled = !p.exited()
		case <-expired:
			children.reap() // a starved guest may not have seen an exit that came in time
			exit.TimedOut = !p.exited()
		case <-check:
			if waiting = !r.pastLimit(); !waiting {
				grace = 0
			}
		}
	}
	if !p.exited() {
		endedIn, _ = workingDir(strconv.Itoa(p.pid))
		if grace > 0 {
			children.terminate(context.WithoutCancel(ctx), r.tree(), grace)
		}
		children.kill(r.tree())
		<-p.done // if it cannot be killed, the host's backstop removes the container
	}
	p.describeEnd(exit)
	return exit, endedIn
}

func (p *process) describeEnd(exit *wire.Exit) {
	exit.Code, exit.Wall = p.status.ExitStatus(), p.wall
	if p.status.Signaled() {
		sig := p.status.Signal()
		exit.Code, exit.Signal = 128+int(sig), unix.SignalName(sig)
		if exit.Signal == "" {
			exit.Signal = fmt.Sprintf("SIG%d", sig)
		}
	}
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

//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/wire"
)

// exec runs a command to its end. A reply with an error means that it never started.
func (g *guest) exec(ctx context.Context, cmd *wire.Exec, ends wire.IO) *wire.Reply {
	stdout := newSink(ends.Stdout, cmd.StdoutCap, demux.Keep(cmd.Keep))
	stderr := newSink(ends.Stderr, cmd.StderrCap, demux.Keep(cmd.Keep))
	if cmd.Merge {
		stderr = nil
	}
	g.footprint.trim()
	before := g.cgroup.Events()

	streams, err := openStdio(ends.In, stdout, stderr)
	if err != nil {
		return wire.Fail(fmt.Errorf("make pipes: %w", err))
	}
	p, err := g.launch(cmd, streams.child)
	streams.closeChildEnds()

	var exit *wire.Exit
	if err == nil {
		exit = g.await(ctx, p, cmd.Timeout)
	}
	streams.finish()

	if refusal, ok := errors.AsType[*startError](err); ok {
		exit = &wire.Exit{Code: refusal.code}
		fmt.Fprintf(cmp.Or(stderr, stdout), "warmpool: %v\n", refusal)
	} else if err != nil {
		return wire.Fail(err)
	} else if exit.Code != 0 || exit.TimedOut {
		after := g.cgroup.Events()
		exit.OOM = after.OOMKills > before.OOMKills
		exit.PidsFull = after.ForksRefused > before.ForksRefused
		exit.ScratchFull = slices.ContainsFunc(g.scratch, isFull)
	}

	reply := &wire.Reply{Exit: exit}
	reply.Stdout, exit.StdoutDropped = stdout.captured()
	reply.Stderr, exit.StderrDropped = stderr.captured()
	return reply
}

// await waits for a command's first process. At the timeout, or when ctx ends,
// it ends the whole tree.
func (g *guest) await(ctx context.Context, p *process, timeout time.Duration) *wire.Exit {
	var expired <-chan time.Time
	if timeout > 0 {
		timer := time.NewTimer(timeout)
		defer timer.Stop()
		expired = timer.C
	}
	exit := new(wire.Exit)
	select {
	case <-p.done:
	case <-ctx.Done():
	case <-expired:
		g.children.reap() // a starved guest may not have seen an exit that came in time
		exit.TimedOut = !p.exited()
	}
	if !p.exited() {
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
	exit.CPU, exit.MaxRSS = g.children.usage(p)
	return exit
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func isFull(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && (fs.Blocks > 0 && fs.Bavail == 0 || fs.Files > 0 && fs.Ffree == 0)
}

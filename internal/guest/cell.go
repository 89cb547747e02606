//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// cell answers a [wire.OpCell]. A reply with an error means that it never started.
func (g *guest) cell(ctx context.Context, cell *wire.Cell, cmd *wire.Exec, ends wire.IO) *wire.Reply {
	in, err := g.interpreters.enter(cell.Interpreter, true)
	if err != nil {
		return wire.Fail(err)
	}
	defer g.interpreters.leave(cell.Interpreter, in)
	if err := in.takeTurn(ctx, cmd.Timeout); err != nil {
		return wire.Fail(err)
	}
	defer func() { <-in.turn }()
	running, interrupt := context.WithCancel(ctx)
	defer interrupt()
	in.interrupt.Store(&interrupt)

	g.children.reap()
	p, end := in.python.Load(), new(wire.CellEnd)
	if !p.alive() {
		next, err := g.startPython(cmd, cell.Program)
		if err != nil {
			return wire.Fail(err)
		}
		if end.Started, end.Replaced = true, p != nil; end.Replaced {
			p.end()
		}
		p = next
		if in.python.Store(p); in.isRemoved() { // the removal may have missed it
			p.kill()
		}
	}

	stdout := newSink(ends.Stdout, cmd.StdoutCap, demux.Keep(cmd.Keep))
	stderr := newSink(ends.Stderr, cmd.StderrCap, demux.Keep(cmd.Keep))
	reply := &wire.Reply{CellEnd: end}
	if p.run.refusal != nil {
		if cmd.Merge {
			stderr = nil
		}
		reply.Exit = p.run.wait(ctx, cmp.Or(stderr, stdout))
	} else {
		reply.Exit = p.runCell(running, cell.Code, cmd, stdout, stderr, ends.Control)
		end.Ended = !p.alive()
	}
	if end.Ended && ctx.Err() == nil || p.run.refusal != nil { // a caller who has gone learns of it with the next cell
		in.python.Store(nil)
		p.end()
	}
	reply.Stdout = stdout.take(&reply.Exit.StdoutDropped)
	reply.Stderr = stderr.take(&reply.Exit.StderrDropped)
	return reply
}

func (p *python) runCell(ctx context.Context, code []byte, cmd *wire.Exec, stdout, stderr, messages io.Writer) *wire.Exit {
	g, first, exit := p.run.guest, p.run.first, new(wire.Exit)
	begun, earlier := time.Now(), first.pids()
	p.run.before, p.run.wasFull = g.cgroup.Events(), g.fullScratch()
	p.cells.Add(1)
	g.disk.Starting()
	exit.StdoutDropped = p.stdout.attach(stdout, true)
	exit.StderrDropped = p.stderr.attach(stderr, true)
	p.messages.attach(messages, false)

	answered := make(chan bool, 1)
	go func() {
		_, err := p.channel.Write(append(fmt.Appendf(nil, "%d %t\n", len(code), cmd.Merge), code...))
		if err == nil {
			_, err = p.channel.Read(make([]byte, 1))
		}
		answered <- err == nil
	}()
	ownPids := func() []int { return p.startedSince(earlier) }
	if !p.await(ctx, cmd.Timeout, answered, ownPids, exit) {
		poll(time.Second, func() bool { return exit.TimedOut || exit.Canceled || first.exited() }) // for its own exit code
		g.children.kill(first)
		<-first.done
	} else if exit.TimedOut || exit.Canceled {
		g.children.signalEach(ownPids(), unix.SIGKILL)
	}
	for _, o := range []*outlet{p.stdout, p.stderr, p.messages} {
		o.detach()
	}

	if first.exited() {
		first.describeEnd(exit)
	}
	exit.Wall, exit.Forked = time.Since(begun), p.run.fork.succeeded()
	exit.DiskFull = g.hitDiskLimit(first, begun)
	p.run.noteLimits(exit)
	return exit
}

// startedSince returns the processes that are not among earlier, nor descend from one of those
// but the Python itself.
func (p *python) startedSince(earlier []int) []int {
	self := p.run.first.pid
	return slices.DeleteFunc(p.run.first.pids(), func(start int) bool {
		for pid, ok := start, true; ok && pid > 1; pid, ok = parentOf(pid) {
			if slices.Contains(earlier, pid) {
				return pid == start || pid != self
			}
		}
		return false
	})
}

// await reports whether the Python has answered. At the timeout or the end of ctx it
// interrupts the cell, and again each second: os.system swallows one signal, and a
// child may ignore all but SIGKILL. What earlier cells have started is spared.
func (p *python) await(ctx context.Context, timeout time.Duration, answered <-chan bool, ownPids func() []int, exit *wire.Exit) bool {
	g := p.run.guest
	var expired, again, graceOver <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	for canceled, forChildren := ctx.Done(), unix.SIGINT; ; forChildren = unix.SIGKILL {
		select {
		case ok := <-answered:
			return ok
		case <-p.run.first.done: // a fork of it may hold the channel open
			return false
		case <-graceOver:
			return false
		case <-expired:
			exit.TimedOut = true
		case <-canceled:
			exit.Canceled = true
		case <-again:
		}
		if again == nil {
			expired, canceled, again, graceOver = nil, nil, time.Tick(time.Second), time.After(wire.InterruptGrace)
		}
		g.writers.enter() // or it would undo a pause
		g.children.signalEach([]int{p.run.first.pid}, unix.SIGINT)
		g.children.signalEach(ownPids(), forChildren)
		g.writers.leave()
	}
}

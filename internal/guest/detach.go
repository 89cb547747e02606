//go:build linux

package main

import (
	"context"
	"sync"
	"time"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// execOrDetach runs a command that becomes a background process at its [wire.Exec.DetachAfter].
func (g *guest) execOrDetach(ctx context.Context, cmd *wire.Exec, ends wire.IO) *wire.Reply {
	j := newJob(cmd)
	output := &detachable{history: j.output, caller: newSink(ends.Stdout, cmd.StdoutCap, demux.Keep(cmd.Keep))}
	loan := g.unlockForCommand(cmd)
	defer loan.Return()
	run, err := g.launch(cmd, func() (*stdio, error) {
		streams := g.newStdio()
		return streams, streams.connect(streams.openInput(0, nil), &sink{Writer: output}, nil)
	})
	if err != nil {
		return wire.Fail(err)
	}
	life, end := context.WithCancel(context.Background())
	j.first = run.first
	go func() {
		defer end()
		j.follow(life, run, output)
	}()

	reply, dropped := new(wire.Reply), int64(0)
	select {
	case <-j.done:
	case <-ctx.Done():
		end()
	case <-time.After(cmd.DetachAfter):
		if g.jobs.add(j) {
			caller, seen := output.detach()
			described := j.describe()
			described.OutputBytes = seen
			reply.Processes, reply.Stdout = []wire.Process{described}, caller.take(&dropped)
			reply.Exit = &wire.Exit{Wall: time.Since(j.begun), StdoutDropped: dropped}
			return reply
		}
		end()
	}
	<-j.done
	if reply.Exit = j.exit; j.exit.Canceled && ctx.Err() == nil { // there was no room for it
		j.exit.Canceled, j.exit.TimedOut = false, true
	}
	reply.Stdout = output.caller.take(&reply.Exit.StdoutDropped)
	return reply
}

// detachable is the output of such a command. Its caller gets what comes until it is detached.
type detachable struct {
	history *history
	mu      sync.Mutex
	caller  *sink
}

func (d *detachable) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.caller != nil {
		_, _ = d.caller.Write(p) // if the stream is broken, the call's context ends
	}
	return d.history.Write(p)
}

// detach also returns how many bytes the caller has been given.
func (d *detachable) detach() (caller *sink, seen int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	caller, d.caller = d.caller, nil
	return caller, d.history.size()
}

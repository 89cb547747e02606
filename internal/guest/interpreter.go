//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

const maxInterpreters = 8

// interpreters are the Pythons that keep variables between calls. Like background
// processes they belong to the guest, and not to a stream.
type interpreters struct {
	mu     sync.Mutex
	byName map[string]*interpreter
}

// interpreter is a name, and the one Python after another that has had it.
type interpreter struct {
	turn    chan struct{} // held for a cell
	removed chan struct{} // closed once the name is no longer its own
	users   int           // calls that hold the turn, wait for it or remove it; under interpreters.mu
	// interrupt is that of the cell that has the turn, or last had it.
	interrupt atomic.Pointer[context.CancelFunc]
	// python is nil before the first cell, and once its end has been reported.
	python atomic.Pointer[python]
}

// python is a process of internal/sandbox/python/interpreter.py, which has the protocol.
type python struct {
	run                      *running
	channel                  *pipe
	stdout, stderr, messages *outlet
	cells                    atomic.Int64
}

// alive is false for nil.
func (p *python) alive() bool { return p != nil && p.run.first != nil && !p.run.first.exited() }

// enter makes the interpreter if need be. The caller calls leave.
func (all *interpreters) enter(name string, create bool) (*interpreter, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	in := all.byName[name]
	switch {
	case in != nil:
	case !create:
		return nil, fmt.Errorf("%w: %s", wire.ErrNoInterpreter, name)
	case len(all.byName) == maxInterpreters:
		return nil, fmt.Errorf("there are %d interpreters, which is the limit: remove one of %v", maxInterpreters, slices.Sorted(maps.Keys(all.byName)))
	default:
		if in = (&interpreter{turn: make(chan struct{}, 1), removed: make(chan struct{})}); all.byName == nil {
			all.byName = map[string]*interpreter{}
		}
		all.byName[name] = in
	}
	in.users++
	return in, nil
}

// leave ends a removed interpreter's Python, if the caller is the last to have it.
func (all *interpreters) leave(name string, in *interpreter) {
	all.mu.Lock()
	in.users--
	p, last, listed := in.python.Load(), in.users == 0, all.byName[name] == in
	if last && listed && p == nil {
		delete(all.byName, name)
	}
	all.mu.Unlock()
	if last && !listed && p != nil {
		p.end()
	}
}

func (in *interpreter) isRemoved() bool {
	select {
	case <-in.removed:
		return true
	default:
		return false
	}
}

var errRemoved = errors.New("its interpreter was restarted or removed while it waited for an earlier cell")

// takeTurn waits for the cells that came first. A timeout of 0 is none.
func (in *interpreter) takeTurn(ctx context.Context, timeout time.Duration) error {
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	select {
	case in.turn <- struct{}{}:
		if !in.isRemoved() {
			return nil
		}
		<-in.turn
		return errRemoved
	case <-in.removed:
		return errRemoved
	case <-expired:
		return fmt.Errorf("the interpreter has been running another cell for all of this one's timeout: %w", unix.EBUSY)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (all *interpreters) describe() *wire.Reply {
	all.mu.Lock()
	defer all.mu.Unlock()
	reply := new(wire.Reply)
	for _, name := range slices.Sorted(maps.Keys(all.byName)) {
		in := all.byName[name]
		if p := in.python.Load(); p.alive() {
			reply.Interpreters = append(reply.Interpreters, wire.Interpreter{
				Name: name, Started: p.run.first.begun.UnixNano(), Cells: int(p.cells.Load()), Busy: in.users > 0,
			})
		}
	}
	return reply
}

// idlePids returns the Pythons that have no cell.
func (all *interpreters) idlePids() (pids []int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, in := range all.byName {
		if p := in.python.Load(); in.users == 0 && p.alive() {
			pids = append(pids, p.run.first.pid)
		}
	}
	return pids
}

// forget is part of a reset, which overlaps no call.
func (all *interpreters) forget() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, in := range all.byName {
		in.python.Load().end()
	}
	all.byName = nil
}

// remove answers a [wire.OpEndInterpreter]. A cell that runs ends with it, and those that wait do not run.
func (all *interpreters) remove(name string) error {
	in, err := all.enter(name, false)
	if err != nil {
		return err
	}
	defer all.leave(name, in)
	all.mu.Lock()
	if all.byName[name] == in {
		delete(all.byName, name)
		close(in.removed)
	}
	all.mu.Unlock()
	in.python.Load().kill()
	return nil
}

// interruptCell answers a [wire.OpInterruptCell].
func (all *interpreters) interruptCell(name string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if in := all.byName[name]; in != nil && in.interrupt.Load() != nil {
		(*in.interrupt.Load())()
	}
}

// startPython returns one that is not alive if there is no such program.
func (g *guest) startPython(cmd *wire.Exec, program []byte) (*python, error) {
	p, start := new(python), &wire.Exec{Args: cmd.Args, Env: cmd.Env}
	loan := g.unlockForCommand(start)
	defer loan.Return()
	var err error
	p.run, err = g.launch(start, func() (*stdio, error) {
		streams := g.newStdio()
		streams.child = append(streams.child, -1, -1)
		var errs [4]error
		p.stdout, streams.child[1], errs[0] = newOutlet(&g.printed)
		p.stderr, streams.child[2], errs[1] = newOutlet(&g.printed)
		p.channel, streams.child[3], errs[2] = newSocketPair()
		p.messages, streams.child[4], errs[3] = newOutlet(&g.printed)
		err := cmp.Or(errors.Join(errs[:]...), streams.openInput(0, bytes.NewReader(program)))
		if err != nil {
			streams.closeChildEnds()
		}
		return streams, err
	})
	if err != nil {
		p.closeStreams()
		return nil, err
	}
	return p, nil
}

// kill does nothing for nil. Unlike end, it can be called while a cell runs.
func (p *python) kill() {
	if p.alive() {
		p.run.guest.children.kill(p.run.first)
	}
}

// end kills the Python and all that it has started.
func (p *python) end() {
	if first := p.run.first; first != nil {
		p.run.guest.children.kill(first)
		p.run.guest.children.settle(first)
	}
	p.run.fork.finish()
	p.run.streams.finish()
	p.closeStreams()
}

func (p *python) closeStreams() {
	if p.channel != nil {
		p.channel.Close()
	}
	for _, o := range []*outlet{p.stdout, p.stderr, p.messages} {
		if o != nil {
			o.from.Close() // which ends its pump
		}
	}
}

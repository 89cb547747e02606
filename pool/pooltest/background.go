package pooltest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// background is a process whose output is kept.
type background struct {
	*process
	id    int
	args  []string
	begun time.Time
	stdin *io.PipeWriter

	mu      sync.Mutex
	output  []byte
	changed chan struct{} // closed and replaced by each write
}

func (b *background) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.output = append(b.output, p...)
	close(b.changed)
	b.changed = make(chan struct{})
	return len(p), nil
}

// state returns its output so far, and its exit if that is all.
func (b *background) state() (output []byte, exit *wire.Exit, changed <-chan struct{}) {
	select {
	case <-b.done:
		exit = &b.exit
	default:
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.output, exit, b.changed
}

func describe(list ...*background) *wire.Reply {
	reply := new(wire.Reply)
	for _, b := range list {
		output, exit, _ := b.state()
		reply.Processes = append(reply.Processes, wire.Process{ID: b.id, Args: b.args, Started: b.begun.UnixNano(), OutputBytes: int64(len(output)), Exit: exit})
	}
	return reply
}

func (g *guest) startBackground(cmd *wire.Exec) *wire.Reply {
	input, stdin := io.Pipe()
	b := &background{args: cmd.Args, begun: time.Now(), stdin: stdin, changed: make(chan struct{})}
	var err error
	if b.process, err = g.start(context.Background(), cmd, wire.IO{In: input, Stdout: b}); err != nil {
		return wire.Fail(err)
	}
	context.AfterFunc(b.unkilled, func() { input.Close() })
	g.mu.Lock()
	defer g.mu.Unlock()
	g.background = append(g.background, b)
	b.id = len(g.background)
	return describe(b)
}

func (g *guest) backgroundOp(ctx context.Context, req *wire.Request, in io.Reader) *wire.Reply {
	g.mu.Lock()
	all := g.background
	g.mu.Unlock()
	switch {
	case req.Op == wire.OpStart:
		return g.startBackground(req.Exec)
	case req.Op == wire.OpProcesses:
		return describe(all...)
	case req.Process < 1 || req.Process > len(all):
		return wire.Fail(fmt.Errorf("%w: %d", wire.ErrNoProcess, req.Process))
	}
	b := all[req.Process-1]
	switch req.Op {
	case wire.OpSignal:
		return wire.Fail(send(req.Signal, b.process))
	case wire.OpInput:
		if _, err := io.Copy(b.stdin, in); err != nil {
			return wire.Fail(errors.New("its stdin is closed"))
		} else if req.Flag {
			b.stdin.Close()
		}
		return &wire.Reply{}
	}
	for {
		output, exit, changed := b.state()
		if offset := min(req.Offset, int64(len(output))); req.Op == wire.OpOutput && (!req.Flag || exit != nil || offset < int64(len(output))) {
			piece := output[offset:min(int64(len(output)), offset+wire.MaxCap)]
			return &wire.Reply{Stdout: piece, Offset: offset, Flag: exit != nil && int(offset)+len(piece) == len(output)}
		} else if exit != nil {
			return describe(b)
		}
		select {
		case <-changed:
		case <-b.done:
		case <-ctx.Done():
			return wire.Fail(ctx.Err())
		}
	}
}

package pooltest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// guest is a container, and answers as internal/guest does.
type guest struct {
	engine    *Engine
	id, image string
	plan      *driver.Plan
	life      context.Context
	die       context.CancelFunc
	setup     wire.Setup
	files     files

	mu         sync.Mutex
	processes  map[*process]uint64 // those that run, with their handles
	background []*background
}

func (g *guest) answer(ctx context.Context, req *wire.Request, ends wire.IO) *wire.Reply {
	if g.life.Err() != nil { // its stream is about to close
		<-ctx.Done()
		return wire.Fail(ctx.Err())
	}
	if ends.In == nil {
		ends.In = bytes.NewReader(nil)
	}
	switch req.Op {
	case wire.OpSetup:
		g.setup = *req.Setup
		g.reset()
		p := g.plan
		return &wire.Reply{Report: &wire.Report{
			UID: p.UID, GID: p.GID, NoNewPrivileges: true, Seccomp: true, ReadOnlyRoot: !p.WritableRoot, Network: p.Network,
			Memory: p.Memory, CPUs: p.CPUs, Pids: p.Pids,
		}}
	case wire.OpReset:
		g.reset()
	case wire.OpExec:
		return g.exec(ctx, req.Exec, ends)
	case wire.OpSignalExec:
		return wire.Fail(send(req.Signal, g.running(func(handle uint64) bool { return handle == req.Target })...))
	case wire.OpKillAll:
		g.killAll(ctx)
	case wire.OpStop:
		terminate(ctx, req.Grace, g.running(nil)...)
	case wire.OpStart, wire.OpProcesses, wire.OpOutput, wire.OpInput, wire.OpSignal, wire.OpWait:
		return g.backgroundOp(ctx, req, ends.In)
	case wire.OpCell, wire.OpInterpreters, wire.OpEndInterpreter, wire.OpInterruptCell:
		return wire.Fail(unsupported("interpreters"))
	case wire.OpResize:
	case wire.OpTunnel: // no command connects
		<-ctx.Done()
		return wire.Fail(ctx.Err())
	case wire.OpForward:
		return wire.Fail(unsupported("network"))
	default:
		return g.fileOp(req, ends)
	}
	return &wire.Reply{}
}

func (g *guest) reset() {
	g.killAll(g.life)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.processes, g.background = map[*process]uint64{}, nil
	g.files.reset(g.setup.Scratch)
}

func (g *guest) killAll(ctx context.Context) {
	for _, p := range g.running(nil) {
		p.signal("SIGKILL")
		select {
		case <-p.done:
		case <-ctx.Done():
		}
	}
}

// running returns the processes whose handles fit. A nil fits takes all.
func (g *guest) running(fits func(handle uint64) bool) (found []*process) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for p, handle := range g.processes {
		if fits == nil || fits(handle) {
			found = append(found, p)
		}
	}
	return found
}

func (g *guest) exec(ctx context.Context, cmd *wire.Exec, ends wire.IO) *wire.Reply {
	for i, file := range cmd.Files {
		if reply := g.fileOp(&wire.Request{Op: wire.OpWrite, Path: file.Path, Mode: file.Mode}, wire.IO{In: bytes.NewReader(file.Data)}); reply.Err != nil {
			reply.Unwritten = i + 1
			return reply
		}
	}
	if cmd.Control {
		return wire.Fail(unsupported("control channel"))
	}
	if cmd.DetachAfter > 0 {
		return wire.Fail(unsupported("way to detach a command"))
	}
	if cmd.StdinPath != "" {
		data, _, err := g.files.read(join(g.setup.Workdir, cmd.StdinPath))
		if err != nil {
			return wire.Fail(fmt.Errorf("the file for stdin: %w", err))
		}
		ends.In = bytes.NewReader(data)
	}
	stdout, stderr := demux.NewCapture(cmd.StdoutCap, demux.Keep(cmd.Keep)), demux.NewCapture(cmd.StderrCap, demux.Keep(cmd.Keep))
	if cmd.StdoutCap > 0 {
		ends.Stdout = stdout
	}
	if cmd.Merge || cmd.Terminal != nil {
		ends.Stderr = ends.Stdout
	} else if cmd.StderrCap > 0 {
		ends.Stderr = stderr
	}
	p, err := g.start(ctx, cmd, ends)
	if err != nil {
		return wire.Fail(err)
	}
	if cmd.Handle != 0 {
		_, _ = ends.Control.Write([]byte{0}) // if the stream is broken, ctx ends
	}
	<-p.done
	if g.life.Err() != nil {
		<-ctx.Done() // so that no reply overtakes the end of the stream
	}
	p.exit.StdoutDropped, p.exit.StderrDropped = stdout.Dropped(), stderr.Dropped()
	return &wire.Reply{Exit: &p.exit, Stdout: stdout.Bytes(), Stderr: stderr.Bytes()}
}

// start runs a command until it ends, or ctx does.
func (g *guest) start(ctx context.Context, cmd *wire.Exec, ends wire.IO) (*process, error) {
	dir := join(g.setup.Workdir, cmd.Dir)
	if _, err := g.files.list(dir); err != nil {
		return nil, fmt.Errorf("working directory %s: %w", dir, err)
	}
	env := map[string]string{}
	for _, each := range []map[string]string{g.setup.EnvDefaults, g.setup.Env, cmd.Env} {
		maps.Copy(env, each)
	}
	handler := g.engine.handler(cmd.Args[0])
	if handler == nil {
		handler = notFound
	}
	p := newProcess(g.life)
	input, feed := io.Pipe()
	go func() {
		if _, err := io.Copy(feed, ends.In); err == nil {
			feed.Close()
		}
	}()
	command := &Command{
		Args: slices.Clone(cmd.Args), Env: env, Dir: dir, Image: g.image, ContainerID: g.id,
		Stdin: input, Stdout: p.guard(ends.Stdout), Stderr: p.guard(cmp.Or(ends.Stderr, ends.Stdout)), files: &g.files,
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.processes[p] = cmd.Handle
	go func() {
		if p.run(ctx, cmd, func(ctx context.Context) Exit { return handler(ctx, command) }) == Lost {
			g.die()
		}
		input.Close()
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.processes, p)
		close(p.done)
	}()
	return p, nil
}

func notFound(_ context.Context, cmd *Command) Exit {
	fmt.Fprintf(cmd.Stderr, "warmpool: %s: command not found\n", cmd.Args[0])
	return 127
}

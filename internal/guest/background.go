//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

const (
	maxJobs = 32
	// maxShownArgs bounds the copy of a command that listings show.
	maxShownArgs = 1 << 10
)

// job is a background process. It belongs to the guest, not to a stream.
type job struct {
	id     int
	args   []string
	first  *process // nil if it could not be started
	begun  time.Time
	output *history

	writing sync.Mutex // held by the one call that writes to stdin
	stdin   *pipe      // nil for one that was detached

	done    chan struct{}
	exit    *wire.Exit // set before done is closed
	expired atomic.Pointer[string]
}

type jobs struct {
	mu     sync.Mutex
	lastID int
	list   []*job
}

func (j *job) ended() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

func (j *job) describe() wire.Process {
	p := wire.Process{ID: j.id, Args: j.args, Started: j.begun.UnixNano(), OutputBytes: j.output.size()}
	if j.ended() {
		p.Exit = j.exit
	}
	if limit := j.expired.Load(); limit != nil {
		p.Expired = *limit
	}
	return p
}

// start runs a command in the background. A reply with an error means that it never started.
func (g *guest) start(cmd *wire.Exec) *wire.Reply {
	g.jobs.mu.Lock()
	defer g.jobs.mu.Unlock()
	if !g.jobs.hasRoom() {
		return wire.Fail(fmt.Errorf("%d background processes are running, which is the limit", maxJobs))
	}

	j := newJob(cmd)
	loan := g.unlockForCommand(cmd)
	defer loan.Return() // not kept for the hours that it may run
	run, err := g.launch(cmd, func() (streams *stdio, err error) {
		streams = g.newStdio()
		streams.input, streams.child[0], err = newPipe(true)
		return streams, streams.connect(err, &sink{Writer: j.output}, nil)
	})
	if err != nil {
		return wire.Fail(err)
	}
	j.first, j.stdin = run.first, run.streams.input
	go j.follow(context.Background(), run, j.output)
	g.jobs.addLocked(j)
	return &wire.Reply{Processes: []wire.Process{j.describe()}}
}

func newJob(cmd *wire.Exec) *job {
	return &job{args: shorten(cmd.Args), begun: time.Now(), output: newHistory(), done: make(chan struct{})}
}

// follow records the job's end.
func (j *job) follow(ctx context.Context, run *running, stderr io.Writer) {
	j.exit = run.wait(ctx, stderr)
	close(j.done)
	j.output.end()
}

// hasRoom and addLocked need js.mu.
func (js *jobs) hasRoom() bool {
	return len(js.list) < maxJobs || slices.ContainsFunc(js.list, (*job).ended)
}

func (js *jobs) addLocked(j *job) {
	if len(js.list) == maxJobs {
		oldest := slices.IndexFunc(js.list, (*job).ended)
		js.list = slices.Delete(js.list, oldest, oldest+1)
	}
	js.lastID++
	j.id, js.list = js.lastID, append(js.list, j)
}

// add gives j an id, and reports false if there is no room.
func (js *jobs) add(j *job) bool {
	js.mu.Lock()
	defer js.mu.Unlock()
	room := js.hasRoom()
	if room {
		js.addLocked(j)
	}
	return room
}

func shorten(args []string) []string {
	var shown []string
	left := maxShownArgs
	for _, arg := range args {
		if left <= 0 {
			break
		}
		shown, left = append(shown, strings.Clone(arg[:min(len(arg), left)])), left-len(arg)-1
	}
	return shown
}

func (js *jobs) describe() *wire.Reply {
	js.mu.Lock()
	defer js.mu.Unlock()
	reply := new(wire.Reply)
	for _, j := range js.list {
		reply.Processes = append(reply.Processes, j.describe())
	}
	return reply
}

func (js *jobs) find(id int) *job {
	js.mu.Lock()
	defer js.mu.Unlock()
	if i := slices.IndexFunc(js.list, func(j *job) bool { return j.id == id }); i >= 0 {
		return js.list[i]
	}
	return nil
}

// allEnded reports whether the end of every job and of its output is recorded.
func (js *jobs) allEnded() bool {
	js.mu.Lock()
	defer js.mu.Unlock()
	return !slices.ContainsFunc(js.list, func(j *job) bool { return !j.output.hasEnded() }) // the output ends last
}

// expire notes, for the next host, which limit is about to end the jobs that still run.
func (js *jobs) expire(limit string) {
	js.mu.Lock()
	defer js.mu.Unlock()
	for _, j := range js.list {
		if !j.ended() {
			j.expired.Store(&limit)
		}
	}
}

func (js *jobs) skipIDs(last int) {
	js.mu.Lock()
	defer js.mu.Unlock()
	js.lastID = max(js.lastID, last)
}

// forget is part of a reset: the next job must not read this one's output.
func (js *jobs) forget() {
	js.mu.Lock()
	defer js.mu.Unlock()
	js.lastID, js.list = 0, nil
}

// jobOp answers a call about one background process.
func (g *guest) jobOp(ctx context.Context, req *wire.Request, in io.Reader) *wire.Reply {
	j := g.jobs.find(req.Process)
	if j == nil {
		return wire.Fail(fmt.Errorf("%w: %d", wire.ErrNoProcess, req.Process))
	}
	switch req.Op {
	case wire.OpOutput:
		return j.output.read(ctx, req.Offset, req.Flag)
	case wire.OpInput:
		return wire.Fail(j.write(ctx, in, req.Flag))
	case wire.OpSignal:
		return wire.Fail(g.signal(j.first, req.Signal))
	default:
		select {
		case <-j.done:
			return &wire.Reply{Processes: []wire.Process{j.describe()}}
		case <-ctx.Done():
			return wire.Fail(ctx.Err())
		}
	}
}

func (j *job) write(ctx context.Context, in io.Reader, end bool) error {
	if !j.writing.TryLock() {
		return fmt.Errorf("another write to its stdin is in progress: %w", unix.EBUSY)
	}
	defer j.writing.Unlock()
	if j.stdin == nil {
		return errStdinClosed
	}
	if in != nil {
		_ = j.stdin.file.SetWriteDeadline(time.Time{})
		stop := context.AfterFunc(ctx, func() { _ = j.stdin.file.SetWriteDeadline(time.Unix(1, 0)) })
		defer stop()
		if _, err := copyBuffered(j.stdin, in); err != nil {
			return cmp.Or(ctx.Err(), errStdinClosed)
		}
	}
	if end {
		j.stdin.Close()
	}
	return nil
}

var errStdinClosed = errors.New("its stdin is closed")

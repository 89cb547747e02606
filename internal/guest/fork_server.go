//go:build linux

package main

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// This file is the guest's side of internal/sandbox/python/forkserver.py, which has the protocol.
const (
	controlFD = 63
	maxReport = 1 << 20
	// maxRequest keeps below the kernel's limits on arguments, whose errors only a cold start gives.
	maxRequest = 120 << 10
	// forkTimeout is how long a command waits for the interpreter before it starts cold.
	forkTimeout = 5 * time.Second

	childForked, childStale = 'f', 's'
)

// forkServer is a started Python that forks itself for commands.
type forkServer struct {
	children *children
	process  *process
	control  *pipe
	streams  *stdio
	output   *sink
	program  string
	env      []string

	// Set by awaitReady.
	reads *startupReads
	rss   int64
	heap  int64 // the part of rss that is resident in a child from the start
}

// startForkServer returns as soon as the process exists.
func (g *guest) startForkServer(args []string) (*forkServer, error) {
	in := &forkServer{children: g.children, streams: g.newStdio(), output: newSink(nil, 2<<10, demux.Tail)}
	found := false
	for _, name := range []string{"python3", "python"} {
		if !found {
			in.program, found = lookPath(name, g.env["PATH"], g.workdir)
		}
	}
	if !found {
		return nil, errors.New("the image has no python3 in its PATH")
	}
	control, theirs, err := newSocketPair()
	if err != nil {
		return nil, err
	}
	defer unix.Close(theirs)
	in.control = control
	if err := in.streams.connect(in.streams.openInput(0, nil), in.output, nil); err != nil {
		control.Close()
		return nil, err
	}
	attr := g.procAttr(&wire.Exec{}, in.streams, nil)
	attr.Files, in.env = withFile(attr.Files, controlFD, uintptr(theirs)), attr.Env
	in.process, err = g.startLimited(in.program, append([]string{in.program}, args...), attr, 0)
	if in.streams.started(); err != nil {
		control.Close()
		in.streams.finish()
		return nil, explain(err, in.program, attr.Dir)
	}
	return in, nil
}

// awaitReady returns once the modules are imported. After an error the process is gone.
func (in *forkServer) awaitReady(timeout time.Duration) error {
	_ = in.control.file.SetReadDeadline(time.Now().Add(timeout))
	report, err := io.ReadAll(io.LimitReader(in.control, maxReport))
	fields := strings.Split(string(report), "\x00")
	switch {
	case err != nil:
		err = fmt.Errorf("%s was not ready within %v", in.program, timeout)
	case len(report) == 0:
		poll(time.Second, in.process.exited) // it closes the socket before it has said why
		err = errNoReport
	case fields[0] != in.program:
		err = fmt.Errorf("%s only starts %.200s: put that one's folder first in PATH", in.program, fields[0])
	}
	if err != nil {
		in.end()
	}
	in.streams.finish()
	if errors.Is(err, errNoReport) {
		said := in.output.capture.Bytes()
		if in.process.status.Signal() == unix.SIGKILL {
			said = append(said, "it was killed, perhaps for lack of memory"...)
		}
		err = errors.New(cmp.Or(strings.TrimSpace(string(said)), in.program+" ended without a word"))
	}
	in.reads = newStartupReads(fields[1:])
	in.rss, in.heap = readMemory(in.process.pid, "VmHWM"), readMemory(in.process.pid, "RssAnon")
	return err
}

var errNoReport = errors.New("no report")

// end kills the interpreter and whatever it has left. It can be repeated.
func (in *forkServer) end() {
	in.control.Close()
	in.children.spared.CompareAndSwap(int64(in.process.pid), 0)
	in.children.kill(in.process)
	in.children.settle(in.process)
}

// fork is a child of the interpreter's that has been given a command.
type fork struct {
	process *process
	channel *pipe
	onStale func()
	heap    int64   // the interpreter's
	said    [1]byte // zero until the child has answered
}

// fork has a child made, which the guest inherits, and sends it a command. After
// an error that command has not run, and will not.
func (in *forkServer) fork(request []byte, files []uintptr) (_ *fork, err error) {
	begun := time.Now()
	channel, theirs, err := newSocketPair()
	if err != nil {
		return nil, err
	}
	f := &fork{channel: channel, heap: in.heap}
	defer func() {
		if err != nil {
			channel.Close()
		}
	}()
	_ = channel.file.SetDeadline(begun.Add(forkTimeout))
	err = in.control.sendFiles([]byte{0}, uintptr(theirs))
	if unix.Close(theirs); err != nil {
		return nil, err
	}
	in.children.resume(in.process)
	var answer [8]byte
	if _, err := io.ReadFull(channel, answer[:]); err != nil {
		return nil, err
	}
	pid := binary.BigEndian.Uint32(answer[:4]) | binary.BigEndian.Uint32(answer[4:])
	if f.process, err = in.children.adopt(int(pid), begun); err != nil {
		return nil, err
	}
	if err = channel.sendFiles(request, files...); err != nil {
		in.children.kill(f.process)
		in.children.settle(f.process)
		return nil, err
	}
	return f, nil
}

// encodeRequest returns a child.Request.
func encodeRequest(program string, args []string, attr *syscall.ProcAttr) []byte {
	request := make([]byte, 4, 4<<10)
	for _, field := range slices.Concat([]string{attr.Dir, program, strconv.Itoa(len(args))}, args, attr.Env) {
		request = append(append(request, field...), 0)
	}
	binary.BigEndian.PutUint32(request, uint32(len(request)-4))
	return request
}

func (f *fork) answer() byte {
	if f.said[0] == 0 {
		_, _ = nonblocking{f.channel}.Read(f.said[:]) // or else it stays zero
	}
	return f.said[0]
}

// inherited returns how much of the command's resident memory is not its own.
func (f *fork) inherited() int64 {
	if !f.succeeded() {
		return 0
	}
	return f.heap
}

// succeeded is false for nil, and for a child that has started cold.
func (f *fork) succeeded() bool { return f != nil && f.answer() == childForked }

// finish follows the command's end, and reports whether it did run in the fork.
func (f *fork) finish() bool {
	if f == nil {
		return false
	}
	defer f.channel.Close()
	if f.answer() == childStale {
		f.onStale()
	}
	return f.succeeded()
}

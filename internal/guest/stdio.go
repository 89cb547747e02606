//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/demux"
)

// A sink takes one output stream of a command.
type sink struct {
	io.Writer
	capture *demux.Capture // nil if the stream goes straight to the host
}

func newSink(host io.Writer, limit int, keep demux.Keep) *sink {
	if limit == 0 {
		return &sink{Writer: host}
	}
	capture := demux.NewCapture(limit, keep)
	return &sink{capture, capture}
}

// take returns what has been captured, if anything, and adds what was cut to dropped.
func (s *sink) take(dropped *int64) []byte {
	if s == nil || s.capture == nil {
		return nil
	}
	*dropped += s.capture.Dropped()
	return s.capture.Bytes()
}

// stdio connects a command to its input and its sinks.
type stdio struct {
	child    []int // by descriptor; -1 if it is not open
	input    *pipe
	outputs  []*pipe
	pumps    progress
	printed  *atomic.Int64
	terminal bool
	// stdoutFile, if set, takes the place of that pipe.
	stdoutFile *os.File
}

func (g *guest) newStdio() *stdio {
	return &stdio{child: []int{-1, -1, -1}, pumps: progress{closed: make(chan struct{})}, printed: &g.printed}
}

// connect adds the outputs, given the outcome of opening the input. A nil stderr
// gets stdout's own pipe. After an error nothing is left open.
func (s *stdio) connect(inputErr error, stdout, stderr *sink) error {
	err := cmp.Or(inputErr, s.openOutput(1, stdout), s.openOutput(2, stderr))
	if err != nil {
		s.closeChildEnds()
		s.finish()
	}
	return err
}

// openControl gives the command descriptors 3 and 4, and no stdin.
func (s *stdio) openControl(in io.Reader, out io.Writer) error {
	s.child = append(s.child, -1, -1)
	return cmp.Or(s.openInput(0, nil), s.openInput(3, in), s.openOutput(4, &sink{Writer: out}))
}

// openInput gives a nil in /dev/null.
func (s *stdio) openInput(fd int, in io.Reader) (err error) {
	if in == nil {
		// Opened afresh, since a job can change the flags of an open file.
		s.child[fd], err = unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
		return err
	}
	if s.input, s.child[fd], err = newPipe(true); err != nil {
		return err
	}
	go func() {
		// Only a whole input gets an end of file. After a failure the command is
		// killed first, so that it cannot act on a part.
		if _, err := copyBuffered(s.input, in); err == nil {
			s.input.Close()
		}
	}()
	return nil
}

func (s *stdio) openOutput(fd int, to *sink) error {
	if to == nil {
		s.child[fd] = s.child[1]
		return nil
	}
	if fd == 1 && s.stdoutFile != nil {
		return s.lend(fd, s.stdoutFile)
	}
	from, child, err := newPipe(false)
	if err != nil {
		return err
	}
	s.child[fd], s.outputs = child, append(s.outputs, from)
	s.pumps.open.Add(1)
	go s.pump(to, from)
	return nil
}

// pump copies output until finish is called, and then what the pipe holds at
// that moment. The rest comes from processes left in the background: it is read
// and dropped, so that they neither block nor die of SIGPIPE.
func (s *stdio) pump(to io.Writer, from *pipe) {
	defer from.Close()
	counted := countedReader{from, s.printed}
	_, err := copyBuffered(meter{to, &s.pumps}, counted)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = from.file.SetReadDeadline(time.Time{})
		_, _ = copyBuffered(to, s.remainder(from))
	}
	if s.pumps.open.Add(-1) == 0 {
		close(s.pumps.closed)
	}
	for err != nil { // a failed sink leaves the deadline to come
		if _, err = io.Copy(io.Discard, counted); !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		_ = from.file.SetReadDeadline(time.Time{})
	}
}

// countedReader counts the reads that return something.
type countedReader struct {
	from  io.Reader
	reads *atomic.Int64
}

func (r countedReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if n > 0 {
		r.reads.Add(1)
	}
	return n, err
}

// remainder reads what has been written to from, and does not wait for more.
func (s *stdio) remainder(from *pipe) io.Reader {
	if s.terminal {
		// A terminal counts only the first 4 KiB of what it holds.
		const capacity = 128 << 10
		return io.LimitReader(nonblocking{from}, capacity)
	}
	return io.LimitReader(from, int64(from.buffered()))
}

// started lets go of the command's ends, but holds a terminal until finish: once
// nothing has it open it is hung up, even if the command has only redirected itself.
func (s *stdio) started() {
	if !s.terminal {
		s.closeChildEnds()
	}
}

func (s *stdio) closeChildEnds() {
	for _, fd := range slices.Compact(slices.Clone(s.child)) {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

// drain follows the exit of first: see [progress.drain]. A terminal needs none,
// since that exit hangs it up.
func (s *stdio) drain(ctx context.Context, first *process) {
	if s.terminal {
		return
	}
	if s.input != nil {
		s.input.Close()
	}
	s.pumps.drain(ctx, func() bool {
		return slices.ContainsFunc(first.survivors(), func(stat procStat) bool { return stat.working })
	})
}

// finish returns once all that the command wrote has reached the sinks.
func (s *stdio) finish() {
	if s.input != nil {
		s.input.Close()
	}
	for _, output := range s.outputs {
		_ = output.file.SetReadDeadline(time.Unix(1, 0)) // fails if the pump is already done
	}
	if len(s.outputs) > 0 {
		<-s.pumps.closed
	}
	if s.terminal {
		s.closeChildEnds()
	}
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// copyBuffered is io.Copy with a pooled buffer of the size of a pipe.
func copyBuffered(to io.Writer, from io.Reader) (int64, error) {
	buf := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buf)
	return io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buf[:])
}

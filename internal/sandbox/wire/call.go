package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// Backstop is how long the host waits for a guest past a deadline, or after a
// cancellation. Jobs that spin can starve the guest for seconds.
const Backstop = 10 * time.Second

// IO connects a call to its caller. Any field may be nil.
type IO struct {
	In             io.Reader
	Stdout, Stderr io.Writer
	Control        io.Writer // see [Exec.Control]
}

// NotSentError means that the guest certainly never saw the request.
type NotSentError struct{ Err error }

func (e *NotSentError) Error() string { return e.Err.Error() }
func (e *NotSentError) Unwrap() error { return e.Err }

// Call sends req and waits for its reply, which may hold an error of the guest's.
//
// If ctx ends or a reader or writer of the caller fails, the call is cancelled
// in the guest, and Call returns both its reply and that error. If the guest takes
// [Backstop] over that, Call returns the error alone, and the session goes on: see
// [Client.Abandoned]. Any other error with no reply is a *NotSentError, or else the
// session has ended.
//
// With a positive limit, the session is ended if the guest takes Backstop longer
// than that, even over an abandoned call. Time spent in the caller's writers does
// not count towards either.
func (c *Client) Call(ctx context.Context, req *Request, ends IO, limit time.Duration) (*Reply, error) {
	// The guest cannot see for itself a call that it has yet to read.
	quiet := !c.Abandoned()
	if req.Op == OpReset && !quiet {
		return Fail(errAbandoned), nil
	}
	req.ID = c.lastID.Add(1)
	frame, err := encodeRequest(ctx, req, ends.In)
	if err != nil {
		return nil, &NotSentError{err}
	}
	stream, err := c.takeStream()
	if err != nil {
		c.Fail(err)
		return nil, &NotSentError{c.Err()}
	}

	call := c.newCall(req.ID, stream, limit)
	call.grace = max(req.Exec.Grace()-KillGrace, 0)
	if req.More && req.Exec != nil && req.Exec.StdinFile { // the command's own time starts after its input
		ends.In = excusedReader{ends.In, &call.writing}
	}
	defer context.AfterFunc(ctx, func() { call.cancel(ctx.Err()) })()
	reply, err := call.exchange(frame, req.More, ends)
	abandoned := call.stopWaiting()
	if abandoned && (errors.Is(err, errAbandoned) || errors.Is(err, yamux.ErrTimeout)) {
		c.abandoned.Add(1)
		go call.awaitEnd(req.More)
		return nil, *call.cancelled.Load()
	}
	call.finish()
	if err != nil {
		c.Fail(err)
		if errors.Is(err, ErrViolation) {
			return nil, err // even if the guest has hung up since
		}
		return nil, c.Err()
	}
	if req.More || abandoned {
		stream.Close()
	} else {
		c.putStream(stream)
	}
	reply.Clean = reply.Clean && quiet
	if cause := call.cancelled.Load(); cause != nil {
		return reply, *cause
	}
	return reply, nil
}

// Streamed reports whether in is sent after the request. Input that is small
// and cannot block is sent within it.
func Streamed(in io.Reader) bool {
	switch in.(type) {
	case *bytes.Reader, *bytes.Buffer, *strings.Reader:
		return inputSize(in) > ChunkSize
	}
	return in != nil
}

func inputSize(in io.Reader) int { return in.(interface{ Len() int }).Len() }

func encodeRequest(ctx context.Context, req *Request, in io.Reader) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	req.Input, req.More = nil, Streamed(in)
	if in != nil && !req.More {
		req.Input = make([]byte, inputSize(in))
		if _, err := io.ReadFull(in, req.Input); err != nil {
			return nil, err
		}
	}
	return encode(kindRequest, req)
}

type call struct {
	client  *Client
	id      uint64
	stream  *yamux.Stream
	done    chan struct{} // closed once the guest has ended it, or the session is over
	limit   *watchdog     // nil if it has none
	grace   time.Duration // what the caller has granted its command beyond the usual
	writing stopwatch     // time spent in the caller's writers

	cancelled  atomic.Pointer[error]
	resumed    chan struct{} // see pauseIfCancelled
	resumeOnce sync.Once

	mu                  sync.Mutex
	returned, abandoned bool
}

func (c *Client) newCall(id uint64, stream *yamux.Stream, limit time.Duration) *call {
	call := &call{client: c, id: id, stream: stream, done: make(chan struct{}), resumed: make(chan struct{})}
	if limit > 0 {
		call.limit = startWatchdog(limit+Backstop, &call.writing, func() {
			c.Fail(fmt.Errorf("%w: the guest did not end a call within %v of its deadline", ErrViolation, Backstop))
		})
	}
	return call
}

func (c *call) resume() { c.resumeOnce.Do(func() { close(c.resumed) }) }

func (c *call) finish() {
	if c.limit != nil {
		c.limit.stop()
	}
	close(c.done)
}

func (c *call) exchange(request []byte, more bool, ends IO) (*Reply, error) {
	if _, err := c.stream.Write(request); err != nil {
		return nil, err
	}
	if more {
		go c.upload(ends.In)
	}
	for {
		k, n, err := readHeader(c.stream)
		if err != nil {
			return nil, noEOF(err)
		}
		switch k {
		case kindStdout:
			err = c.download(ends.Stdout, n)
		case kindStderr:
			err = c.download(ends.Stderr, n)
		case kindControl:
			err = c.download(ends.Control, n)
		case kindReply:
			reply := new(Reply)
			if err := decode(c.stream, n, reply); err != nil {
				return nil, err
			}
			c.deliver(ends.Stdout, reply.Stdout)
			c.deliver(ends.Stderr, reply.Stderr)
			return reply, nil
		default:
			err = fmt.Errorf("%w: the guest sent a frame of kind %d", ErrViolation, k)
		}
		if err != nil {
			return nil, err
		}
	}
}

// excusedReader runs a stopwatch while it reads.
type excusedReader struct {
	from  io.Reader
	watch *stopwatch
}

func (r excusedReader) Read(p []byte) (int, error) {
	r.watch.start()
	defer r.watch.stop()
	return r.from.Read(p)
}

// upload ends with the input, the stream or a cancellation. It sends the end frame
// only after the whole input, so that the guest never takes a part for the whole.
func (c *call) upload(in io.Reader) {
	buf := getChunk()
	defer chunks.Put(buf)
	for c.cancelled.Load() == nil {
		n, err := in.Read(buf.payload())
		if n > 0 && buf.send(c.stream, kindInput, n) != nil {
			return
		}
		if err == io.EOF { // one that is wrapped is a failure, such as a lost connection
			_ = buf.send(c.stream, kindEnd, 0) // fails if the call is already over
			return
		}
		if err != nil {
			c.cancel(err)
			return
		}
	}
}

func (c *call) download(w io.Writer, n int) error {
	buf := getChunk()
	defer chunks.Put(buf)
	if _, err := io.ReadFull(c.stream, buf[:n]); err != nil {
		return noEOF(err)
	}
	c.deliver(w, buf[:n])
	return c.pauseIfCancelled()
}

func (c *call) deliver(w io.Writer, p []byte) {
	if w == nil || len(p) == 0 {
		return
	}
	c.writing.start()
	_, err := w.Write(p)
	c.writing.stop()
	if err != nil {
		c.cancel(err)
	}
}

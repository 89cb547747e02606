package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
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
// in the guest, and Call returns both its reply and that error. An error with no
// reply is a *NotSentError, or else the session has ended.
//
// With a positive limit, the session is ended if the guest takes [Backstop]
// longer than that. Time spent in the caller's writers does not count.
func (c *Client) Call(ctx context.Context, req *Request, ends IO, limit time.Duration) (*Reply, error) {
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

	call := &call{client: c, id: req.ID, stream: stream, done: make(chan struct{})}
	defer close(call.done)
	if limit > 0 {
		defer call.failAfter(limit + Backstop).stop()
	}
	defer context.AfterFunc(ctx, func() { call.cancel(ctx.Err()) })()

	reply, err := call.exchange(frame, req.More, ends)
	if err != nil {
		c.Fail(err)
		if errors.Is(err, ErrViolation) {
			return nil, err // even if the guest has hung up since
		}
		return nil, c.Err()
	}
	if req.More {
		stream.Close()
	} else {
		c.keepStream(stream)
	}
	if cause := call.cancelled.Load(); cause != nil {
		return reply, *cause
	}
	return reply, nil
}

// encodeRequest puts in into the request if it is small and cannot block.
func encodeRequest(ctx context.Context, req *Request, in io.Reader) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	req.Input, req.More = nil, in != nil
	switch in.(type) {
	case *bytes.Reader, *bytes.Buffer, *strings.Reader:
		if n := in.(interface{ Len() int }).Len(); n <= ChunkSize {
			req.Input, req.More = make([]byte, n), false
			if _, err := io.ReadFull(in, req.Input); err != nil {
				return nil, err
			}
		}
	}
	return encode(kindRequest, req)
}

type call struct {
	client    *Client
	id        uint64
	stream    *yamux.Stream
	done      chan struct{}
	cancelled atomic.Pointer[error]
	writing   stopwatch // time spent in the caller's writers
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

// upload ends with the input or the stream. It sends the end frame only after
// the whole input, so that the guest never takes a part for the whole.
func (c *call) upload(in io.Reader) {
	buf := getChunk()
	defer chunks.Put(buf)
	for {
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
	return nil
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

// cancel asks the guest to end the call, until it has. The request is repeated
// because it travels on another stream, and may overtake the call.
func (c *call) cancel(cause error) {
	if !c.cancelled.CompareAndSwap(nil, &cause) {
		return
	}
	go func() {
		defer c.failAfter(Backstop).stop()
		for wait := 10 * time.Millisecond; ; wait = min(2*wait, time.Second) {
			_, _ = c.client.Call(context.Background(), &Request{Op: OpCancel, Target: c.id}, IO{}, 0)
			select {
			case <-c.done:
				return
			case <-c.client.Done():
				return
			case <-time.After(wait):
			}
		}
	}()
}

func (c *call) failAfter(d time.Duration) *watchdog {
	return startWatchdog(d, &c.writing, func() {
		c.client.Fail(fmt.Errorf("%w: the guest did not end a call within %v of its deadline", ErrViolation, Backstop))
	})
}

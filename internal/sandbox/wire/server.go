package wire

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// Handler answers a call in the guest. Its context ends when the host cancels
// the call or the session ends. It must not use ends after it returns, except
// that a Read of In may still be in progress. In is nil if there is no input.
type Handler func(ctx context.Context, req *Request, ends IO) *Reply

type server struct {
	handle Handler

	mu      sync.Mutex
	cancels map[uint64]context.CancelFunc
}

// Serve is the guest's end of a session. It returns, with conn closed, once the
// session has ended and every handler has returned.
func Serve(conn io.ReadWriteCloser, handle Handler) error {
	defer conn.Close()
	buffered := bufio.NewReaderSize(conn, 64<<10)
	escaped, err := greetHost(buffered, conn)
	if err != nil {
		return err
	}
	var r io.Reader = buffered
	if escaped {
		r = &unescaper{r: r}
	}
	session, err := yamux.Server(muxConn{r, &joiner{w: conn}, conn}, muxConfig())
	if err != nil {
		return err
	}

	s := &server{handle: handle, cancels: map[uint64]context.CancelFunc{}}
	var streams sync.WaitGroup
	defer streams.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return nil //nolint:nilerr // however a session ends, that is its normal end
		}
		streams.Go(func() {
			defer stream.Close()
			for s.serveCall(ctx, stream) {
				stream.Shrink()
			}
		})
	}
}

// serveCall reports whether the stream can carry another call.
func (s *server) serveCall(ctx context.Context, stream *yamux.Stream) bool {
	var req Request
	if k, n, err := readHeader(stream); err != nil || k != kindRequest {
		return false
	} else if err := decode(stream, n, &req); err != nil {
		return false
	}

	frame, err := encode(kindReply, s.dispatch(ctx, &req, stream))
	if err != nil {
		frame, _ = encode(kindReply, Fail(err))
	}
	_, err = stream.Write(frame)
	return err == nil && !req.More
}

func (s *server) dispatch(ctx context.Context, req *Request, stream *yamux.Stream) *Reply {
	switch req.Op {
	case OpPing:
		return &Reply{}
	case OpCancel:
		s.mu.Lock()
		defer s.mu.Unlock()
		if cancel := s.cancels[req.Target]; cancel != nil {
			cancel()
		}
		return &Reply{}
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.mu.Lock()
	s.cancels[req.ID] = cancel
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.cancels, req.ID)
	}()

	frames := new(sync.Mutex)
	ends := IO{Stdout: &output{stream, kindStdout, frames}, Stderr: &output{stream, kindStderr, frames}, Control: &output{stream, kindControl, frames}}
	if req.More {
		ends.In = &input{r: stream}
		context.AfterFunc(ctx, func() { _ = stream.SetReadDeadline(time.Unix(1, 0)) })
	} else if len(req.Input) > 0 {
		ends.In = bytes.NewReader(req.Input)
	}
	return s.handle(ctx, req, ends)
}

// input reads input frames. It returns io.EOF only at the end frame.
type input struct {
	r     io.Reader
	left  int
	ended bool
}

func (in *input) Read(p []byte) (int, error) {
	for in.left == 0 {
		if in.ended {
			return 0, io.EOF
		}
		k, n, err := readHeader(in.r)
		if err != nil {
			return 0, noEOF(err)
		}
		if k != kindInput && k != kindEnd {
			return 0, fmt.Errorf("%w: a frame of kind %d in the input", ErrViolation, k)
		}
		in.left, in.ended = n, k == kindEnd
	}
	n, err := in.r.Read(p[:min(len(p), in.left)])
	in.left -= n
	return n, noEOF(err)
}

// output writes frames of one kind.
type output struct {
	w      io.Writer
	kind   kind
	frames *sync.Mutex // keeps the frames of the outputs whole
}

func (o *output) Write(p []byte) (int, error) {
	buf := getChunk()
	defer chunks.Put(buf)
	o.frames.Lock()
	defer o.frames.Unlock()
	for sent := 0; sent < len(p); {
		n := copy(buf.payload(), p[sent:])
		if err := buf.send(o.w, o.kind, n); err != nil {
			return sent, err
		}
		sent += n
	}
	return len(p), nil
}

package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/spool"
)

// inputWindow is how many messages of input wait for the command. A client that
// keeps to its credit never blocks the socket, so its pongs, its resizes and its
// departure are seen even while the command reads nothing.
const inputWindow = 16

// socket is the server's end of a WebSocket. Reading it yields the client's input.
type socket struct {
	conn  *websocket.Conn
	stall time.Duration
	spool *spool.Spool
	// ctx ends when the client has gone or has broken the protocol.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup

	// writing also covers a ping, which the library would give up on after a few
	// seconds behind a slow write.
	writing sync.Mutex

	resize chan container.TerminalSize
	input  chan []byte // closed at the input's end
	// For Read alone:
	unread []byte
	owed   int // credit that the client has not been given yet
}

// withSocket upgrades c, and ends the WebSocket with do's result or error.
func withSocket[Out any](c *call, do func(*socket) (Out, error)) error {
	if !strings.EqualFold(c.r.Header.Get("Upgrade"), "websocket") {
		return invalid(api.ErrBadRequest, "this route is a WebSocket")
	}
	// The origin has been judged already.
	conn, err := websocket.Accept(upgrader{c.w}, c.r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return invalid(api.ErrBadRequest, "%v", err.Error())
	}
	c.status = http.StatusSwitchingProtocols
	s := &socket{
		conn: conn, stall: c.stall, spool: c.spool, owed: inputWindow,
		input: make(chan []byte, inputWindow), resize: make(chan container.TerminalSize, 1),
	}
	s.ctx, s.cancel = context.WithCancelCause(c.ctx())
	defer s.close()
	c.r = c.r.WithContext(s.ctx)

	out, err := do(s)
	if err == nil {
		return s.send(api.Event[Out]{Type: api.EventResult, Result: &out})
	}
	if cause := context.Cause(s.ctx); errors.Is(cause, api.ErrBadRequest) || errors.Is(cause, api.ErrStalled) {
		err = &api.Error{Kind: api.KindUnknown, Err: cause}
	}
	_ = s.send(api.Event[Out]{Type: api.EventError, Error: api.NewProblem(c.explain(err))}) // it may have gone
	return err
}

// upgrader drops the library's plain-text refusal, so that a problem can be sent.
type upgrader struct{ http.ResponseWriter }

func (u upgrader) Unwrap() http.ResponseWriter { return u.ResponseWriter }
func (u upgrader) Write(p []byte) (int, error) { return len(p), nil }
func (u upgrader) WriteHeader(status int) {
	if status == http.StatusSwitchingProtocols {
		u.ResponseWriter.WriteHeader(status)
	}
}

func (s *socket) close() {
	s.cancel(nil)
	_ = s.conn.Close(websocket.StatusNormalClosure, "") // it waits a few seconds at most
	s.workers.Wait()
}

func (s *socket) readRequest(c *call) (req request, err error) {
	ctx, cancel := context.WithTimeout(s.ctx, s.stall)
	defer cancel()
	_, r, err := s.next(ctx, maxLargeBody)
	if err == nil {
		req, err = c.receive(r)
	}
	if err != nil && !errors.Is(err, api.ErrBodyTooLarge) {
		s.cancel(err)
	}
	return req, err
}

func (s *socket) read(ctx context.Context, limit int64) (websocket.MessageType, []byte, error) {
	kind, r, err := s.next(ctx, limit)
	if err != nil {
		return kind, nil, err
	}
	message, err := io.ReadAll(r)
	return kind, message, err
}

// next applies the limit itself, since the library would close with no event.
func (s *socket) next(ctx context.Context, limit int64) (websocket.MessageType, io.Reader, error) {
	s.conn.SetReadLimit(-1)
	kind, r, err := s.conn.Reader(ctx)
	return kind, &messageReader{r: r, limit: limit}, gone(err)
}

type messageReader struct {
	r           io.Reader
	read, limit int64
}

func (m *messageReader) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	if m.read += int64(n); m.read > m.limit {
		return 0, tooLarge(m.limit)
	}
	if err != io.EOF { //nolint:errorlint // a wrapped one is the connection's end, not the message's
		err = gone(err)
	}
	return n, err
}

// gone hides err's class: an EOF here is not the end of the input.
func gone(err error) error {
	if err == nil {
		return nil
	}
	return errors.New("the client has gone: " + err.Error())
}

// listen starts to read the client's messages, and to check that it is there.
func (s *socket) listen() {
	s.workers.Go(func() { s.cancel(s.receive()) })
	s.workers.Go(func() { s.cancel(s.pingClient()) })
}

func (s *socket) receive() error {
	for ended := false; ; {
		// Not s.ctx, whose end would close the connection before the last event.
		kind, message, err := s.read(context.Background(), api.MaxInputMessage)
		switch {
		case errors.Is(err, api.ErrBodyTooLarge):
			return invalid(api.ErrBadRequest, "%w", err)
		case err != nil:
			return err
		case kind == websocket.MessageBinary && ended:
			return invalid(api.ErrBadRequest, "input came after its end")
		case kind == websocket.MessageBinary:
			select {
			case s.input <- message:
				continue
			case <-s.ctx.Done():
				return nil
			}
		}
		var control api.Control
		switch err := parse(message, &control); {
		case err != nil:
			return err
		case control.Type == api.ControlResize:
			select {
			case <-s.resize: // only the latest size matters
			default:
			}
			s.resize <- control.TerminalSize
		case control.Type != api.ControlEnd:
			return invalid(api.ErrBadRequest, `a message has the type %.40q: want "end" or "resize"`, control.Type)
		case !ended:
			ended = true
			close(s.input)
		}
	}
}

func (s *socket) pingClient() error {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return nil
		case <-ticker.C:
		}
		if err := s.ping(); errors.Is(err, context.DeadlineExceeded) {
			return invalid(api.ErrStalled, "it did not answer a ping")
		} else if err != nil {
			return gone(err)
		}
	}
}

func (s *socket) ping() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), s.stall)
	defer cancel()
	return s.conn.Ping(ctx)
}

// Read gives the first credit only when it is first called. So a client has
// sent no input to a job that found no container, and can ask again.
func (s *socket) Read(p []byte) (int, error) {
	for len(s.unread) == 0 {
		if s.owed >= inputWindow/2 {
			if err := s.send(api.Event[none]{Type: api.EventCredit, Messages: s.owed}); err != nil {
				return 0, err
			}
			s.owed = 0
		}
		select {
		case message, open := <-s.input:
			if !open {
				return 0, io.EOF
			}
			s.unread = message
			s.owed++
		case <-s.ctx.Done():
			return 0, s.ctx.Err()
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *socket) writer(stream byte) writerFunc {
	return func(p []byte) error { return s.write(websocket.MessageBinary, append([]byte{stream}, p...)) }
}

func (s *socket) send(event any) error {
	line, err := api.Line(event)
	if err != nil {
		return err
	}
	if s.spool.IsPlain(line) {
		return s.write(websocket.MessageText, line)
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stalled := time.AfterFunc(s.stall, cancel)
	defer stalled.Stop()
	w, err := s.conn.Writer(ctx, websocket.MessageText)
	if err == nil {
		err = s.spool.Expand(writerFunc(func(p []byte) error {
			stalled.Reset(s.stall)
			_, err := w.Write(p)
			return err
		}), line)
	}
	if err == nil { // a message that is cut short must not end as a whole one
		err = w.Close()
	}
	if err = gone(err); err != nil {
		s.cancel(err)
	}
	return err
}

func (s *socket) write(kind websocket.MessageType, message []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), s.stall)
	defer cancel()
	err := gone(s.conn.Write(ctx, kind, message))
	if err != nil {
		s.cancel(err)
	}
	return err
}

package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

// maxCredit is more than a server gives at once. To use less is harmless.
const maxCredit = 1024

// socket is the client's end of a WebSocket.
type socket struct {
	conn *websocket.Conn
	// credit holds a token for each message of input that the server can take.
	credit chan struct{}
}

// attach sends request, unless it is nil, and joins streams to the server until
// its last event. A Read of streams.Stdin may still be waiting when it returns.
func attach[Out any](ctx context.Context, c *Client, r route, request any, streams api.Streams) (out Out, err error) {
	s, err := c.openSocket(ctx, r, request)
	if err != nil {
		return out, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// This ends the command even while one of the caller's writers is blocked.
	context.AfterFunc(ctx, func() { _ = s.conn.CloseNow() })
	if streams.Stdin != nil {
		go func() {
			if err := s.sendInput(ctx, streams.Stdin); err != nil {
				cancel(err)
			}
		}()
	}
	if streams.Resize != nil {
		go s.sendSizes(ctx, streams.Resize)
	}

	for stalled := false; ; {
		kind, message, err := s.conn.Read(ctx)
		switch {
		case ctx.Err() != nil:
			return out, context.Cause(ctx)
		case err != nil && stalled:
			return out, fmt.Errorf("%w: its output was not read for %v, so the server ended the call", api.ErrStalled, api.StallTimeout)
		case err != nil:
			return out, c.broken(ctx, err)
		case kind == websocket.MessageBinary:
			began := time.Now()
			if err := deliver(message, streams); err != nil {
				return out, err
			}
			stalled = stalled || time.Since(began) > api.StallTimeout
			continue
		}
		var event api.Event[Out]
		switch err := json.Unmarshal(message, &event); {
		case err != nil:
			return out, fmt.Errorf("a message of %s: %w", c.host, err)
		case event.Error != nil:
			return out, event.Error.Err()
		case event.Result != nil:
			return *event.Result, nil
		case event.Type == api.EventCredit:
			s.grant(event.Messages)
		}
	}
}

func (c *Client) openSocket(ctx context.Context, r route, request any) (*socket, error) {
	if r.err != nil {
		return nil, r.err
	}
	first, err := encode(request)
	if err != nil {
		return nil, err
	}
	conn, response, err := websocket.Dial(ctx, c.url(r), &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: c.header()})
	if err != nil {
		if response != nil && response.StatusCode != http.StatusSwitchingProtocols {
			defer response.Body.Close()
			err := c.refusal(response)
			if _, ok := errors.AsType[gatewayError](err); ok { // the request has not been sent
				err = &api.Error{Kind: api.KindNotRun, Err: err}
			}
			return nil, err
		}
		return nil, &api.Error{Kind: api.KindNotRun, Err: c.broken(ctx, err)}
	}
	conn.SetReadLimit(-1) // a result is as large as the caller has asked for
	if request != nil {
		// If this fails, the next read says why: the server may have refused it as too large.
		_ = conn.Write(ctx, websocket.MessageText, first)
	}
	return &socket{conn: conn, credit: make(chan struct{}, maxCredit)}, nil
}

func deliver(message []byte, streams api.Streams) (err error) {
	switch {
	case len(message) == 0:
	case message[0] == api.StreamStdout && streams.Stdout != nil:
		_, err = streams.Stdout.Write(message[1:])
	case message[0] == api.StreamStderr && streams.Stderr != nil:
		_, err = streams.Stderr.Write(message[1:])
	}
	return err
}

func (s *socket) grant(messages int) {
	for range min(messages, maxCredit-len(s.credit)) {
		s.credit <- struct{}{}
	}
}

// sendInput reads only what it has credit for, so none is lost to a command
// that never starts. It returns the input's error; the connection's is the reader's to report.
func (s *socket) sendInput(ctx context.Context, input io.Reader) error {
	buffer := make([]byte, api.MaxInputMessage)
	for {
		select {
		case <-s.credit:
		case <-ctx.Done():
			return nil
		}
		n, err := io.ReadAtLeast(input, buffer, 1)
		switch {
		case errors.Is(err, io.EOF):
			s.control(ctx, api.Control{Type: api.ControlEnd})
			return nil
		case err != nil:
			return fmt.Errorf("read the input: %w", err)
		}
		_ = s.conn.Write(ctx, websocket.MessageBinary, buffer[:n]) // a broken connection gives no more credit
	}
}

func (s *socket) sendSizes(ctx context.Context, sizes <-chan container.TerminalSize) {
	for {
		select {
		case size, open := <-sizes:
			if !open {
				return
			}
			s.control(ctx, api.Control{Type: api.ControlResize, TerminalSize: size})
		case <-ctx.Done():
			return
		}
	}
}

func (s *socket) control(ctx context.Context, message api.Control) {
	text, _ := json.Marshal(message)                   // it holds only a constant and numbers
	_ = s.conn.Write(ctx, websocket.MessageText, text) // the reader reports a broken connection
}

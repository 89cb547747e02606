package wire

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

const maxIdleStreams = 8

var errClosed = errors.New("the stream was closed")

// Client is the host's end of a session. It is safe for concurrent use.
type Client struct {
	session *yamux.Session
	version int
	lastID  atomic.Uint64
	idle    chan *yamux.Stream

	received  atomic.Int64 // bytes
	abandoned atomic.Int32 // calls

	mu    sync.Mutex
	cause error // why the session ended; the first one stays
}

// Connect greets the guest on conn, which it owns from then on. Closing conn
// must unblock its Read and Write. ctx covers the greeting only.
func Connect(ctx context.Context, conn io.ReadWriteCloser, escape bool) (*Client, error) {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	r := bufio.NewReaderSize(conn, 32<<10)
	version, err := greetGuest(r, conn, escape)
	if !stop() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}

	c := &Client{version: version, idle: make(chan *yamux.Stream, maxIdleStreams)}
	var w io.Writer = conn
	if escape {
		w = &escaper{w: conn}
	}
	config := muxConfig()
	config.StreamCloseTimeout = time.Minute // frees a stream that the guest never closes
	c.session, err = yamux.Client(muxConn{&causeReader{&screen{r: r}, c}, &joiner{w: w}, conn}, config)
	return c, err
}

// Version returns the guest's protocol version.
func (c *Client) Version() int { return c.version }

// Received counts the bytes that the guest has sent. It rises while the guest lives,
// even if an answer waits behind much output.
func (c *Client) Received() int64 { return c.received.Load() }

// Abandoned reports whether the guest may still be at work on a call whose caller
// has returned. For as long, [OpReset] fails and no reply is [Reply.Clean].
func (c *Client) Abandoned() bool { return c.abandoned.Load() > 0 }

// Done is closed when the session has ended.
func (c *Client) Done() <-chan struct{} { return c.session.CloseChan() }

// Err returns why the session ended, or nil while it lasts.
func (c *Client) Err() error {
	if !c.session.IsClosed() {
		return nil
	}
	return c.note(errClosed)
}

// Fail ends the session. Calls in progress return cause.
func (c *Client) Fail(cause error) {
	_ = c.note(cause)
	c.session.Close()
}

// note records cause unless there is an earlier one, and returns the first.
func (c *Client) note(cause error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause == nil {
		c.cause = cause
	}
	return c.cause
}

func (c *Client) takeStream() (*yamux.Stream, error) {
	if err := c.Err(); err != nil {
		return nil, err
	}
	select {
	case stream := <-c.idle:
		return stream, nil
	default:
		return c.session.OpenStream()
	}
}

func (c *Client) putStream(stream *yamux.Stream) {
	stream.Shrink()
	select {
	case c.idle <- stream:
	default:
		stream.Close()
	}
}

// causeReader records the error that ends a session, which yamux only logs.
type causeReader struct {
	r      io.Reader
	client *Client
}

func (r *causeReader) Read(p []byte) (int, error) {
	n, err := r.r.Read(p)
	r.client.received.Add(int64(n))
	if errors.Is(err, io.EOF) {
		_ = r.client.note(errClosed)
	} else if err != nil {
		_ = r.client.note(fmt.Errorf("the stream broke: %w", err))
	}
	return n, err
}

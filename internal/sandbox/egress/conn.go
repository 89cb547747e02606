package egress

import (
	"context"
	"errors"
	"net"
	"time"
)

// ErrAborted is to a [Conn] what a reset is to TCP.
var ErrAborted = errors.New("the connection was aborted")

// Conn is one end of a connection in memory. Unlike a [net.Pipe] and like TCP,
// its two directions end apart, and a break differs from an end.
type Conn struct {
	net.Conn          // for reading
	out      net.Conn // for writing
	peer     *Conn

	// open ends when this end is closed. Its cause tells an abort.
	open context.Context
	end  context.CancelCauseFunc
}

// Pipe returns the two ends of a connection.
func Pipe() (a, b *Conn) {
	a, b = new(Conn), new(Conn)
	for _, c := range [][2]*Conn{{a, b}, {b, a}} {
		c[0].Conn, c[1].out = net.Pipe()
		c[0].peer = c[1]
		c[0].open, c[0].end = context.WithCancelCause(context.Background())
	}
	return a, b
}

func (c *Conn) Read(p []byte) (int, error)  { return c.explain(c.Conn.Read(p)) }
func (c *Conn) Write(p []byte) (int, error) { return c.explain(c.out.Write(p)) }

func (c *Conn) explain(n int, err error) (int, error) {
	if err != nil && errors.Is(context.Cause(c.peer.open), ErrAborted) {
		err = ErrAborted
	}
	return n, err
}

// CloseWrite gives the other end an EOF.
func (c *Conn) CloseWrite() error { return c.out.Close() }

// Close ends both directions.
func (c *Conn) Close() error {
	c.end(nil)
	c.out.Close()
	return c.Conn.Close()
}

// Abort is Close, but the other end gets [ErrAborted]. After Close it does nothing.
func (c *Conn) Abort() {
	c.end(ErrAborted)
	c.Close()
}

// SetWriteDeadline implements [net.Conn].
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.out.SetWriteDeadline(t) }

// SetDeadline implements [net.Conn].
func (c *Conn) SetDeadline(t time.Time) error {
	_ = c.out.SetWriteDeadline(t) // it fails once that direction has ended
	return c.SetReadDeadline(t)
}

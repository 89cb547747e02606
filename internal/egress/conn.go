package egress

import (
	"net"
	"sync"
	"time"
)

// Conn is one end of a connection in memory. Unlike a [net.Pipe], its two
// directions end apart, as TCP's do.
type Conn struct {
	net.Conn          // for reading
	out      net.Conn // for writing

	once   sync.Once
	closed chan struct{}
}

// Pipe returns the two ends of a connection.
func Pipe() (*Conn, *Conn) {
	aIn, bOut := net.Pipe()
	bIn, aOut := net.Pipe()
	return &Conn{Conn: aIn, out: aOut, closed: make(chan struct{})}, &Conn{Conn: bIn, out: bOut, closed: make(chan struct{})}
}

func (c *Conn) Write(p []byte) (int, error) { return c.out.Write(p) }

// CloseWrite gives the other end an EOF.
func (c *Conn) CloseWrite() error { return c.out.Close() }

// Close ends both directions.
func (c *Conn) Close() error {
	c.once.Do(func() { close(c.closed) })
	c.out.Close()
	return c.Conn.Close()
}

// SetWriteDeadline implements [net.Conn].
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.out.SetWriteDeadline(t) }

// SetDeadline implements [net.Conn].
func (c *Conn) SetDeadline(t time.Time) error {
	_ = c.out.SetWriteDeadline(t) // it fails once that direction has ended
	return c.SetReadDeadline(t)
}

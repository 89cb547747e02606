//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// tunnels hands the connections made to some ports of the loopback to the host.
// It reads none of their bytes: what they may reach is the host's decision.
type tunnels struct {
	ports    []int
	accepted chan arrival

	// Under guest.calls, held for writing:
	listeners []*net.TCPListener
	hangUp    context.CancelFunc
}

// arrival is a connection, with a context that ends at the next reset.
type arrival struct {
	conn *net.TCPConn
	open context.Context
}

func (t *tunnels) listen() error {
	var open context.Context
	open, t.hangUp = context.WithCancel(context.Background())
	for _, port := range t.ports {
		for _, ip := range []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback} {
			listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip, Port: port})
			if err == nil {
				t.listeners = append(t.listeners, listener)
				go t.accept(open, listener)
			} else if ip.To4() != nil { // many containers have no IPv6
				return fmt.Errorf("offer port %d: %w", port, err)
			}
		}
	}
	return nil
}

// without runs reset with no socket of the guest's own, which it would take for a job's.
func (t *tunnels) without(reset func() error) error {
	if len(t.ports) == 0 {
		return reset()
	}
	t.hangUp()
	for _, listener := range t.listeners {
		listener.Close()
	}
	t.listeners = nil
	return cmp.Or(reset(), t.listen())
}

func (t *tunnels) accept(open context.Context, listener *net.TCPListener) {
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors or memory, for now
			continue
		}
		select {
		case t.accepted <- arrival{conn, open}:
		case <-open.Done():
			abort(conn)
		}
	}
}

// abort closes with a reset, which leaves no socket behind and which the job
// cannot take for a proper end.
func abort(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	conn.Close()
}

// carry answers a [wire.OpTunnel].
func (t *tunnels) carry(ctx context.Context, ends wire.IO) (err error) {
	var a arrival
	select {
	case a = <-t.accepted:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() {
		if err != nil {
			abort(a.conn)
		}
		a.conn.Close()
	}()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(a.open, func() { cancel(nil) })()
	defer context.AfterFunc(ctx, func() { abort(a.conn) })()

	port := a.conn.LocalAddr().(*net.TCPAddr).AddrPort().Port()
	if _, err := ends.Stderr.Write(binary.BigEndian.AppendUint16(nil, port)); err != nil {
		return err
	}
	delivered := make(chan struct{})
	go func() {
		if _, err := copyBuffered(a.conn, ends.In); err != nil {
			cancel(err)
			return
		}
		_ = a.conn.CloseWrite()
		close(delivered)
	}()
	if _, err := copyBuffered(ends.Stdout, a.conn); err != nil {
		return err
	}
	if _, err := ends.Stderr.Write([]byte{0}); err != nil {
		return err
	}
	// The job has ended its side. Only a probe tells whether it still listens.
	_ = a.conn.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second})
	for tick := time.Tick(time.Second); !wasReset(a.conn); {
		select {
		case <-tick:
		case <-delivered:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func wasReset(conn *net.TCPConn) bool {
	var code int
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { code, _ = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR) })
	}
	return code != 0
}

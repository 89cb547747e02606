//go:build linux

package main

import (
	"context"
	"net"
	"net/netip"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// forward joins a call to a port of the loopback, on IPv4 or else IPv6: servers
// that listen on "localhost" pick either.
func forward(ctx context.Context, port int, ends wire.IO) error {
	var dialer net.Dialer
	dial := func(addr netip.Addr) (*net.TCPConn, error) {
		return dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(addr, uint16(port)))
	}
	conn, err := dial(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	if err != nil {
		var v6Err error
		if conn, v6Err = dial(netip.IPv6Loopback()); v6Err != nil {
			return err
		}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	go func() {
		if ends.In != nil {
			if _, err := copyBuffered(conn, ends.In); err != nil {
				return
			}
		}
		_ = conn.CloseWrite()
	}()
	_, err = copyBuffered(ends.Stdout, conn)
	return err
}

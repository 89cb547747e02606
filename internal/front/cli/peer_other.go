//go:build !linux

package cli

import "net"

// checkPeer has no way to learn here whose a TCP connection is.
func checkPeer(net.Conn) error { return nil }

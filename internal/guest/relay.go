//go:build linux

package main

import (
	"fmt"
	"net"
	"os"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// runRelay keeps a container running for as long as PID 1 of its neighbour does.
// With a port it also listens there, for another pod's probe.
func runRelay(port []string) error {
	if len(port) > 0 {
		listener, err := net.Listen("tcp", ":"+port[0]) // the kernel completes a connection unasked
		if err != nil {
			return err
		}
		defer listener.Close()
	}
	fd, err := dialInit()
	if err == nil {
		err = greet(fd, greetRelay, nil)
	}
	if err != nil {
		return fmt.Errorf("connect to PID 1: %w", err)
	}
	awaitClose(fd)
	return nil
}

// followRelay ends PID 1 with its relay, without which no host can reach it. That
// spares a pod its grace period, since PID 1 heeds no signal.
func followRelay(conn *net.UnixConn) {
	_, _ = conn.Read(make([]byte, 1))
	fmt.Fprintln(os.Stderr, "warmpool guest:", wire.ModeRelay, "has ended")
	os.Exit(1)
}

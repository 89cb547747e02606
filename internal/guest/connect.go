//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// socketName is abstract, so it needs no writable folder and no job can unlink it.
const socketName = "@warmpool"

// runConnect hands its stdin and stdout to PID 1, which spares a copy of every
// byte. It then waits, because the engine ends the stream when it exits.
func runConnect() error {
	fd, err := dialInit()
	if err != nil {
		return fmt.Errorf("connect to PID 1: %w", err)
	}
	if err := unix.Sendmsg(fd, []byte{0}, unix.UnixRights(0, 1), nil, 0); err != nil {
		return fmt.Errorf("hand over the stream: %w", err)
	}
	for {
		if _, err := unix.Read(fd, make([]byte, 1)); !errors.Is(err, unix.EINTR) {
			return nil
		}
	}
}

// dialInit retries for a few seconds, since PID 1 may not be listening yet.
func dialInit() (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	for wait := time.Millisecond; ; wait *= 2 {
		err = unix.Connect(fd, &unix.SockaddrUnix{Name: socketName})
		if err == nil || wait > 2*time.Second {
			return fd, err
		}
		time.Sleep(wait)
	}
}

//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// socketName is abstract, so it needs no writable folder and no job can unlink it.
const socketName = "@warmpool"

// The first byte on that socket says who has come.
const greetStream, greetRelay = 0, 1

// runConnect hands its stdin and stdout to PID 1, which spares a copy of every
// byte. It then waits, because the engine ends the stream when it exits.
func runConnect() error {
	fd, err := dialInit()
	if err != nil {
		return fmt.Errorf("connect to PID 1: %w", err)
	}
	if err := greet(fd, greetStream, unix.UnixRights(0, 1)); err != nil {
		return fmt.Errorf("hand over the stream: %w", err)
	}
	awaitClose(fd)
	return nil
}

// greet says who has come, with credentials that the kernel has checked.
func greet(fd int, greeting byte, rights []byte) error {
	self := &unix.Ucred{Pid: int32(os.Getpid()), Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid())}
	return unix.Sendmsg(fd, []byte{greeting}, append(unix.UnixCredentials(self), rights...), nil, 0)
}

func awaitClose(fd int) {
	for {
		if _, err := unix.Read(fd, make([]byte, 1)); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// dialInit retries, since PID 1 may not be listening yet.
func dialInit() (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	for wait, start := time.Millisecond, time.Now(); ; wait = min(2*wait, 100*time.Millisecond) {
		err = unix.Connect(fd, &unix.SockaddrUnix{Name: socketName})
		if err == nil || time.Since(start) > wire.FirstLinger {
			return fd, err
		}
		time.Sleep(wait)
	}
}

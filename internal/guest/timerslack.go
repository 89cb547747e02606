//go:build linux

package main

import (
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// While any goroutine runs, the Go runtime's monitor thread wakes every 20 µs.
// That was a third of the guest's CPU time for a short command. The kernel lets
// a thread's sleeps run late by its timer slack, but a thread can only be given
// one by its creator, and the monitor starts before main.
const (
	monitorSlack = 2 * time.Millisecond
	normalSlack  = 50 * time.Microsecond // the kernel's default
)

// calmMonitor starts the program again with monitorSlack, unless it already
// has it. If that cannot be done, the guest is only slower.
func calmMonitor() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if slack() != monitorSlack {
		if setSlack(monitorSlack); slack() == monitorSlack {
			fmt.Fprintln(os.Stderr, "warmpool guest:", unix.Exec(wire.GuestPath, os.Args, os.Environ()))
		}
	}
	setSlack(normalSlack)
}

func slack() time.Duration {
	ns, _ := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	return time.Duration(ns)
}

// setSlack applies to the calling thread, and to what it starts.
func setSlack(slack time.Duration) { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0) }

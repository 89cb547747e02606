//go:build linux

// Guest is the program inside every container. It starts and kills commands,
// moves files and resets the container, on the host's orders (see package wire).
//
// It runs as the same user as its jobs and with no more privilege, and must
// outlast whatever they do: see harden.go. It needs nothing from the image.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/warmpool/warmpool/internal/wire"
)

func main() {
	// One processor fixes the number of threads, and keeps forks apart from
	// the writing of executables ("text file busy").
	runtime.GOMAXPROCS(1)
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "warmpool guest:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 2 && args[0] == wire.ModeProcess {
		return runProcess(args[1])
	}
	if len(args) == 1 {
		switch args[0] {
		case wire.ModeInit:
			return runInit()
		case wire.ModeConnect:
			return runConnect()
		case wire.ModeSolo:
			return runSolo(wire.GuestPath)
		case modeState:
			return runState()
		}
	}
	return errors.New("this program is started by warmpool, not by hand")
}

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
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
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
	mode := ""
	if len(args) > 0 {
		mode, args = args[0], args[1:]
	}
	switch n := len(args); {
	case mode == wire.ModeInit && n == 2:
		linger, lingerErr := time.ParseDuration(args[0])
		first, firstErr := time.ParseDuration(args[1])
		if err := errors.Join(lingerErr, firstErr); err != nil {
			return err
		}
		return runInit(linger, first)
	case mode == wire.ModeTrial && n == 0:
		return runInit(0, 0)
	case mode == wire.ModeConnect && n == 0:
		return runConnect()
	case mode == wire.ModeSolo && n == 0:
		return runSolo(wire.GuestPath, "/tmp")
	case mode == wire.ModeProcess && n == 1:
		return runProcess(args[0])
	case mode == wire.ModePrepare && n >= 4 && n%2 == 0:
		return runPrepare(args)
	case mode == modeLimit && n >= 3:
		return runLimited(args[0], args[1], args[2:])
	case mode == wire.ModeRelay && n <= 1:
		return runRelay(args)
	case mode == wire.ModeProbe && n == 1 && args[0] == wire.ProbeHost:
		return printConnects()
	case mode == wire.ModeProbe && n == 1 && args[0] == wire.ProbeMounts:
		return printMounts()
	case mode == wire.ModeProbe && n >= 2:
		return runProbe(args[0], args[1], args[2:])
	case mode == modeState && n == 0:
		return runState()
	}
	return errors.New("this program is started by warmpool, not by hand")
}

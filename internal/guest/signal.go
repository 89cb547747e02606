//go:build linux

package main

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// signal sends the signal of that name to a command's tree. first is nil if it has none.
func (g *guest) signal(first *process, name string) error {
	switch sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")); {
	case sig == 0:
		return fmt.Errorf("signal %.20q: want a name such as TERM or KILL: %w", name, unix.EINVAL)
	case first == nil:
	case sig == unix.SIGKILL:
		g.children.kill(first)
	default:
		g.writers.enter() // or the end of a pause would undo a SIGSTOP
		defer g.writers.leave()
		g.children.signal(first, sig)
	}
	return nil
}

// signalExec answers a [wire.OpSignalExec].
func (g *guest) signalExec(req *wire.Request) error {
	found, _ := g.handles.Load(req.Target)
	first, _ := found.(*process)
	return g.signal(first, req.Signal)
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// killTimeout is how long a process may take to die of SIGKILL.
const killTimeout = 5 * time.Second

var errSurvivor = fmt.Errorf("a process survived SIGKILL for %v", killTimeout)

// everything stands for the processes of all commands.
var everything *process

// stop answers a [wire.OpStop].
func (g *guest) stop(ctx context.Context, grace time.Duration, kill bool) error {
	g.children.terminate(ctx, everything, grace)
	if !kill || ctx.Err() != nil {
		return ctx.Err()
	}
	if !poll(killTimeout, func() bool { return g.children.signal(everything, unix.SIGKILL) == 0 && g.jobs.allEnded() }) {
		return errSurvivor
	}
	return nil
}

// terminate sends SIGTERM to a command's tree, and waits until it is gone,
// grace is over or ctx ends.
func (c *children) terminate(ctx context.Context, tree *process, grace time.Duration) {
	c.signal(tree, unix.SIGTERM)
	c.signal(tree, unix.SIGCONT) // a stopped process cannot act on SIGTERM
	poll(grace, func() bool { return ctx.Err() != nil || c.signal(tree, 0) == 0 })
}

// kill sends SIGKILL to a command's tree until none of it is left.
func (c *children) kill(tree *process) {
	poll(killTimeout, func() bool { return c.signal(tree, unix.SIGKILL) == 0 })
}

// killAll ends every process of every job, and returns once it is certain that none is left.
func (c *children) killAll(timeout time.Duration) error {
	if !poll(timeout, func() bool { return !c.anyLeft() || c.signal(everything, unix.SIGKILL) == 0 && !c.anyLeft() }) {
		return errSurvivor
	}
	return nil
}

// signal sends sig to a command's tree, and returns how many processes there were.
// One that has taken another uid counts, even if it may not be signalled.
//
// A process that keeps forking and exiting outruns any one listing. So SIGKILL goes
// on while new ones appear, and the dead, which are not reaped, use up its room.
func (c *children) signal(tree *process, sig unix.Signal) int {
	const maxRounds = 64
	c.mu.Lock()
	defer c.mu.Unlock()
	signalled := map[int]bool{}
	for range maxRounds {
		pids, err := listPids()
		if err != nil {
			return 1 // unknown, so the caller tries again
		}
		before := len(signalled)
		for _, pid := range pids {
			if !signalled[pid] && c.isOfJob(pid, tree) && c.stillRuns(pid, unix.Kill(pid, sig)) {
				signalled[pid] = true
			}
		}
		if sig != unix.SIGKILL || len(signalled) == before {
			break
		}
	}
	return len(signalled)
}

// signalEach sends sig to those of pids that are a job's, and lets them act on it.
func (c *children) signalEach(pids []int, sig unix.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pid := range pids {
		if c.isOfJob(pid, everything) && unix.Kill(pid, sig) == nil && sig != unix.SIGKILL {
			_ = unix.Kill(pid, unix.SIGCONT) // it may have ended
		}
	}
}

// stillRuns reads the outcome of a signal. What another user's guest has started is that guest's to end.
func (c *children) stillRuns(pid int, signalErr error) bool {
	return signalErr == nil || errors.Is(signalErr, unix.EPERM) && c.descends(pid)
}

// isOfJob leaves out `guest connect`, which a guest with CAP_KILL could reach.
func (c *children) isOfJob(pid int, tree *process) bool {
	return !c.isOwn(pid) && (tree == everything || tree.includes(pid)) && c.owns(pid) && !isConnect(pid)
}

// owns reports whether the guest may signal pid. A guest that is not PID 1
// shares its namespace with strangers, and signals only its descendants.
func (c *children) owns(pid int) bool {
	return c.self == 1 || c.descends(pid)
}

func (c *children) descends(pid int) bool {
	for ok := true; ok && pid > 0; pid, ok = parentOf(pid) {
		if pid == c.self {
			return true
		}
	}
	return false
}

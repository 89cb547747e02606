//go:build linux

package main

import (
	"context"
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

// signal sends sig to a command's tree, and returns how many processes got it.
func (c *children) signal(tree *process, sig unix.Signal) int {
	pids, err := listPids()
	if err != nil {
		return 1 // unknown, so the caller tries again
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	count := 0
	for _, pid := range pids {
		if pid != c.self && (tree == everything || tree.includes(pid)) && c.owns(pid) && unix.Kill(pid, sig) == nil {
			count++
		}
	}
	return count
}

// owns reports whether the guest may signal pid. A guest that is not PID 1
// shares its namespace with strangers, and signals only its descendants.
func (c *children) owns(pid int) bool {
	if c.self == 1 {
		return true
	}
	for ok := true; ok && pid > 1; pid, ok = parentOf(pid) {
		if pid == c.self {
			return true
		}
	}
	return false
}

//go:build linux

package main

import (
	"bytes"
	"context"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// killPatience is how long a process may take to die of SIGKILL.
const killPatience = 5 * time.Second

// everything stands for the processes of all commands.
var everything *process

// terminate sends SIGTERM to a command's tree, and waits until it is gone,
// grace is over or ctx ends.
func (c *children) terminate(ctx context.Context, tree *process, grace time.Duration) {
	c.signal(tree, unix.SIGTERM)
	c.signal(tree, unix.SIGCONT) // a stopped process cannot act on SIGTERM
	poll(grace, func() bool { return ctx.Err() != nil || c.signal(tree, 0) == 0 })
}

// kill sends SIGKILL to a command's tree until none of it is left.
func (c *children) kill(tree *process) {
	poll(killPatience, func() bool { return c.signal(tree, unix.SIGKILL) == 0 })
	c.mu.Lock()
	defer c.mu.Unlock()
	for pid, p := range c.running {
		if p == tree && pid != p.pid {
			delete(c.running, pid) // reaped by its own parent
		}
	}
}

// signal sends sig to a command's tree, and returns how many processes got it.
func (c *children) signal(tree *process, sig unix.Signal) int {
	proc, err := os.Open("/proc")
	if err != nil {
		return 1 // unknown, so the caller tries again
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(-1)

	c.mu.Lock()
	defer c.mu.Unlock()
	count := 0
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil || pid == c.self || tree != everything && !tree.includes(pid) || !c.owns(pid) {
			continue
		}
		if unix.Kill(pid, sig) != nil {
			continue
		}
		count++
		if sig == unix.SIGKILL && tree != everything && c.running[pid] == nil {
			c.running[pid] = tree // so that its CPU time is counted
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

// parentOf reads "PID (NAME) STATE PPID …", where NAME may hold anything.
func parentOf(pid int) (int, bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if err != nil || len(fields) < 2 {
		return 0, false
	}
	parent, err := strconv.Atoi(string(fields[1]))
	return parent, err == nil
}

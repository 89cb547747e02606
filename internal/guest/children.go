//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// children starts processes and reaps them, orphans too, with no thread for each.
type children struct {
	self     int
	oomScore *os.File // nil if it cannot be set
	ownScore []byte

	// mu is held from a fork until its child is in running, so that the reaper
	// never meets an unknown child.
	mu      sync.Mutex
	started uint32
	running map[int]*process // by pid: first processes, and descendants being killed
}

// process is a command's first process.
type process struct {
	pid   int
	tag   uint64
	begun time.Time
	done  chan struct{}

	// Set before done is closed.
	status unix.WaitStatus
	wall   time.Duration
	// Under children.mu.
	cpu    time.Duration
	maxRSS int64
}

func newChildren() *children {
	c := &children{self: os.Getpid(), running: map[int]*process{}}
	const score = "/proc/self/oom_score_adj"
	if c.ownScore, _ = os.ReadFile(score); len(c.ownScore) > 0 {
		c.oomScore, _ = os.OpenFile(score, os.O_WRONLY, 0)
	}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() {
		for range exits {
			c.reap()
		}
	}()
	return c
}

// start runs a program in a session of its own. Two marks are set on the guest
// for the child to inherit, since setting them afterwards would race its forks:
// the highest OOM score, so that the kernel never picks the guest, and a tag
// in the obsolete RLIMIT_LOCKS, by which its descendants are found.
func (c *children) start(path string, args []string, attr *syscall.ProcAttr) (*process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.started++
	p := &process{tag: uint64(c.self)<<32 | uint64(c.started), begun: time.Now(), done: make(chan struct{})}
	if err := setTag(p.tag); err != nil {
		return nil, fmt.Errorf("tag the command: %w", err)
	}
	if c.oomScore != nil {
		_, _ = c.oomScore.WriteString("1000")
		defer c.oomScore.Write(c.ownScore) //nolint:errcheck // lowering it back is always allowed
	}

	// Whichever thread forks, the child must not inherit monitorSlack.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	setSlack(normalSlack)

	attr.Sys.Setsid = true
	var err error
	if p.pid, err = syscall.ForkExec(path, args, attr); err != nil {
		return nil, err
	}
	c.running[p.pid] = p
	return p, nil
}

// reap collects every child that has exited, and reports whether any is left.
func (c *children) reap() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		var status unix.WaitStatus
		var usage unix.Rusage
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, &usage)
		if pid <= 0 {
			return !errors.Is(err, unix.ECHILD)
		}
		p := c.running[pid]
		if p == nil || status.Stopped() { // a child that asks to be traced reports its stops
			continue
		}
		delete(c.running, pid)
		p.cpu += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		p.maxRSS = max(p.maxRSS, usage.Maxrss<<10)
		if pid == p.pid {
			p.status, p.wall = status, time.Since(p.begun)
			close(p.done)
		}
	}
}

func (c *children) usage(p *process) (cpu time.Duration, maxRSS int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return p.cpu, p.maxRSS
}

// waitNone waits until the guest has no child, which for PID 1 means that no
// process of any job is left.
func (c *children) waitNone() error {
	if !poll(killPatience, func() bool { return !c.reap() }) {
		return fmt.Errorf("a process survived SIGKILL for %v", killPatience)
	}
	return nil
}

// poll calls done, ever less often, until it is true or patience has run out.
func poll(patience time.Duration, done func() bool) bool {
	deadline := time.Now().Add(patience)
	for wait := 100 * time.Microsecond; !done(); wait = min(2*wait, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(wait)
	}
	return true
}

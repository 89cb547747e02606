//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// children starts processes and reaps them, orphans too, with no thread for each.
type children struct {
	self     int
	oomScore *os.File // nil if it cannot be set
	ownScore []byte

	// launching is held while the guest has a command's own ends of its pipes, so
	// that commands which wait for their turn use no descriptors. It comes before mu.
	launching sync.Mutex

	// mu is held from a fork until its child is in commands, so that the reaper
	// never meets an unknown child.
	mu       sync.Mutex
	started  uint32
	commands []*process // from their start until they are settled
	// spared is the preloaded interpreter, if one runs. It is a child, but of no job.
	spared atomic.Int64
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
	cpu     time.Duration
	maxRSS  int64
	written int64 // bytes of files
}

func newChildren() *children {
	c := &children{self: os.Getpid()}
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
func (c *children) start(path string, args []string, attr *syscall.ProcAttr, stack int64) (*process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	p := c.newProcess()
	if err := setTag(0, p.tag); err != nil {
		return nil, fmt.Errorf("tag the command: %w", err)
	}
	restoreStack, err := lendStack(stack)
	if err != nil {
		return nil, err
	}
	defer restoreStack()
	if c.oomScore != nil {
		_, _ = c.oomScore.WriteString("1000")
		defer c.oomScore.Write(c.ownScore) //nolint:errcheck // lowering it back is always allowed
	}

	// Whichever thread forks, the child must not inherit monitorSlack.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	setSlack(normalSlack)

	attr.Sys.Setsid = true
	if p.pid, err = syscall.ForkExec(path, args, attr); err != nil {
		return nil, err
	}
	c.commands = append(c.commands, p)
	return p, nil
}

// newProcess needs c.mu.
func (c *children) newProcess() *process {
	c.started++
	return &process{tag: uint64(c.self)<<32 | uint64(c.started), begun: time.Now(), done: make(chan struct{})}
}

// adopt makes a command of an orphan that has started nothing yet.
func (c *children) adopt(pid int, begun time.Time) (*process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !isChild(pid) {
		return nil, unix.ECHILD
	}
	p := c.newProcess()
	if err := setTag(pid, p.tag); err != nil {
		return nil, err
	}
	p.pid, p.begun, c.commands = pid, begun, append(c.commands, p)
	return p, nil
}

// spare takes a process out of what counts as a job's.
func (c *children) spare(p *process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !p.exited() {
		c.spared.Store(int64(p.pid))
	}
}

// resume lets a process go on that a job has stopped.
func (c *children) resume(p *process) {
	c.mu.Lock() // keeps the reaper off it, so the pid is no other's
	defer c.mu.Unlock()
	if !p.exited() {
		_ = unix.Kill(p.pid, unix.SIGCONT)
	}
}

// reap collects every child that has exited.
func (c *children) reap() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reapLocked()
}

// anyLeft reports whether any process of any job is left.
func (c *children) anyLeft() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.anyLeftLocked()
}

// anyLeftLocked cannot be raced by forks. Each such process is a child of the guest's
// or descends from one, and that one stays listed, dead or alive, until it is reaped.
func (c *children) anyLeftLocked() bool {
	hasChild := c.reapLocked()
	if !hasChild || c.spared.Load() == 0 {
		return hasChild
	}
	pids, err := listPids()
	return err != nil || slices.ContainsFunc(pids, func(pid int) bool { return !c.isOwn(pid) && isChild(pid) })
}

// isOwn reports whether pid is the guest or its preloaded interpreter.
func (c *children) isOwn(pid int) bool { return pid == c.self || int64(pid) == c.spared.Load() }

func isChild(pid int) bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) == nil
}

// reapLocked reports whether any child is left.
func (c *children) reapLocked() bool {
	for {
		pid, err := peekExited()
		if pid == 0 {
			return !errors.Is(err, unix.ECHILD)
		}
		p := c.commandOf(pid) // while the zombie still has its tag
		var status unix.WaitStatus
		var usage unix.Rusage
		reaped, _ := unix.Wait4(pid, &status, unix.WNOHANG|unix.WALL, &usage)
		if reaped != pid || status.Stopped() { // a child that asks to be traced reports its stops
			continue
		}
		if c.spared.CompareAndSwap(int64(pid), 0); p == nil {
			continue
		}
		p.cpu += cpuOf(&usage)
		p.written += usage.Oublock * 512
		p.maxRSS = max(p.maxRSS, usage.Maxrss<<10)
		if pid == p.pid && !p.exited() {
			p.status, p.wall = status, time.Since(p.begun)
			close(p.done)
		}
	}
}

// peekExited returns a child that can be reaped, or 0, and leaves it a zombie.
func peekExited() (int, error) {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil)
	const pidOffset = 16 // of si_pid, on amd64 and arm64
	return int(*(*int32)(unsafe.Add(unsafe.Pointer(&info), pidOffset))), err
}

// commandOf returns the command whose first process or orphan pid is, or nil.
func (c *children) commandOf(pid int) *process {
	i := slices.IndexFunc(c.commands, func(p *process) bool { return p.pid == pid && !p.exited() })
	if i < 0 {
		i = slices.IndexFunc(c.commands, func(p *process) bool { return p.includes(pid) })
	}
	if i < 0 {
		return nil
	}
	return c.commands[i]
}

// settle ends a command's account, and returns what its whole tree has used.
func (c *children) settle(p *process) (cpu time.Duration, maxRSS int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Whatever survives of the tree is below a child of the guest's.
	if c.anyLeftLocked() {
		for _, stat := range p.survivors() {
			p.cpu += stat.cpu
		}
	}
	c.commands = slices.DeleteFunc(c.commands, func(other *process) bool { return other == p })
	return p.cpu, p.maxRSS
}

// waitNone waits until the guest has no child, which for PID 1 means that no
// process of any job is left.
func (c *children) waitNone() error {
	if !poll(killTimeout, func() bool { return !c.anyLeft() }) {
		return errSurvivor
	}
	return nil
}

// poll calls done, ever less often, until it is true or timeout has run out.
func poll(timeout time.Duration, done func() bool) bool {
	deadline := time.Now().Add(timeout)
	for wait := 100 * time.Microsecond; !done(); wait = min(2*wait, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(wait)
	}
	return true
}

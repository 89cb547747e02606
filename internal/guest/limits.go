//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// limitInterval is how often a command's limits are checked. That only ends it
// early: its verdict comes from the kernel's totals.
const limitInterval = 20 * time.Millisecond

// jobsCPU returns the processor time of all that has run in the container but the guest.
// Unlike a sum over processes, it covers those that no one has waited for.
func (g *guest) jobsCPU() (time.Duration, error) {
	var own unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &own) // its arguments are valid
	total, err := g.cgroup.CPUTime()
	return total - cpuOf(&own), err
}

func cpuOf(usage *unix.Rusage) time.Duration {
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// startClock returns where the count of a command's processor time begins. The
// host keeps other commands from starting until that one has ended.
func (g *guest) startClock() (time.Duration, error) {
	if g.preload.dropUnclean(); g.children.anyLeft() {
		return 0, fmt.Errorf("%w: cpu_time would count the processes that earlier commands have left running: end them first", wire.ErrUnenforceable)
	}
	start, err := g.jobsCPU()
	if err != nil {
		return 0, fmt.Errorf("%w: cpu_time needs the container's own counter: %w", wire.ErrUnenforceable, err)
	}
	return start, nil
}

// pastLimit reports whether a command that still runs has passed a limit of its own.
func (r *running) pastLimit() bool {
	if r.cmd.Memory > 0 {
		r.peak = max(r.peak, r.guest.children.peakRSS(r.first))
	}
	exit := wire.Exit{MaxRSS: r.peak}
	r.judgeLimits(&exit)
	return exit.OverCPU || exit.OverMemory
}

// judgeLimits holds what a command has used against its own limits.
func (r *running) judgeLimits(exit *wire.Exit) {
	if r.cmd.CPUTime > 0 {
		now, _ := r.guest.jobsCPU() // it could be read at the start
		exit.CPU = max(now-r.cpuStart, 0)
		exit.OverCPU = exit.CPU > r.cmd.CPUTime
	}
	exit.MaxRSS = max(max(exit.MaxRSS, r.peak)-r.fork.inherited(), 0)
	exit.OverMemory = r.cmd.Memory > 0 && exit.MaxRSS > r.cmd.Memory
}

// peakRSS returns the largest peak so far among the processes of a command's tree.
func (c *children) peakRSS(p *process) int64 {
	c.mu.Lock()
	peak := p.maxRSS
	c.mu.Unlock()
	for _, pid := range p.pids() {
		peak = max(peak, readMemory(pid, "VmHWM"))
	}
	return peak
}

// lendStack gives the guest the stack limit that its next child is to inherit.
// Zero changes nothing, and a negative size is no limit.
func lendStack(size int64) (restore func(), err error) {
	if size == 0 {
		return func() {}, nil
	}
	var own unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_STACK, &own); err != nil {
		return nil, err
	}
	err = unix.Setrlimit(unix.RLIMIT_STACK, &unix.Rlimit{Cur: uint64(max(size, -1)), Max: own.Max})
	if errors.Is(err, unix.EINVAL) {
		return nil, fmt.Errorf("%w: the stack is above the engine's ulimit of %d bytes", wire.ErrUnenforceable, own.Max)
	}
	return func() { _ = unix.Setrlimit(unix.RLIMIT_STACK, &own) }, err // lowering and raising a soft limit is allowed
}

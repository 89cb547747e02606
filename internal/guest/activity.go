//go:build linux

package main

import (
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Processes that use less than one part in idleShare of a processor only poll.
	idleShare = 50
	// cpuMargin is what rounding can add at once: a tick of user time and one of system time.
	cpuMargin = 2 * clockTick
	// A process that polls may be caught running once, but not runnableChecks times in a row.
	runnableChecks   = 4
	runnableInterval = 15 * time.Millisecond
)

// activity is one observer's last sample of what processes have done.
type activity struct {
	mu      sync.Mutex
	at      time.Time
	cpu     time.Duration
	printed int64
	// excess is the processor time above the idle share that has not been
	// reported. It is carried over, so that short intervals add up.
	excess time.Duration
}

// worked reports whether processes have computed or printed since the last call with a.
func (g *guest) worked(a *activity) bool {
	return a.update(time.Now(), g.children.cpuTime(), g.printed.Load()) || g.children.stayRunnable()
}

// busy reports whether any process is left, other than an interpreter that waits for a cell.
func (g *guest) busy() bool {
	idle := g.interpreters.idlePids()
	if left := g.children.anyLeft(); !left || len(idle) == 0 {
		return left
	}
	return slices.ContainsFunc(g.children.jobPids(), func(pid int) bool { return !slices.Contains(idle, pid) }) || g.children.stayRunnable()
}

// update takes a sample of the totals, and reports whether they show work.
func (a *activity) update(now time.Time, cpu time.Duration, printed int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	used := cpu - a.cpu
	a.excess = max(a.excess+used-now.Sub(a.at)/idleShare, 0)
	// A process that no one waits for takes its time out of the total, which may hide others' work.
	worked := printed != a.printed || a.excess > cpuMargin || used < -cpuMargin
	if worked {
		a.excess = 0
	}
	a.at, a.cpu, a.printed = now, cpu, printed
	return worked
}

// cpuTime returns the processor time of all jobs so far. That of a process
// that has ended is counted in whichever process reaped it.
func (c *children) cpuTime() time.Duration {
	c.mu.Lock() // keeps the reaper from moving time between the two sums
	defer c.mu.Unlock()
	var reaped unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &reaped) // its arguments are valid
	total := cpuOf(&reaped)
	for _, pid := range c.jobPids() {
		stat, _ := readStat(pid)
		total += stat.cpu
	}
	return total
}

// stayRunnable finds work that gets little processor time, because it is
// throttled or waits for a disk.
func (c *children) stayRunnable() bool {
	for i := range runnableChecks {
		if i > 0 {
			time.Sleep(runnableInterval)
		}
		if !slices.ContainsFunc(c.jobPids(), hasWorkingThread) {
			return false
		}
	}
	return true
}

// jobPids lists the processes that are not the guest's own.
func (c *children) jobPids() []int {
	pids, _ := listPids()
	return slices.DeleteFunc(pids, func(pid int) bool { return !c.isOfJob(pid, everything) })
}

func hasWorkingThread(pid int) bool {
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, _ := os.ReadDir(dir)
	return slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		stat, _ := readStatIn(dir + thread.Name())
		return stat.working
	})
}

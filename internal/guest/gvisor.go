//go:build linux

package main

import (
	"math"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// onGVisor knows that kernel by its build date, which has never changed.
var onGVisor = sync.OnceValue(func() bool {
	var name unix.Utsname
	return unix.Uname(&name) == nil && unix.ByteSliceToString(name.Version[:]) == "#1 SMP Sun Jan 10 15:06:54 PST 2016"
})

// measureGVisor replaces the limits that the cgroup files gave, which there are
// make-believe. The machine's memory is what gVisor read from the real ones.
func measureGVisor(report *wire.Report, machine *unix.Sysinfo_t) {
	report.GVisor = true
	report.Memory, report.CPUs, report.Pids = int64(machine.Totalram)*int64(machine.Unit), 0, 0
	var tasks unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &tasks) == nil && tasks.Max <= math.MaxInt32 {
		report.Pids = int(tasks.Max)
	}
}

//go:build linux

package main

import (
	"math"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// onGVisor knows that kernel by its build date, which has never changed.
var onGVisor = sync.OnceValue(func() bool {
	var name unix.Utsname
	return unix.Uname(&name) == nil && unix.ByteSliceToString(name.Version[:]) == "#1 SMP Sun Jan 10 15:06:54 PST 2016"
})

// denyUserNamespaces does what the engine's seccomp profile would, which gVisor
// ignores. In such a namespace a job would be exempt from the limit on processes.
func denyUserNamespaces() error {
	const (
		load, equal, hasBits = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JSET
		call, firstArgument  = 0, 16 // offsets in seccomp_data; gVisor has one architecture at a time
	)
	filter := []unix.SockFilter{
		{Code: load, K: call},
		{Code: equal, K: unix.SYS_CLONE3, Jt: 6},
		{Code: equal, K: unix.SYS_CLONE, Jt: 1},
		{Code: equal, K: unix.SYS_UNSHARE, Jf: 2},
		{Code: load, K: firstArgument},
		{Code: hasBits, K: unix.CLONE_NEWUSER, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}, // its flags cannot be read, and libc falls back to clone
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}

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

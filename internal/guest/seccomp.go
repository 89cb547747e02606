//go:build linux

package main

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	load, equal, hasBits = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JSET
	// Offsets in seccomp_data.
	call, architecture, firstArgument, secondArgument = 0, 4, 16, 24
)

// addFilter binds the guest and all that it starts.
func addFilter(filter []unix.SockFilter) error {
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}

// denyUserNamespaces does what the engine's seccomp profile would, which gVisor
// ignores. In such a namespace a job would be exempt from the limit on processes.
// gVisor has one architecture at a time.
func denyUserNamespaces() error {
	return addFilter([]unix.SockFilter{
		{Code: load, K: call},
		{Code: equal, K: unix.SYS_CLONE3, Jt: 6},
		{Code: equal, K: unix.SYS_CLONE, Jt: 1},
		{Code: equal, K: unix.SYS_UNSHARE, Jf: 2},
		{Code: load, K: firstArgument},
		{Code: hasBits, K: unix.CLONE_NEWUSER, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}, // its flags cannot be read, and libc falls back to clone
	})
}

// denyExtentSwaps refuses the ioctls of defragmenters, by which ext4 and XFS give a file
// another's blocks and leave its change time alone. It reports whether it has. It adds
// no filter where the engine has set none, which would hide that gap in the boundary.
func denyExtentSwaps() bool {
	const (
		compat32, x32           = 54, 0x40000202 // ioctl in the other ABIs
		is64Bit                 = 1 << 31
		ext4MoveExt, xfsSwapExt = 'f'<<8 | 15, 'X'<<8 | 109
	)
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	return mode == unix.SECCOMP_MODE_FILTER && addFilter([]unix.SockFilter{
		{Code: load, K: architecture},
		{Code: hasBits, K: is64Bit, Jt: 2},
		{Code: load, K: call},
		{Code: equal, K: compat32, Jt: 3, Jf: 7},
		{Code: load, K: call},
		{Code: equal, K: unix.SYS_IOCTL, Jt: 1},
		{Code: equal, K: x32, Jf: 4},
		{Code: load, K: secondArgument},
		{Code: unix.BPF_ALU | unix.BPF_AND, K: 0xffff},
		{Code: equal, K: ext4MoveExt, Jt: 2},
		{Code: equal, K: xfsSwapExt, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOTTY)},
	}) == nil
}

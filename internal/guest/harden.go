//go:build linux

package main

import (
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxBlocking bounds the file operations that can be in a system call at once.
	maxBlocking = 4
	// spareThreads covers those, a fork, a reset, the poller and a running goroutine.
	spareThreads = maxBlocking + 4
)

// harden protects the guest from jobs of its own user.
func harden() error {
	// This closes /proc/PID/{fd,mem,environ} and ptrace. An exec undoes it.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("prctl: %w", err)
	}
	if onGVisor() {
		if err := denyUserNamespaces(); err != nil {
			return fmt.Errorf("seccomp: %w", err)
		}
	}
	startThreads()
	return deafen()
}

// startThreads starts every thread that the guest will need. The Go runtime
// dies if it cannot start one, as when a job has filled the process table.
func startThreads() {
	var started, finished sync.WaitGroup
	started.Add(spareThreads)
	for range spareThreads {
		finished.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			setSlack(normalSlack)
			started.Done()
			started.Wait()
		})
	}
	finished.Wait()
}

// sigaction is the kernel's structure, which is the same on amd64 and arm64.
type sigaction struct {
	handler, flags, restorer uintptr
	mask                     uint64
}

// nothing is a signal handler. It compiles to a single return instruction.
//
//go:nosplit
func nothing() {}

// deafen makes every signal harmless, except the two that the guest uses.
//
// Ignoring them would pass to jobs. os/signal cannot catch them all: the Go
// runtime dies of signals 32 and 34, and of a SIGSEGV sent with sigqueue.
func deafen() error {
	var catch sigaction // Go's flags and restorer, with another handler
	if err := setAction(unix.SIGCHLD, nil, &catch); err != nil {
		return err
	}
	catch.handler = reflect.ValueOf(nothing).Pointer()

	for sig := unix.Signal(1); sig <= 64; sig++ {
		action := &catch
		switch sig {
		case unix.SIGKILL, unix.SIGSTOP, unix.SIGCHLD, unix.SIGURG:
			continue
		case unix.SIGSEGV, unix.SIGBUS, unix.SIGFPE, unix.SIGILL:
			// A handler that returns would repeat a real fault for ever. The
			// default action ends the guest on one, and spares PID 1 a sent one.
			action = &sigaction{}
		}
		if err := setAction(sig, action, nil); err != nil {
			return err
		}
	}
	return nil
}

func setAction(sig unix.Signal, action, old *sigaction) error {
	const maskSize = 8
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig),
		uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(old)), maskSize, 0, 0)
	if errno != 0 {
		return fmt.Errorf("sigaction %d: %w", sig, errno)
	}
	return nil
}

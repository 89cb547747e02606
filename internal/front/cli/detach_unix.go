//go:build unix

package cli

import "syscall"

// detached puts a child beyond the signals that go to this process's group.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

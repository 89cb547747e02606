package cli

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// detached puts a child beyond the signals that go to this process's console.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS}
}

//go:build linux

// Package reset brings a container back to the state that its first job found.
//
// It kills every process and deletes files, which would destroy any other
// machine. So all of that hangs off [Baseline], and only [Record] makes one,
// after it has checked where it runs.
package reset

import (
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

var errNotAContainer = errors.New("refusing to reset: not PID 1 of a container that warmpool made")

// guard passes only for a PID 1 that runs from the read-only mount on which
// warmpool delivers the guest.
func guard() error {
	if pid := os.Getpid(); pid != 1 {
		return fmt.Errorf("%w: the pid is %d", errNotAContainer, pid)
	}
	exe, err := os.Executable()
	if err != nil || path.Dir(exe) != wire.GuestDir {
		return fmt.Errorf("%w: the program is %q", errNotAContainer, exe)
	}
	var fs unix.Statfs_t
	if err := unix.Statfs(wire.GuestDir, &fs); err != nil || fs.Flags&unix.ST_RDONLY == 0 {
		return fmt.Errorf("%w: %s is not read-only", errNotAContainer, wire.GuestDir)
	}
	return nil
}

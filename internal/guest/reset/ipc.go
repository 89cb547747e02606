//go:build linux

package reset

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ipcKind is one of the three kinds of System V object, which outlive the
// processes that made them. POSIX objects are files, in /dev/shm and /dev/mqueue.
type ipcKind struct {
	name       string
	trap       uintptr
	info, stat uintptr // its *_INFO and *_STAT commands
	countField int     // which int of the info structure counts objects
}

var ipcKinds = []ipcKind{
	{"shared memory segment", unix.SYS_SHMCTL, 14, 13, 0},
	{"message queue", unix.SYS_MSGCTL, 12, 11, 0},
	{"semaphore set", unix.SYS_SEMCTL, 19, 18, 7},
}

// ipcBuffer is larger than any structure that the three calls fill.
type ipcBuffer [64]int32

func (k ipcKind) ctl(id, cmd uintptr, buf *ipcBuffer) (uintptr, error) {
	var r uintptr
	var errno unix.Errno
	if k.trap == unix.SYS_SEMCTL {
		r, _, errno = unix.RawSyscall6(k.trap, id, 0, cmd, uintptr(unsafe.Pointer(buf)), 0, 0)
	} else {
		r, _, errno = unix.RawSyscall(k.trap, id, cmd, uintptr(unsafe.Pointer(buf)))
	}
	if errno != 0 {
		return 0, errno
	}
	return r, nil
}

// census returns the number of objects and the highest index in use.
func (k ipcKind) census() (count int32, last uintptr, err error) {
	var buf ipcBuffer
	last, err = k.ctl(0, k.info, &buf)
	if errors.Is(err, unix.ENOSYS) {
		return 0, 0, nil // then no job can have made one
	}
	return buf[k.countField], last, err
}

func clearIPC() error {
	for _, k := range ipcKinds {
		count, last, err := k.census()
		if count > 0 {
			var buf ipcBuffer
			for index := range last + 1 {
				if id, err := k.ctl(index, k.stat, &buf); err == nil {
					_, _ = k.ctl(id, unix.IPC_RMID, &buf) // the census below is the judge
				}
			}
			count, _, err = k.census()
		}
		if err != nil {
			return fmt.Errorf("count each %s: %w", k.name, err)
		}
		if count > 0 {
			return fmt.Errorf("a System V %s could not be removed", k.name)
		}
	}
	return nil
}

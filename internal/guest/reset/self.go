//go:build linux

package reset

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/fstree"
)

// selfState is what commands inherit from the guest and a job of the same user
// can change from outside, as with prlimit, renice, taskset, chrt or ionice.
// Most of it cannot be undone without a capability, so it is only verified.
type selfState struct {
	tag     int // the resource limit that the guest sets for each command
	tasks   int // open on /proc/self/task
	dumps   *os.File
	process processState
	thread  threadState // any thread may be the one that forks
}

type processState struct {
	limits     [unix.RLIMIT_RTTIME + 1]unix.Rlimit
	dumpFilter [16]byte
	keyring    [64]byte // the first serial numbers in the session keyring
}

type threadState struct {
	sched  unix.SchedAttr
	cpus   unix.CPUSet
	ioprio uintptr
}

func recordSelf(tagResource int) (*selfState, error) {
	s := &selfState{tag: tagResource}
	var err error
	if s.tasks, err = fstree.OpenDir(unix.AT_FDCWD, "/proc/1/task"); err != nil {
		return nil, fmt.Errorf("list the guest's threads: %w", err)
	}
	s.dumps, _ = os.Open("/proc/1/coredump_filter") // absent without core dumps
	if s.process, err = s.readProcess(); err != nil {
		return nil, err
	}
	s.thread, err = readThread(1)
	return s, err
}

func (s *selfState) readProcess() (processState, error) {
	var p processState
	for resource := range p.limits {
		if err := unix.Getrlimit(resource, &p.limits[resource]); err != nil {
			return p, fmt.Errorf("read the guest's limits: %w", err)
		}
	}
	p.limits[s.tag].Cur = 0
	if s.dumps != nil {
		_, _ = s.dumps.ReadAt(p.dumpFilter[:], 0)
	}
	// Docker's seccomp profile refuses this call, to jobs as well.
	_, _ = unix.KeyctlBuffer(unix.KEYCTL_READ, unix.KEY_SPEC_SESSION_KEYRING, p.keyring[:], 0)
	return p, nil
}

func readThread(tid int) (threadState, error) {
	var t threadState
	sched, err := unix.SchedGetAttr(tid, 0)
	if err != nil {
		return t, fmt.Errorf("read the guest's scheduling: %w", err)
	}
	t.sched = *sched
	const whoProcess = 1
	t.ioprio, _, _ = unix.RawSyscall(unix.SYS_IOPRIO_GET, whoProcess, uintptr(tid), 0)
	return t, unix.SchedGetaffinity(tid, &t.cpus)
}

func (s *selfState) verify() error {
	process, err := s.readProcess()
	if err != nil {
		return err
	}
	if process != s.process {
		return errors.New("a job changed the guest's resource limits, core dump filter or keyring")
	}
	return fstree.EachName(s.tasks, func(name string) (bool, error) {
		tid, _ := strconv.Atoi(name)
		thread, err := readThread(tid)
		if err == nil && thread != s.thread {
			err = errors.New("a job changed the guest's priority or CPU affinity")
		}
		return false, err
	})
}

//go:build linux

package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// tagResource returns the resource limit that carries a command's tag. Linux
// enforces neither of the two. gVisor lets no process set the first.
var tagResource = sync.OnceValues(func() (int, error) {
	for _, resource := range []int{unix.RLIMIT_LOCKS, unix.RLIMIT_RSS} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil && limit.Max >= math.MaxInt64 && unix.Setrlimit(resource, &limit) == nil {
			return resource, nil
		}
	}
	return 0, errors.New("commands cannot be told apart: leave the engine's ulimit for locks or for rss unlimited")
})

// setTag tags a process. For pid 0 that is the guest, whose next child inherits the tag.
func setTag(pid int, tag uint64) error {
	resource, err := tagResource()
	if err != nil {
		return err
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(resource, &limit); err != nil {
		return err
	}
	limit.Cur = tag
	return unix.Prlimit(pid, resource, &limit, nil)
}

// tagOf returns the tag that pid carries, or 0 if it cannot be read.
func tagOf(pid int) uint64 {
	var limit unix.Rlimit
	resource, err := tagResource()
	if err == nil {
		err = unix.Prlimit(pid, resource, nil, &limit)
	}
	if errors.Is(err, unix.EPERM) { // it has another uid or gid, but anyone may read this
		table, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/limits")
		_, row, _ := strings.Cut(string(table), "\nMax file locks")
		_, _ = fmt.Sscan(row, &limit.Cur)
	}
	return limit.Cur
}

// includes reports whether pid descends from p. The tag survives a double
// fork, setsid and an emptied environment; the session covers a process that
// has reset its limits.
func (p *process) includes(pid int) bool {
	if tagOf(pid) == p.tag {
		return true
	}
	session, err := unix.Getsid(pid)
	return err == nil && session == p.pid
}

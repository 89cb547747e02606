//go:build linux

package main

import "golang.org/x/sys/unix"

func setTag(tag uint64) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil {
		return err
	}
	limit.Cur = tag
	return unix.Setrlimit(unix.RLIMIT_LOCKS, &limit)
}

// includes reports whether pid descends from p. The tag survives a double
// fork, setsid and an emptied environment; the session covers a process that
// has reset its limits or changed its user.
func (p *process) includes(pid int) bool {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) == nil && limit.Cur == p.tag {
		return true
	}
	session, err := unix.Getsid(pid)
	return err == nil && session == p.pid
}

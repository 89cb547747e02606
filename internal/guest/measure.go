//go:build linux

package main

import (
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/guest/cgroup"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// measure asks the kernel what confines this process. Engines drop some
// settings with no error, so what they were told proves nothing.
func measure(group *cgroup.Group) (*wire.Report, error) {
	text, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return nil, err
	}
	status := map[string]string{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, ":")
		status[key] = strings.TrimSpace(value)
	}
	capabilities, err := strconv.ParseUint(status["CapBnd"], 16, 64)
	if err != nil {
		return nil, err
	}
	var root unix.Statfs_t
	if err := unix.Statfs("/", &root); err != nil {
		return nil, err
	}
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil {
		return nil, err
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}

	noNewPrivileges, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) // gVisor's status has no line for it
	limits := group.Limits()
	report := &wire.Report{
		UID:             os.Geteuid(),
		GID:             os.Getegid(),
		Capabilities:    capabilities,
		NoNewPrivileges: noNewPrivileges == 1,
		Seccomp:         status["Seccomp"] == "2",
		ReadOnlyRoot:    root.Flags&unix.ST_RDONLY != 0,
		Network: slices.ContainsFunc(interfaces, func(i net.Interface) bool {
			return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp
		}),
		Swap:   limits.Swap && machine.Totalswap > 0,
		Memory: limits.Memory,
		CPUs:   limits.CPUs,
		Pids:   limits.Pids,
	}
	if onGVisor() {
		measureGVisor(report, &machine)
	}
	return report, nil
}

// cannotKill signals a child of its own that has already exited, for which the
// kernel asks the same security modules as for a living one.
func (c *children) cannotKill() bool {
	c.mu.Lock() // keeps the reaper off it, so the pid is no other's
	defer c.mu.Unlock()
	pid, errno := forkZombie()
	if errno != 0 {
		return false // as when a workspace's process table is full: nothing was learnt
	}
	err := unix.Kill(pid, unix.SIGKILL)
	_, _ = unix.Wait4(pid, nil, 0, nil) // or else the reaper gets it
	return err != nil
}

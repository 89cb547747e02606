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
	"github.com/warmpool/warmpool/internal/wire"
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

	limits := group.Limits()
	return &wire.Report{
		UID:             os.Geteuid(),
		GID:             os.Getegid(),
		Capabilities:    capabilities,
		NoNewPrivileges: status["NoNewPrivs"] == "1",
		Seccomp:         status["Seccomp"] == "2",
		ReadOnlyRoot:    root.Flags&unix.ST_RDONLY != 0,
		Network: slices.ContainsFunc(interfaces, func(i net.Interface) bool {
			return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp
		}),
		Swap:   limits.Swap && machine.Totalswap > 0,
		Memory: limits.Memory,
		CPUs:   limits.CPUs,
		Pids:   limits.Pids,
	}, nil
}

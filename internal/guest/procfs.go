//go:build linux

package main

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"time"
)

// listPids returns every process that the guest can see, zombies too.
func listPids() ([]int, error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(-1)
	var pids []int
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// procStat is a part of /proc/PID/stat.
type procStat struct {
	working bool // it runs, or waits for a processor or a disk
	parent  int
	cpu     time.Duration // its own, and that of the children that it has waited for
}

// readStat reads "PID (NAME) STATE PPID …", where NAME may hold anything.
func readStat(pid int) (procStat, bool) {
	const (
		state, parent, firstTime, lastTime = 0, 1, 11, 14
		tick                               = 10 * time.Millisecond // USER_HZ
	)
	data, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := bytes.Fields(data[bytes.LastIndexByte(data, ')')+1:])
	if err != nil || len(fields) <= lastTime {
		return procStat{}, false
	}
	stat := procStat{working: bytes.ContainsAny(fields[state], "RD")}
	for _, field := range fields[firstTime : lastTime+1] {
		ticks, _ := strconv.Atoi(string(field))
		stat.cpu += time.Duration(ticks) * tick
	}
	stat.parent, err = strconv.Atoi(string(fields[parent]))
	return stat, err == nil
}

func parentOf(pid int) (int, bool) {
	stat, ok := readStat(pid)
	return stat.parent, ok
}

// survivors describes the processes of p's tree that have not been reaped.
func (p *process) survivors() []procStat {
	pids, _ := listPids()
	self := os.Getpid()
	var stats []procStat
	for _, pid := range pids {
		if pid == self || !p.includes(pid) { // the guest bears the newest tag
			continue
		}
		if stat, ok := readStat(pid); ok {
			stats = append(stats, stat)
		}
	}
	return stats
}

// workingDir returns the folder that a process is in, even if that has been deleted.
func workingDir(pid string) (string, error) {
	dir, err := os.Readlink("/proc/" + pid + "/cwd")
	return strings.TrimSuffix(dir, " (deleted)"), err
}

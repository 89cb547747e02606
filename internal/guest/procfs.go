//go:build linux

package main

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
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
	system  time.Duration // the part of cpu that was spent in the kernel
}

// clockTick is the unit of the times in /proc, USER_HZ.
const clockTick = 10 * time.Millisecond

func readStat(pid int) (procStat, bool) { return readStatIn("/proc/" + strconv.Itoa(pid)) }

// readStatIn reads "PID (NAME) STATE PPID …", where NAME may hold anything, from
// the folder of a process or a thread.
func readStatIn(dir string) (procStat, bool) {
	const state, parent, firstTime, lastTime = 0, 1, 11, 14
	data, err := os.ReadFile(dir + "/stat")
	fields := bytes.Fields(data[bytes.LastIndexByte(data, ')')+1:])
	if err != nil || len(fields) <= lastTime {
		return procStat{}, false
	}
	stat := procStat{working: bytes.ContainsAny(fields[state], "RD")}
	for i, field := range fields[firstTime : lastTime+1] {
		ticks, _ := strconv.Atoi(string(field))
		stat.cpu += time.Duration(ticks) * clockTick
		if i%2 == 1 { // user and system times alternate
			stat.system += time.Duration(ticks) * clockTick
		}
	}
	stat.parent, err = strconv.Atoi(string(fields[parent]))
	return stat, err == nil
}

func parentOf(pid int) (int, bool) {
	stat, ok := readStat(pid)
	return stat.parent, ok
}

// isConnect reports whether pid is `guest connect`. A job with CAP_SETUID can take
// that one's uid, but only the engine starts a process whose parent is outside.
func isConnect(pid int) bool {
	var stat unix.Stat_t
	if unix.Stat("/proc/"+strconv.Itoa(pid), &stat) != nil || stat.Uid != wire.ConnectUID {
		return false
	}
	parent, _ := parentOf(pid)
	return parent == 0
}

// pids lists the processes of p's tree that have not been reaped.
func (p *process) pids() []int {
	pids, _ := listPids()
	self := os.Getpid() // the guest bears the newest tag
	return slices.DeleteFunc(pids, func(pid int) bool { return pid == self || !p.includes(pid) })
}

// survivors describes them.
func (p *process) survivors() []procStat {
	var stats []procStat
	for _, pid := range p.pids() {
		if stat, ok := readStat(pid); ok {
			stats = append(stats, stat)
		}
	}
	return stats
}

// readMemory returns a size from the status of a process, in bytes, or 0.
func readMemory(pid int, field string) int64 {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	_, rest, _ := bytes.Cut(status, []byte("\n"+field+":"))
	value, _, _ := bytes.Cut(rest, []byte("kB"))
	kib, _ := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
	return kib << 10
}

// workingDir returns the folder that a process is in, even if that has been deleted.
func workingDir(pid string) (string, error) {
	dir, err := os.Readlink("/proc/" + pid + "/cwd")
	return strings.TrimSuffix(dir, " (deleted)"), err
}

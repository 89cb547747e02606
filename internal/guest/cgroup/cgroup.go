// Package cgroup reads the limits and event counters of the calling process's
// control group, under cgroup v1 and v2.
package cgroup

import (
	"bytes"
	"errors"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
)

// Group is a control group. A file that it lacks reads as no limit and no event.
type Group struct {
	dirs map[string]string // by v1 controller; "" is the v2 hierarchy

	// Kept open, because they are read around every command.
	oomEvents, pidsEvents, cpuUsage *os.File
}

// Open finds the group from the text of /proc/self/cgroup and the mount table.
func Open(membership string, mounts []*mountinfo.Info) *Group {
	g := &Group{dirs: map[string]string{}}
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		for controller := range strings.SplitSeq(fields[1], ",") {
			if dir := locate(controller, fields[2], mounts); dir != "" {
				g.dirs[controller] = dir
			}
		}
	}
	g.oomEvents, _ = os.Open(g.file("memory", "memory.oom_control", "memory.events"))
	g.pidsEvents, _ = os.Open(g.file("pids", "pids.events", "pids.events"))
	g.cpuUsage, _ = os.Open(g.file("cpuacct", "cpuacct.usage", "cpu.stat"))
	return g
}

// locate returns the folder in which a mount shows the group.
func locate(controller, group string, mounts []*mountinfo.Info) string {
	for _, m := range mounts {
		v1 := m.FSType == "cgroup" && slices.Contains(strings.Split(m.VFSOptions, ","), controller)
		v2 := m.FSType == "cgroup2" && controller == ""
		below, ok := strings.CutPrefix(group+"/", strings.TrimSuffix(m.Root, "/")+"/")
		if ok && (v1 || v2) {
			return path.Join(m.Mountpoint, below)
		}
	}
	return ""
}

// file returns the path of a controller's file, by its v1 or its v2 name.
func (g *Group) file(controller, v1, v2 string) string {
	if dir := g.dirs[controller]; dir != "" {
		return path.Join(dir, v1)
	}
	if dir := g.dirs[""]; dir != "" {
		return path.Join(dir, v2)
	}
	return ""
}

// number returns a field of a file, counted from the end if negative.
// It is -1 for no limit: a missing file, "max", or v1's huge number.
func number(file string, field int) int64 {
	data, _ := os.ReadFile(file)
	fields := strings.Fields(string(data))
	if len(fields) == 0 {
		return -1
	}
	n, err := strconv.ParseInt(fields[(field+len(fields))%len(fields)], 10, 64)
	if err != nil || n >= 1<<62 {
		return -1
	}
	return n
}

// Limits are a group's limits. Zero is none.
type Limits struct {
	Memory int64
	Swap   bool // whether the group may use swap, if the machine has any
	CPUs   float64
	Pids   int
}

// Limits reads the group's limits.
func (g *Group) Limits() Limits {
	l := Limits{
		Memory: max(number(g.file("memory", "memory.limit_in_bytes", "memory.max"), 0), 0),
		Pids:   int(max(number(g.file("pids", "pids.max", "pids.max"), 0), 0)),
	}
	swap := number(g.file("memory", "memory.memsw.limit_in_bytes", "memory.swap.max"), 0)
	if g.dirs["memory"] != "" && swap > 0 {
		swap -= l.Memory // v1 limits the sum of the two
	}
	l.Swap = swap != 0

	quota := number(g.file("cpu", "cpu.cfs_quota_us", "cpu.max"), 0)
	period := number(g.file("cpu", "cpu.cfs_period_us", "cpu.max"), -1)
	if quota > 0 && period > 0 {
		l.CPUs = float64(quota) / float64(period)
	}
	return l
}

// Events counts how often the group has run into its limits.
type Events struct {
	OOMKills     int64
	ForksRefused int64
}

// Events reads the counters.
func (g *Group) Events() Events {
	return Events{counter(g.oomEvents, "oom_kill "), counter(g.pidsEvents, "max ")}
}

// CPUTime reads the processor time of all that has run in the group.
func (g *Group) CPUTime() (time.Duration, error) {
	used := time.Duration(counter(g.cpuUsage, "usage_usec ")) * time.Microsecond
	if g.dirs["cpuacct"] != "" {
		used = time.Duration(counter(g.cpuUsage, ""))
	}
	if used <= 0 { // the caller has used some
		return 0, errors.New("the control group shows no processor time")
	}
	return used, nil
}

func counter(file *os.File, key string) int64 {
	if file == nil {
		return 0
	}
	var buf [512]byte
	n, _ := file.ReadAt(buf[:], 0)
	for line := range bytes.Lines(buf[:n]) {
		if value, ok := bytes.CutPrefix(line, []byte(key)); ok {
			count, _ := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
			return count
		}
	}
	return 0
}

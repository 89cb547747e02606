package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// cgroup maps a container's cgroup v1 controllers to their folders. The key ""
// holds its cgroup v2 folder.
type cgroup map[string]string

// cgroups finds this run's containers, which must number want.
func (b *bench) cgroups(ctx context.Context, want int) ([]cgroup, error) {
	list, err := b.containers(ctx)
	if err != nil {
		return nil, err
	}
	if len(list) != want {
		return nil, fmt.Errorf("found %d containers, not %d", len(list), want)
	}
	var groups []cgroup
	for _, c := range list {
		info, err := b.api.ContainerInspect(ctx, c.ID)
		if err != nil {
			return nil, err
		}
		table, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", info.State.Pid))
		if err != nil || !strings.Contains(string(table), c.ID) {
			return nil, fmt.Errorf("container %.12s is not in /proc: this row needs an engine on this machine", c.ID)
		}
		group := cgroup{}
		for entry := range strings.FieldsSeq(string(table)) {
			parts := strings.SplitN(entry, ":", 3)
			for controller := range strings.SplitSeq(parts[1], ",") {
				group[controller] = filepath.Join("/sys/fs/cgroup", parts[1], parts[2])
			}
		}
		groups = append(groups, group)
	}
	return groups, nil
}

// memory returns the bytes charged to the container.
func (g cgroup) memory() (float64, error) {
	if dir, v1 := g["memory"]; v1 {
		return readNumber(dir+"/memory.usage_in_bytes", "")
	}
	return readNumber(g[""]+"/memory.current", "")
}

// held returns the bytes that the kernel cannot take back: those of processes, and of files in memory.
func (g cgroup) held() (float64, error) {
	dir, key := g[""], "anon "
	if v1, found := g["memory"]; found {
		dir, key = v1, "rss "
	}
	processes, err := readNumber(dir+"/memory.stat", key)
	files, filesErr := readNumber(dir+"/memory.stat", "shmem ")
	return processes + files, errors.Join(err, filesErr)
}

// cpu returns the seconds of processor time that the container has used.
func (g cgroup) cpu() (float64, error) {
	if dir, v1 := g["cpuacct"]; v1 {
		ns, err := readNumber(dir+"/cpuacct.usage", "")
		return ns / 1e9, err
	}
	us, err := readNumber(g[""]+"/cpu.stat", "usage_usec")
	return us / 1e6, err
}

// pss sums the proportional set sizes of the container's processes, in bytes.
func (g cgroup) pss() (total float64, err error) {
	dir, v1 := g["memory"]
	if !v1 {
		dir = g[""]
	}
	procs, err := os.ReadFile(dir + "/cgroup.procs")
	if err != nil {
		return 0, err
	}
	for pid := range strings.FieldsSeq(string(procs)) {
		kib, err := readNumber("/proc/"+pid+"/smaps_rollup", "Pss:")
		if err != nil {
			return 0, fmt.Errorf("reading the guest's PSS, which needs root: %w", err)
		}
		total += kib * 1024
	}
	return total, nil
}

// readNumber returns the number after key, on the first line that starts with it.
func readNumber(path, key string) (float64, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	for text := range strings.Lines(string(data)) {
		if rest, ok := strings.CutPrefix(text, key); ok {
			value, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			return strconv.ParseFloat(value, 64)
		}
	}
	return 0, fmt.Errorf("%s has no %q", path, key)
}

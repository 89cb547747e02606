package cgroup

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/moby/sys/mountinfo"
)

var v2Files = map[string]string{
	"memory.max": "536870912\n", "memory.swap.max": "0\n", "cpu.max": "50000 100000\n", "pids.max": "276\n",
	"memory.events": "low 0\nhigh 0\nmax 35\noom 4\noom_kill 2\noom_group_kill 0\n", "pids.events": "max 7\n",
}

func TestLimitsAndEventsAreReadFromEachLayout(t *testing.T) {
	limited, counted := Limits{Memory: 512 << 20, CPUs: 0.5, Pids: 276}, Events{OOMKills: 2, ForksRefused: 7}
	for name, tt := range map[string]struct {
		membership string
		mount      mountinfo.Info
		below      string
		files      map[string]string
		limits     Limits
		events     Events
	}{
		"v2 in its own namespace": {"0::/\n", mountinfo.Info{FSType: "cgroup2", Root: "/"}, "", v2Files, limited, counted},
		"v2 in the host's namespace": {
			"0::/system.slice/c.scope\n", mountinfo.Info{FSType: "cgroup2", Root: "/"}, "system.slice/c.scope", v2Files, limited, counted,
		},
		"v2 with no limits": {
			"0::/\n", mountinfo.Info{FSType: "cgroup2", Root: "/"}, "",
			map[string]string{"memory.max": "max\n", "memory.swap.max": "max\n", "cpu.max": "max 100000\n", "pids.max": "max\n"},
			Limits{Swap: true}, Events{},
		},
		"v2 with no controller delegated": {"0::/\n", mountinfo.Info{FSType: "cgroup2", Root: "/"}, "", nil, Limits{Swap: true}, Events{}},
		"v1": {
			"3:cpu,memory,pids:/docker/c\n0::/docker/c\n",
			mountinfo.Info{FSType: "cgroup", Root: "/docker/c", VFSOptions: "rw,cpu,memory,pids"}, "",
			map[string]string{
				"memory.limit_in_bytes": "536870912\n", "memory.memsw.limit_in_bytes": "536870912\n",
				"cpu.cfs_quota_us": "50000\n", "cpu.cfs_period_us": "100000\n", "pids.max": "276\n",
				"memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n", "pids.events": "max 7\n",
			},
			limited, counted,
		},
		"v1 with no limits": {
			"3:cpu,memory:/\n", mountinfo.Info{FSType: "cgroup", Root: "/", VFSOptions: "rw,cpu,memory"}, "",
			map[string]string{"memory.limit_in_bytes": "9223372036854771712\n", "cpu.cfs_quota_us": "-1\n", "cpu.cfs_period_us": "100000\n"},
			Limits{Swap: true}, Events{},
		},
		"another group's mount": {"0::/ab\n", mountinfo.Info{FSType: "cgroup2", Root: "/a"}, "", v2Files, Limits{Swap: true}, Events{}},
	} {
		t.Run(name, func(t *testing.T) {
			tt.mount.Mountpoint = t.TempDir()
			dir := filepath.Join(tt.mount.Mountpoint, tt.below)
			if err := os.MkdirAll(dir, 0o755); err != nil {
				t.Fatal(err)
			}
			for file, text := range tt.files {
				if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			group := Open(tt.membership, []*mountinfo.Info{&tt.mount})
			if limits, events := group.Limits(), group.Events(); limits != tt.limits || events != tt.events {
				t.Errorf("got %+v and %+v, want %+v and %+v", limits, events, tt.limits, tt.events)
			}
		})
	}
}

package docker

import (
	"errors"
	"reflect"
	"testing"

	"github.com/docker/docker/api/types/container"
)

func TestEachRuntimesRefusalCostsOnlyItsOwnSetting(t *testing.T) {
	noCPUs := func(h *container.HostConfig) { h.NanoCPUs = 0 }
	for refusal, drop := range map[string]func(*container.HostConfig){
		"NanoCPUs can not be set, as your kernel does not support CPU CFS scheduler": noCPUs,
		"crun: controller `cpu` is not available under /sys/fs/cgroup/user.slice":    noCPUs,
		"opening file `cpu.max` for writing: Permission denied":                      noCPUs,
		"openat2 /sys/fs/cgroup/a.scope/cpu.max: no such file or directory":          noCPUs,
		"crun: open `memory.max` for writing: No such file or directory":             func(h *container.HostConfig) { h.Memory = 0 },
		"open /proc/sys/kernel/shm_rmid_forced: permission denied":                   func(h *container.HostConfig) { delete(h.Sysctls, sysctlSharedMemory) },
		"write /sys/fs/cgroup/a.scope/cpu.max: invalid argument":                     nil,
		"controller `cpuset` is not available":                                       nil,
	} {
		asked := func() *container.HostConfig {
			return &container.HostConfig{
				Resources: container.Resources{NanoCPUs: 1e9, Memory: 1 << 30},
				Sysctls:   map[string]string{sysctlSharedMemory: "1", sysctlTimeWait: "0"},
			}
		}
		c, got, want := new(conn), asked(), asked()
		noted := c.noteRefusal(errors.New(refusal))
		if c.dropRefused(got); drop != nil {
			drop(want)
		}
		if noted != (drop != nil) || !reflect.DeepEqual(got, want) {
			t.Errorf("after %q: noted is %v, with %+v and %v", refusal, noted, got.Resources, got.Sysctls)
		}
	}
}

package docker

import (
	"regexp"

	"github.com/docker/docker/api/types/container"
)

const (
	sysctlSharedMemory = "kernel.shm_rmid_forced"
	sysctlTimeWait     = "net.ipv4.tcp_max_tw_buckets"
)

// optional lists the settings that some engines refuse, rootless ones above all.
// What an engine says of itself does not tell, so each is tried. A container
// that lacks a limit has a gap in its boundary, which names the remedy. One that
// lacks a sysctl is only more likely to be destroyed than reset.
var optional = []struct {
	refusal *regexp.Regexp // as Docker, runc and crun word it
	drop    func(*container.HostConfig)
}{
	{regexp.MustCompile(`shm_rmid_forced`), func(h *container.HostConfig) { delete(h.Sysctls, sysctlSharedMemory) }},
	{regexp.MustCompile(`tcp_max_tw_buckets`), func(h *container.HostConfig) { delete(h.Sysctls, sysctlTimeWait) }},
	{regexp.MustCompile("NanoCPUs can not be set|" + missingController("cpu")), func(h *container.HostConfig) { h.NanoCPUs = 0 }},
	{regexp.MustCompile(missingController("memory")), func(h *container.HostConfig) { h.Memory, h.MemorySwap = 0, 0 }},
	{regexp.MustCompile(missingController("pids")), func(h *container.HostConfig) { h.PidsLimit = nil }},
}

func missingController(name string) string {
	return "controller `" + name + "` is not available|" +
		`\b` + name + `\.(swap\.)?max\W( for writing:)? (?i:no such file|permission denied)`
}

// noteRefusal reports whether err is about an optional setting, which later
// containers then go without.
func (c *conn) noteRefusal(err error) (found bool) {
	for i, setting := range optional {
		if setting.refusal.MatchString(err.Error()) {
			c.refused.Store(i, nil)
			found = true
		}
	}
	return found
}

func (c *conn) dropRefused(host *container.HostConfig) {
	for i := range c.refused.Range {
		optional[i.(int)].drop(host)
	}
}

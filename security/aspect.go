package security

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/warmpool/warmpool/internal/capability"
)

// aspect is one part of a Boundary that can fall short.
type aspect struct {
	name   string
	weaker func(got, want Boundary) bool
	show   func(Boundary) string
	remedy string
}

var aspects = []aspect{
	{
		name: "capabilities",
		weaker: func(got, want Boundary) bool {
			return slices.ContainsFunc(got.Capabilities, func(held string) bool {
				return !slices.ContainsFunc(want.Capabilities, func(asked string) bool {
					return capability.Canonical(asked) == capability.Canonical(held)
				})
			})
		},
		show: func(b Boundary) string {
			return pick(len(b.Capabilities) > 0, strings.Join(b.Capabilities, ","), "none")
		},
		remedy: "use an engine and runtime that honour dropped capabilities, with no plugin or admission hook that adds some",
	},
	{
		name:   "no-new-privileges",
		weaker: func(got, want Boundary) bool { return want.NoNewPrivileges && !got.NoNewPrivileges },
		show:   func(b Boundary) string { return pick(b.NoNewPrivileges, "on", "off") },
		remedy: "use a runtime that sets no_new_privs, such as runc or crun, on Linux 4.10 or later",
	},
	{
		name:   "seccomp",
		weaker: func(got, want Boundary) bool { return want.Seccomp && !got.Seccomp },
		show:   func(b Boundary) string { return pick(b.Seccomp, "a filter", "no filter") },
		remedy: `restore the daemon's default seccomp profile (remove "seccomp-profile": "unconfined" from daemon.json), on a kernel with CONFIG_SECCOMP_FILTER`,
	},
	{
		name: "user",
		weaker: func(got, want Boundary) bool {
			return want.UID > 0 && got.UID != want.UID || want.GID > 0 && got.GID != want.GID
		},
		show:   func(b Boundary) string { return fmt.Sprintf("%d:%d", b.UID, b.GID) },
		remedy: "pass a --user that the engine can map (rootless engines need ranges in /etc/subuid and /etc/subgid) and does not override",
	},
	{
		name: "memory",
		weaker: func(got, want Boundary) bool {
			const largestPage = 64 << 10
			return want.Memory > 0 && (got.Memory <= 0 || got.Memory-want.Memory >= largestPage)
		},
		show:   func(b Boundary) string { return pick(b.Memory > 0, showBytes(b.Memory), noLimit) },
		remedy: controllerRemedy("memory", "cgroup_enable=memory on the kernel command line"),
	},
	{
		name:   "swap",
		weaker: func(got, want Boundary) bool { return want.Memory > 0 && !want.Swap && got.Swap },
		show:   func(b Boundary) string { return pick(b.Swap, "swap", "no swap") },
		remedy: "boot the engine's host with swapaccount=1 or with cgroup v2, or turn its swap off",
	},
	{
		name: "cpus",
		weaker: func(got, want Boundary) bool {
			// systemd rounds a quota up to a hundredth of a CPU.
			const noise = 1e-6
			return want.CPUs > 0 && (got.CPUs <= 0 || got.CPUs*100 > math.Ceil(want.CPUs*100-noise)+noise)
		},
		show:   func(b Boundary) string { return pick(b.CPUs > 0, strconv.FormatFloat(b.CPUs, 'f', -1, 64), noLimit) },
		remedy: controllerRemedy("cpu", "a kernel with CONFIG_CFS_BANDWIDTH"),
	},
	{
		name:   "pids",
		weaker: func(got, want Boundary) bool { return want.Pids > 0 && (got.Pids <= 0 || got.Pids > want.Pids) },
		show:   func(b Boundary) string { return pick(b.Pids > 0, strconv.Itoa(b.Pids), noLimit) },
		remedy: controllerRemedy("pids", "a kernel with CONFIG_CGROUP_PIDS"),
	},
	{
		name:   "read-only-root",
		weaker: func(got, want Boundary) bool { return want.ReadOnlyRoot && !got.ReadOnlyRoot },
		show:   func(b Boundary) string { return pick(b.ReadOnlyRoot, "read-only", "writable") },
		remedy: "use a runtime that mounts the root read-only, or ask for --writable-root, whose containers are never reused",
	},
	{
		name:   "network",
		weaker: func(got, want Boundary) bool { return !want.Network && got.Network },
		show:   func(b Boundary) string { return pick(b.Network, "a way out", "loopback only") },
		remedy: "use an engine that can give a container an empty network namespace, or ask for --network full",
	},
	{
		name:   "kill",
		weaker: func(got, want Boundary) bool { return want.CanKill && !got.CanKill },
		show:   func(b Boundary) string { return pick(b.CanKill, "commands that can be ended", "signals denied") },
		remedy: "let the container's AppArmor, SELinux or seccomp profile signal its own processes; " +
			"with AppArmor and crun, upgrade the engine or make runc its runtime",
	},
	{
		name:   "mounts",
		weaker: func(got, _ Boundary) bool { return len(got.ForeignMounts) > 0 },
		show: func(b Boundary) string {
			return pick(len(b.ForeignMounts) > 0, "other files at "+strings.Join(b.ForeignMounts, ", "), "this machine's files")
		},
		remedy: "mount a path that the engine sees as this program does, or copy the files in: " +
			"an engine in a virtual machine sees only the folders shared with it, and from inside a container a path names the outer machine's files",
	},
}

const noLimit = "no limit"

func controllerRemedy(controller, needs string) string {
	return fmt.Sprintf("enable the %[1]s cgroup controller (%[2]s); a rootless engine needs cgroup v2 with %[1]s delegated (Delegate=cpu memory pids in a drop-in for user@.service)", controller, needs)
}

func pick(cond bool, yes, no string) string {
	if cond {
		return yes
	}
	return no
}

// showBytes is exact, so two limits that differ never look alike.
func showBytes(n int64) string {
	const mib = 1 << 20
	if n%mib == 0 {
		return fmt.Sprintf("%d MiB", n/mib)
	}
	return fmt.Sprintf("%d bytes", n)
}

// Package capability names Linux's capabilities.
package capability

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// capabilities holds Linux's capabilities, each at the index of its bit.
var capabilities = []string{
	"CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID",
	"SETPCAP", "LINUX_IMMUTABLE", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "IPC_OWNER",
	"SYS_MODULE", "SYS_RAWIO", "SYS_CHROOT", "SYS_PTRACE", "SYS_PACCT", "SYS_ADMIN", "SYS_BOOT", "SYS_NICE",
	"SYS_RESOURCE", "SYS_TIME", "SYS_TTY_CONFIG", "MKNOD", "LEASE", "AUDIT_WRITE", "AUDIT_CONTROL", "SETFCAP",
	"MAC_OVERRIDE", "MAC_ADMIN", "SYSLOG", "WAKE_ALARM", "BLOCK_SUSPEND", "AUDIT_READ", "PERFMON", "BPF",
	"CHECKPOINT_RESTORE",
}

// Names names the bits of a mask such as CapBnd in /proc/self/status,
// lowest first and without the CAP_ prefix. A bit that is newer than this
// package appears as its number, so that it cannot go unnoticed.
func Names(mask uint64) []string {
	names := []string{} // not nil: JSON shows "none" as []
	for bit := range 64 {
		switch {
		case mask&(1<<bit) == 0:
		case bit < len(capabilities):
			names = append(names, capabilities[bit])
		default:
			names = append(names, strconv.Itoa(bit))
		}
	}
	return names
}

// Parse returns a capability's name as [Names] spells it.
// It accepts any case, with or without CAP_. Unknown names and ALL are errors.
func Parse(name string) (string, error) {
	canonical := Canonical(name)
	if canonical == "ALL" {
		return "", errors.New("adding ALL capabilities would undo the container's boundary; name each one that you need, as in --cap-add CHOWN")
	}
	if !slices.Contains(capabilities, canonical) {
		return "", fmt.Errorf("unknown capability %.40q; --cap-add takes a name from capabilities(7), such as CHOWN", name)
	}
	return canonical, nil
}

func Canonical(name string) string {
	return strings.TrimPrefix(strings.ToUpper(name), "CAP_")
}

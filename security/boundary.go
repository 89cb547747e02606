package security

import (
	"fmt"
	"slices"
	"strings"
)

// Boundary describes what confines a container: either what was measured
// inside it, or what was asked for.
type Boundary struct {
	// Isolated is false for the process engine, which confines nothing. It is
	// a label: [Boundary.Gaps] compares the other fields.
	Isolated bool `json:"isolated"`
	// GVisor is true if the container has gVisor's kernel between it and the
	// machine's. Such a container is never reused.
	GVisor bool `json:"gvisor,omitzero"`

	UID int `json:"uid"`
	GID int `json:"gid"`

	// Capabilities is the bounding set, as names without CAP_.
	Capabilities    []string `json:"capabilities"`
	NoNewPrivileges bool     `json:"no_new_privileges"`
	Seccomp         bool     `json:"seccomp"`
	ReadOnlyRoot    bool     `json:"read_only_root"`

	// Network is true if there is a way out other than loopback.
	Network bool `json:"network"`

	// Memory is the limit in bytes. Here, as in CPUs and Pids, 0 is no limit.
	Memory int64 `json:"memory"`
	// Swap is true if the container can use swap.
	Swap bool    `json:"swap"`
	CPUs float64 `json:"cpus"`
	Pids int     `json:"pids"`

	// CanKill is true if the guest may signal commands, which timeouts and the reset need.
	CanKill bool `json:"can_kill"`
	// ForeignMounts lists the mounts, by their path in the container, that show
	// something other than the file or folder that the policy judged.
	ForeignMounts []string `json:"foreign_mounts,omitempty"`
}

// Gap is one way in which a container is less confined than was asked for.
type Gap struct {
	// Name is one of capabilities, no-new-privileges, seccomp, user, memory,
	// swap, cpus, pids, read-only-root, network, kill and mounts.
	Name string `json:"name"`

	// Want, Got and Remedy are for people, and their wording may change.
	Want   string `json:"want"`
	Got    string `json:"got"`
	Remedy string `json:"remedy"`
}

// Gaps returns the ways in which got is less confined than want, in a fixed
// order. A tighter limit is no gap, nor is one that the kernel or systemd
// rounded up, nor is another user where root was asked for. Swap counts only
// if want limits memory, since engines limit the two together.
func (got Boundary) Gaps(want Boundary) []Gap {
	var gaps []Gap
	for _, a := range aspects {
		if a.weaker(got, want) {
			gaps = append(gaps, Gap{Name: a.name, Want: a.show(want), Got: a.show(got), Remedy: a.remedy})
		}
	}
	return gaps
}

// Verify returns a [*BoundaryError] with the gaps that allowMissing does not
// name, or nil if there are none.
func (got Boundary) Verify(want Boundary, allowMissing []string) error {
	gaps := slices.DeleteFunc(got.Gaps(want), func(g Gap) bool { return slices.Contains(allowMissing, g.Name) })
	if len(gaps) == 0 {
		return nil
	}
	return &BoundaryError{Gaps: gaps}
}

// BoundaryError reports a container that is less confined than was asked for.
type BoundaryError struct {
	Gaps []Gap
}

// Error gives a line to each gap, with its remedy and the flag that waives it.
func (e *BoundaryError) Error() string {
	var b strings.Builder
	b.WriteString("the container is less confined than was asked for:")
	for _, g := range e.Gaps {
		fmt.Fprintf(&b, "\n  %s: asked for %s, got %s. To fix it, %s. To run anyway, pass --allow-missing %[1]s", g.Name, g.Want, g.Got, g.Remedy)
	}
	return b.String()
}

// GapNames returns every name that a [Gap] can have.
func GapNames() []string {
	names := make([]string, len(aspects))
	for i, a := range aspects {
		names[i] = a.name
	}
	return names
}

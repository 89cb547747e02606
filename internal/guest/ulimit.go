//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// modeLimit sets resource limits, and becomes a program. Its arguments are the limits,
// the program and its own. An engine's ulimits would bind the guest too, which dies of
// a low one, and Go runs nothing between a fork and its exec.
const modeLimit = "limit"

// checkUlimits refuses what would take a capability.
func checkUlimits(limits []wire.Ulimit) error {
	for _, limit := range limits {
		var own unix.Rlimit
		if err := unix.Getrlimit(limit.Resource, &own); err != nil {
			return fmt.Errorf("ulimit %s: %w", limit.Name, err)
		} else if limit.Hard > own.Max {
			return fmt.Errorf("ulimit %s: the engine allows at most %d", limit.Name, own.Max)
		}
	}
	return nil
}

// startLimited starts a program under the container's ulimits, and with a stack of its own unless that is 0.
func (g *guest) startLimited(program string, args []string, attr *syscall.ProcAttr, stack int64) (*process, error) {
	limits := slices.DeleteFunc(slices.Clone(g.ulimits), func(l wire.Ulimit) bool { return stack != 0 && l.Resource == unix.RLIMIT_STACK })
	if len(limits) == 0 {
		return g.children.start(program, args, attr, stack)
	}
	var list strings.Builder
	for _, limit := range limits {
		fmt.Fprintln(&list, limit.Resource, limit.Soft, limit.Hard)
	}
	return g.children.start(g.program, append([]string{g.program, modeLimit, list.String(), program}, args...), attr, stack)
}

func runLimited(limits, program string, args []string) error {
	env := os.Environ()
	for line := range strings.Lines(limits) {
		var resource int
		var limit syscall.Rlimit
		if _, err := fmt.Sscan(line, &resource, &limit.Cur, &limit.Max); err != nil {
			return err
		} else if err := syscall.Setrlimit(resource, &limit); err != nil {
			return err
		}
	}
	err := explain(syscall.Exec(program, args, env), program, ".")
	if refusal, ok := errors.AsType[*startError](err); ok {
		fmt.Fprintf(os.Stderr, "warmpool: %v\n", refusal)
		os.Exit(refusal.code)
	}
	return err
}

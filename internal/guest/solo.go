//go:build linux

package main

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/wire"
)

// runSolo serves one session on stdin and stdout, then kills what it started.
// It shares its pid namespace, so it signals only its own descendants.
func runSolo() error {
	// Orphans stay below the guest, where it can find them.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	g, err := newGuest()
	if err != nil {
		return err
	}
	stream, err := openDuplex(0, 1)
	if err != nil {
		return err
	}
	defer g.children.kill(everything)
	return wire.Serve(stream, g.handle)
}

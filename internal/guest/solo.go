//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/fstree"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// runSolo serves one session on stdin and stdout, then kills what it started.
// It shares its pid namespace, so it signals only its own descendants.
func runSolo(program, tempDir string) error {
	// Orphans stay below the guest, where it can find them.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	g, err := newGuest()
	if err != nil {
		return err
	}
	g.program, g.tempDir = program, tempDir
	stream, err := openDuplex(0, 1)
	if err != nil {
		return err
	}
	defer g.children.kill(everything)
	defer g.children.spared.Store(0)
	return wire.Serve(stream, g.handle)
}

// runProcess deletes the scratch folder itself, so that it goes even if the
// host is killed. It never takes over a folder that exists.
func runProcess(scratch string) error {
	if err := os.Mkdir(scratch, 0o700); err != nil {
		return err
	}
	defer fstree.Remove(unix.AT_FDCWD, scratch) //nolint:errcheck // the host tries again, and reports

	work, home, tmp := scratch+"/workspace", scratch+"/home", scratch+"/tmp"
	err := cmp.Or(
		os.Mkdir(work, 0o755), os.Mkdir(home, 0o755), os.Mkdir(tmp, 0o755),
		os.Chdir(work), os.Setenv("HOME", home), os.Setenv("TMPDIR", tmp),
	)
	if err != nil {
		return err
	}
	unix.Umask(0o022)
	return runSolo(os.Args[0], tmp)
}

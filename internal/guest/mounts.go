//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/paths"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// checkScratch fails unless each folder is the user's and writable. Engines
// differ in how a mount gets its owner, and none says when it did not.
// If they are claimed, their modes are the user's own.
func checkScratch(dirs []string, claimed bool) error {
	for _, dir := range dirs {
		var stat unix.Stat_t
		err := unix.Stat(dir, &stat)
		if err == nil && int(stat.Uid) != os.Geteuid() {
			err = fmt.Errorf("it belongs to uid %d, not to %d", stat.Uid, os.Geteuid())
		}
		if err == nil && (!claimed || stat.Mode&unix.S_IRWXU == unix.S_IRWXU) {
			err = unix.Access(dir, unix.R_OK|unix.W_OK|unix.X_OK)
		}
		if err != nil {
			return fmt.Errorf("the engine did not make %s usable: %w", dir, err)
		}
	}
	return nil
}

// examineMounts describes each mount of the user's, for the host to judge.
func examineMounts(setup *wire.Setup, table []*mountinfo.Info) []wire.MountReport {
	var asked []string
	for _, name := range slices.Concat(setup.Mounts, setup.Scratch) {
		if resolved, err := filepath.EvalSymlinks(name); err == nil {
			name = resolved // as the engine did
		}
		asked = append(asked, name)
	}
	reports := make([]wire.MountReport, len(setup.Mounts))
	for i := range reports {
		r, point := &reports[i], asked[i]
		var stat unix.Stat_t
		statErr := unix.Stat(point, &stat)
		r.Device, r.Inode = stat.Dev, stat.Ino
		r.Unreadable = errors.Is(unix.Access(point, unix.R_OK), unix.EACCES)
		r.Labelled = r.Unreadable && (statErr != nil || modeLetsRead(&stat))
		var id int
		for _, m := range table {
			switch {
			case m.Mountpoint == point:
				id, r.FSType, r.Below = m.ID, m.FSType, ""
			case m.Parent == id && paths.Under(m.Mountpoint, point) && !slices.Contains(asked, m.Mountpoint):
				r.Below = m.Mountpoint
			}
		}
	}
	return reports
}

func modeLetsRead(stat *unix.Stat_t) bool {
	switch {
	case int(stat.Uid) == os.Geteuid():
		return stat.Mode&unix.S_IRUSR != 0
	case int(stat.Gid) == os.Getegid():
		return stat.Mode&unix.S_IRGRP != 0
	default:
		return stat.Mode&unix.S_IROTH != 0
	}
}

//go:build unix

package config

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// checkPrivate makes sure that only this user can enter dir, and that the way
// to it, as written and as resolved, is not another user's to change.
func checkPrivate(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if owner(info) != os.Geteuid() || info.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("%s has owner %d and mode %03o, want %d and 700", dir, owner(info), info.Mode().Perm(), os.Geteuid())
	}
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	for _, path := range []string{dir, resolved} {
		for ; path != filepath.Dir(path); path = filepath.Dir(path) {
			switch info, err := os.Lstat(path); {
			case err != nil:
				return err
			case owner(info) != os.Geteuid() && owner(info) != 0:
				return fmt.Errorf("%s belongs to user %d", path, owner(info))
			case info.IsDir() && info.Mode()&(fs.ModeSticky|0o002) == 0o002:
				return fmt.Errorf("any user can write to %s", path)
			}
		}
	}
	return nil
}

func owner(info fs.FileInfo) int {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return int(stat.Uid)
	}
	return -1
}

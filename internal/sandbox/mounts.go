package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

// A server's clients may see the errors of this file. So they name a mount by its
// target, never by a path of the host, and match no file error.

// PlanMountOwner reports whether the engine must map the container's user to the
// caller. It refuses a writable mount whose new files would belong to no user.
func PlanMountOwner(mounts []driver.Mount, uid int, defaultUser bool, ids driver.IDMapping) (keepID bool, err error) {
	switch callers := defaultUser || uid == os.Getuid(); {
	case len(mounts) == 0, ids == driver.IDsSame, uid == 0 && ids != driver.IDsRemapped:
		return false, nil
	case ids == driver.IDsChoosable && callers: // any other user was chosen to have less than the caller's rights
		return true, nil
	}
	for _, m := range mounts {
		if m.Writable {
			return false, fmt.Errorf("%w: the engine maps uids, so what a command wrote to the mount at %s would not belong to you: %s, or mount it read-only and copy the results out",
				security.ErrRefused, m.Target, mappingRemedies[ids])
		}
	}
	return false, nil
}

var mappingRemedies = map[driver.IDMapping]string{
	driver.IDsRemapped:  "use an engine without userns-remap",
	driver.IDsRootless:  "pass --user root, which on a rootless engine is you and has no capabilities",
	driver.IDsChoosable: "drop --user",
}

// statSources fails if a source that was judged now leads somewhere else.
func statSources(mounts []driver.Mount) ([]fs.FileInfo, error) {
	var infos []fs.FileInfo
	for _, m := range mounts {
		now, err := filepath.EvalSymlinks(m.Source)
		if err == nil && now != m.Source {
			return nil, fmt.Errorf("%w: the source of the mount at %s has become a link", security.ErrRefused, m.Target)
		}
		var info fs.FileInfo
		if err == nil {
			info, err = os.Lstat(now)
		}
		if err != nil {
			return nil, fmt.Errorf("the source of the mount at %s: %s", m.Target, cmp.Or(errors.Unwrap(err), err).Error())
		}
		infos = append(infos, info)
	}
	return infos, nil
}

// checkMounts holds what a new container's guest found against the sources, as they
// were before it started. It returns the targets that show something else.
func checkMounts(plan *driver.Plan, engine driver.Info, found []wire.MountReport, before []fs.FileInfo) (foreign []string, err error) {
	mounts := plan.Mounts
	if len(found) != len(mounts) {
		return nil, fmt.Errorf("%w: a report on %d mounts of %d", wire.ErrViolation, len(found), len(mounts))
	}
	after, err := statSources(mounts) // an editor may have replaced a file meanwhile
	if err != nil {
		return nil, err
	}
	for i, m := range mounts {
		switch r := found[i]; {
		case r.Labelled && engine.SELinux:
			return nil, fmt.Errorf("SELinux denies the container the mount at %s: add the option z to its -v, which relabels it for all containers, or Z for this pool's alone", m.Target)
		case r.Unreadable && engine.IDs != driver.IDsSame && !plan.KeepID:
			return nil, fmt.Errorf("the engine maps uids, so the container's user may not read the mount at %s: let others read it, or %s", m.Target, mappingRemedies[engine.IDs])
		case r.Below != "":
			return nil, fmt.Errorf("%w: the engine also mounted %.200q, which lies below %s and was not judged: mount a folder with no mount in it",
				security.ErrRefused, r.Below, m.Target)
		case r.Inode == 0: // out of the user's reach, and so of every command's
		case !isFile(before[i], r) && !isFile(after[i], r) && !isShared(r.FSType):
			foreign = append(foreign, m.Target)
		}
	}
	return foreign, nil
}

// isShared reports whether a file system is one through which a virtual machine
// sees its host's files, under numbers of its own.
func isShared(fsType string) bool {
	return strings.HasPrefix(fsType, "fuse") || slices.Contains([]string{"virtiofs", "9p", "fakeowner", "selfowner", "prl_fs", "vboxsf"}, fsType)
}

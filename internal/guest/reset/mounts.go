//go:build linux

package reset

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/fstree"
	"github.com/warmpool/warmpool/internal/sandbox/paths"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// A writableMount is a mount in which a job can change something.
type writableMount struct {
	path string
	fd   int // open on path, if that is a folder
	root *node
	// ours says that what appears here may be deleted. Any other mount, such as
	// an image's VOLUME, is only verified.
	ours bool
}

// kernelViews are file systems that hold no files of a job's.
var kernelViews = []string{"proc", "sysfs", "cgroup", "cgroup2"}

// recordMounts learns them from the mount table, since engines add
// writable mounts of their own. It leaves out the seeded ones.
func recordMounts(setup *wire.Setup, seeds []*Seed, mounts []*mountinfo.Info) ([]*writableMount, error) {
	visible := map[string]*mountinfo.Info{}
	for _, m := range mounts {
		visible[m.Mountpoint] = m // a later mount covers an earlier one
	}
	users, err := mountPoints(setup.Mounts, visible)
	if err != nil {
		return nil, err
	}
	scratch, err := mountPoints(setup.Scratch, visible)
	if err != nil {
		return nil, err
	}

	var writable []*writableMount
	for _, m := range mounts {
		isScratch := slices.Contains(scratch, m.Mountpoint)
		inUsers := slices.ContainsFunc(users, func(dir string) bool { return paths.Within(m.Mountpoint, dir) })
		seeded := slices.ContainsFunc(seeds, func(s *Seed) bool { return s.dir == m.Mountpoint })
		if visible[m.Mountpoint] != m || seeded || inUsers && !isScratch || readOnly(m) || slices.Contains(kernelViews, m.FSType) {
			continue
		}
		s := survey{mounts: visible}
		root, err := s.record(m.Mountpoint, true)
		if err != nil {
			return nil, fmt.Errorf("record %s: %w", m.Mountpoint, err)
		}
		if !s.changeable {
			continue
		}
		inMemory := m.Root == "/" && (m.FSType == "tmpfs" || m.FSType == "mqueue")
		w := &writableMount{path: m.Mountpoint, root: root, ours: isScratch || inMemory}
		if root.isDir() {
			if w.fd, err = fstree.OpenDir(unix.AT_FDCWD, w.path); err != nil {
				return nil, fmt.Errorf("open %s: %w", w.path, err)
			}
		}
		writable = append(writable, w)
	}
	return writable, nil
}

// mountPoints resolves paths as the engine did. Each must be in the mount
// table: a mount of the user's that went unrecognised could be wiped.
func mountPoints(paths []string, visible map[string]*mountinfo.Info) ([]string, error) {
	var points []string
	for _, p := range paths {
		point, err := filepath.EvalSymlinks(p)
		if err != nil {
			return nil, err
		}
		if visible[point] == nil {
			return nil, fmt.Errorf("%s is not in the mount table", p)
		}
		points = append(points, point)
	}
	return points, nil
}

func readOnly(m *mountinfo.Info) bool {
	return slices.Contains(strings.Split(m.Options, ","), "ro")
}

func (w *writableMount) restore() error {
	if w.root.isDir() {
		return w.restoreDir(w.fd, w.path, w.root)
	}
	return w.root.verify(unix.AT_FDCWD, w.path, w.path)
}

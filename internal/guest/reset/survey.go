//go:build linux

package reset

import (
	"errors"
	"fmt"
	"os"
	"path"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/fstree"
)

// maxNodes bounds what each reset has to verify in one mount.
const maxNodes = 10_000

// A node is a file as it was before the first job.
type node struct {
	stat unix.Stat_t
	// opaque marks another mount, or a folder that no job can enter. Only its
	// identity is checked.
	opaque bool

	// For a folder that is not opaque:
	children map[string]*node
	attrs    dirAttrs
}

func (n *node) isDir() bool { return n.stat.Mode&unix.S_IFMT == unix.S_IFDIR && !n.opaque }

// verify checks that name is still the same file and, unless it is a folder or
// opaque, that it is unchanged. No process can set a change time.
func (n *node) verify(dirfd int, name, shown string) error {
	var now unix.Stat_t
	if err := unix.Fstatat(dirfd, name, &now, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return fmt.Errorf("%s: %w", shown, err)
	}
	same := now.Dev == n.stat.Dev && now.Ino == n.stat.Ino
	if !same || !n.opaque && !n.isDir() && now.Ctim != n.stat.Ctim {
		return fmt.Errorf("%s was changed", shown)
	}
	return nil
}

// survey records one mount.
type survey struct {
	mounts     map[string]*mountinfo.Info
	nodes      int
	changeable bool // whether a job can change anything seen so far
}

func (s *survey) record(name string, top bool) (*node, error) {
	if s.nodes++; s.nodes > maxNodes {
		return nil, fmt.Errorf("more than %d files to verify", maxNodes)
	}
	n := new(node)
	if err := unix.Lstat(name, &n.stat); err != nil {
		if top && (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES)) {
			return n, nil // covered by another mount, or out of every job's reach
		}
		return nil, err
	}
	if !top && s.mounts[name] != nil {
		n.opaque = true
		return n, nil
	}

	kind := n.stat.Mode & unix.S_IFMT
	owned := int(n.stat.Uid) == os.Geteuid()
	holdsData := kind == unix.S_IFDIR || kind == unix.S_IFREG
	if owned || holdsData && unix.Access(name, unix.W_OK) == nil {
		s.changeable = true
	}
	if kind != unix.S_IFDIR {
		return n, nil
	}
	if !owned && unix.Access(name, unix.X_OK) != nil {
		n.opaque = true
		return n, nil
	}
	return n, s.recordDir(name, n)
}

func (s *survey) recordDir(name string, n *node) error {
	fd, err := fstree.OpenDir(unix.AT_FDCWD, name)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if n.attrs, err = readAttrs(fd); err != nil {
		return err
	}
	names, err := list(fd)
	if err != nil {
		return err
	}
	n.children = make(map[string]*node, len(names))
	for _, child := range names {
		if n.children[child], err = s.record(path.Join(name, child), false); err != nil {
			return err
		}
	}
	return nil
}

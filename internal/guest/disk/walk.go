//go:build linux

package disk

import (
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/guest/modes"
	"github.com/warmpool/warmpool/internal/sandbox/fstree"
	"github.com/warmpool/warmpool/internal/sandbox/paths"
)

const (
	// blockSize is the unit of st_blocks.
	blockSize = 512
	// entryCost is the least that a name counts, as in a save.
	entryCost = 512
	// savedPrefix is the most that a save puts before a path in a folder.
	savedPrefix = len("workdir")
	// maxDepth bounds the descriptors and the stack of a walk.
	maxDepth = 4096
)

// Folders says which files count.
type Folders struct {
	Roots  []string // absolute, with no link in them
	Mounts []string // every mount point; those below a root are left out
}

// contain reports whether a path with no link in it counts.
func (f Folders) contain(name string) bool {
	return slices.ContainsFunc(f.Roots, func(root string) bool {
		return paths.Within(name, root) && !slices.ContainsFunc(f.Mounts, func(m string) bool { return m != root && paths.Within(m, root) && paths.Within(name, m) })
	})
}

type inode struct{ device, number uint64 }

// walker adds up allocated bytes, and what a save counts for each name. Files
// that come and go meanwhile may be missed.
type walker struct {
	// lending, if set, is held for reading while a locked folder is unlocked. If it
	// is nil or taken, such a folder is passed over.
	lending *sync.RWMutex

	bytes   int64
	partial bool // something was passed over

	skip   map[string]bool
	path   []byte
	root   int           // the length of path's root
	linked map[inode]int // files with several names, and the longest so far
}

func (w *walker) walk(folders Folders) {
	w.skip, w.linked = map[string]bool{}, map[inode]int{}
	for _, name := range slices.Concat(folders.Mounts, folders.Roots) {
		w.skip[name] = true
	}
	for _, root := range folders.Roots {
		w.path, w.root = append(w.path[:0], root...), len(root)
		w.visit(unix.AT_FDCWD, root, 0)
	}
}

func (w *walker) visit(dirfd int, name string, depth int) {
	var stat unix.Stat_t
	if err := unix.Fstatat(dirfd, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		w.miss(err)
		return
	}
	kind := stat.Mode & unix.S_IFMT
	length, target, allocated := savedPrefix+len(w.path)-w.root, 0, stat.Blocks*blockSize
	if kind == unix.S_IFLNK {
		target = int(stat.Size)
	}
	if id := (inode{stat.Dev, stat.Ino}); kind != unix.S_IFDIR && stat.Nlink > 1 {
		other := w.linked[id]
		if w.linked[id] = max(other, length); other > 0 {
			target, allocated = max(target, other), 0
		}
	}
	w.bytes += allocated + int64(max(entryCost, length+target))
	if kind == unix.S_IFDIR {
		w.enter(dirfd, name, &stat, depth)
	}
}

func (w *walker) enter(dirfd int, name string, stat *unix.Stat_t, depth int) {
	if depth == maxDepth {
		w.partial = true
		return
	}
	const toList = unix.S_IRUSR | unix.S_IXUSR
	if modes.Needed(stat, toList) && w.lending != nil && w.lending.TryRLock() {
		defer w.lending.RUnlock()
		loan, _ := modes.Lend(dirfd, name, toList) // without it, what follows fails
		defer loan.Return()
	}
	fd, err := fstree.OpenDir(dirfd, name)
	if err != nil {
		w.miss(err)
		return
	}
	defer unix.Close(fd)
	parent := len(w.path)
	w.miss(fstree.EachName(fd, func(child string) (bool, error) {
		if w.path = append(append(w.path[:parent], '/'), child...); !w.skip[string(w.path)] {
			w.visit(fd, child, depth+1)
		}
		return false, nil
	}))
}

func (w *walker) miss(err error) {
	gone := errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
	w.partial = w.partial || err != nil && !gone
}

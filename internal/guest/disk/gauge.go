//go:build linux

package disk

import "golang.org/x/sys/unix"

// gauge follows the use of the file systems that hold the folders.
type gauge struct {
	dirs []string // one on each file system
	last []int64
}

func newGauge(roots []string) gauge {
	var g gauge
	seen := map[uint64]bool{}
	for _, root := range roots {
		var stat unix.Stat_t
		if unix.Stat(root, &stat) != nil || !seen[stat.Dev] { // a missing HOME may be made later
			seen[stat.Dev] = true
			g.dirs, g.last = append(g.dirs, root), append(g.last, 0)
		}
	}
	g.read()
	return g
}

// read returns by how much they have grown, and shrunk, since it was last called.
func (g *gauge) read() (grown, shrunk int64) {
	for i, dir := range g.dirs {
		var fs unix.Statfs_t
		if unix.Statfs(dir, &fs) != nil {
			continue
		}
		used := int64(fs.Blocks-fs.Bfree)*fs.Frsize + int64(fs.Files-fs.Ffree)*entryCost
		grown, shrunk = grown+max(used-g.last[i], 0), shrunk+max(g.last[i]-used, 0)
		g.last[i] = used
	}
	return grown, shrunk
}

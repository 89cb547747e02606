package tarball

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

const (
	maxName = 255 // on Linux
	// maxNames bounds the memory of a tree, which takes some 400 bytes for each.
	maxNames = 2_000_000
	// freeSkips is how many entries that are no file, as the top folder and a global
	// header, do not count towards the limit.
	freeSkips = 8
)

// inode is what one or more names stand for. Its Entry has no Path. One of the kind Link
// stands for a target that had not come yet.
type inode struct {
	layer.Entry
	extents []extent
	offset  int64 // of their data in the spool
}

// node is a name.
type node struct {
	*inode
	children map[string]*node
}

// tree is the files of an archive, as unpacking it would leave them.
type tree struct {
	root   *node
	madeUp *inode  // a folder that has no entry
	early  []*node // hard links that came before their targets

	limit, read  int64
	skips, names int
}

func newTree(limit int64, now time.Time) *tree {
	if limit <= 0 || limit > math.MaxInt64/4 {
		limit = math.MaxInt64 / 4 // sums do not overflow
	}
	madeUp := &inode{Entry: madeUpDir("", now)}
	return &tree{root: &node{inode: madeUp}, madeUp: madeUp, limit: limit}
}

func (t *tree) check(name string, size int64) error {
	if size > t.limit {
		return fmt.Errorf("%w: its files pass %d bytes at %.200q", ErrTooLarge, t.limit, name)
	}
	return nil
}

// charge counts what has been read. For an archive that repeats no name, that is no more
// than its layer's size, which finish checks.
func (t *tree) charge(name string, size int64) error {
	t.read += min(size, t.limit+1)
	return t.check(name, t.read)
}

func (t *tree) skip(name string, size int64) error {
	if t.skips++; t.skips <= freeSkips {
		return nil
	}
	return t.charge(name, max(size, blockSize))
}

// split returns the names in a path. As tar does, it takes an absolute one as relative.
func split(path string) (names []string, err error) {
	if len(path) > layer.MaxPath+len(".//") { // finish checks the exact length
		return nil, invalid("the path %.200q is longer than %d bytes", path, layer.MaxPath)
	}
	for name := range strings.SplitSeq(path, "/") {
		switch {
		case name == "..":
			return nil, invalid("the path %.200q has \"..\" in it", path)
		case len(name) > maxName:
			return nil, invalid("a name in %.200q is longer than %d bytes", path, maxName)
		case strings.Contains(name, "\x00"):
			return nil, invalid("the path %.200q has a NUL in it", path)
		case name != "" && name != ".":
			names = append(names, name)
		}
	}
	return names, nil
}

func (t *tree) add(path string, ino *inode) error {
	names, err := split(path)
	if err != nil {
		return err
	}
	at, length, isNew := t.root, -1, false
	for i, name := range names {
		if at.Kind != layer.Dir {
			return invalid("%.200q leads through %.200q, which is %s", path, strings.Join(names[:i], "/"), at.describe())
		}
		length += 1 + len(name)
		if isNew = at.children[name] == nil; isNew {
			if t.names++; t.names > maxNames {
				return invalid("it has more than %d files and folders", maxNames)
			}
			if err := t.charge(path, int64(max(blockSize, length))); err != nil {
				return err
			}
			if at.children == nil {
				at.children = map[string]*node{}
			}
			at.children[strings.Clone(name)] = &node{inode: t.madeUp}
		}
		at = at.children[name]
	}
	if ino.Kind != layer.Dir && (at == t.root || len(at.children) > 0) {
		return invalid("%.200q is %s, but other paths lead through it", path, ino.describe())
	}
	// The rest of its cost: the target, or all of it if the name is repeated.
	cost := int64(max(blockSize, length+len(ino.Target)))
	if isNew || at != t.root && at.inode == t.madeUp {
		err = t.charge(path, cost-int64(max(blockSize, length)))
	} else if at == t.root {
		err = t.skip(path, cost)
	} else {
		err = t.charge(path, cost)
	}
	if at.inode = ino; ino.Kind == layer.Link {
		t.early = append(t.early, at)
	}
	return err
}

func (ino *inode) describe() string {
	if ino.Kind == layer.Symlink {
		return "a symbolic link"
	}
	return "a file"
}

// link adds a hard link. It keeps the file that target is now, even if a later entry takes that name.
func (t *tree) link(path, target string) error {
	names, err := split(target)
	if err != nil {
		return err
	}
	ino := t.find(names)
	if ino == nil {
		ino = &inode{Entry: layer.Entry{Kind: layer.Link, Target: strings.Join(names, "/")}}
	}
	if ino.Kind == layer.Dir {
		return invalid("%.200q is a hard link to the folder %.200q", path, target)
	}
	return t.add(path, ino)
}

func (t *tree) find(names []string) *inode {
	at := t.root
	for _, name := range names {
		if at = at.children[name]; at == nil {
			return nil
		}
	}
	return at.inode
}

// finish returns the layer's trees, in their order.
func (t *tree) finish() ([]named, error) {
	for _, n := range t.early {
		if n.Kind != layer.Link {
			continue
		}
		ino := t.find(strings.Split(n.Target, "/"))
		if ino == nil || ino.Kind == layer.Dir || ino.Kind == layer.Link {
			return nil, invalid("it has a hard link to %.200q, but no such file", n.Target)
		}
		n.inode = ino
	}
	trees := t.trees()
	var size int64
	for w := newWalk(trees); ; {
		e, ino := w.next()
		if ino == nil {
			return trees, nil
		}
		if len(e.Path) > layer.MaxPath {
			return nil, invalid("the path %.200q is longer than %d bytes", e.Path, layer.MaxPath)
		}
		if size += e.Cost(); e.Kind == layer.File {
			size += dataSize(ino.extents)
		}
		if err := t.check(e.Path, size); err != nil {
			return nil, err
		}
	}
}

func (t *tree) trees() []named {
	plain := []named{{layer.Workdir, t.root}}
	for name, n := range t.root.children {
		switch name {
		case layer.Workdir, layer.Home:
			if n.Kind != layer.Dir {
				return plain
			}
		case "._.", "._" + layer.Workdir, "._" + layer.Home, ".DS_Store": // macOS adds these to an export that is packed again
		default:
			return plain
		}
	}
	workdir, home := t.root.children[layer.Workdir], t.root.children[layer.Home]
	switch {
	case workdir == nil:
		return plain
	case home == nil:
		return []named{{layer.Workdir, workdir}}
	}
	return []named{{layer.Workdir, workdir}, {layer.Home, home}}
}

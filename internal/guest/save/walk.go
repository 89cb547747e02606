//go:build linux

package save

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/guest/modes"
	"github.com/warmpool/warmpool/internal/sandbox/archive"
	"github.com/warmpool/warmpool/internal/sandbox/fstree"
	"github.com/warmpool/warmpool/internal/sandbox/layer"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// pass is one walk of the trees, beside the last index. The files may change under
// it: it then records just what it has sent, and the next pass finds the rest.
type pass struct {
	*Saver
	ctx    context.Context
	limit  int64
	paused bool
	resume func()
	watch  Watch

	old  *indexReader
	next *indexWriter
	out  output
	buf  [layer.BlockSize]byte

	tree    Tree
	trusted bool              // see fstree.MappingMovesChangeTime
	links   map[fileID]string // the first name of each inode that has several

	size       int64 // of all the files, as a limit counts them
	touched    bool  // some stamp is new
	mapped     bool  // some file is in a shared mapping
	relocked   bool  // it has moved some file's change time itself
	incomplete bool  // it met something that only a paused pass may unlock
}

func (p *pass) changed() bool { return p.out.layer != nil }

// node is a name that the walk has come to.
type node struct {
	dir  int    // a descriptor of its folder
	at   string // its name there
	path string // in the layer
	stat unix.Stat_t
	record
	// known means that p.old is at its earlier record.
	known bool
}

type fileID struct{ device, inode uint64 }

func (n *node) id() fileID { return fileID{n.stat.Dev, n.inode} }

func (p *pass) walk() error {
	for _, p.tree = range p.trees {
		p.trusted, p.links = fstree.MappingMovesChangeTime(p.tree.Dir), map[fileID]string{}
		if err := p.visit(unix.AT_FDCWD, p.tree.Dir, p.tree.Name, 1); err != nil {
			return err
		}
	}
	return nil
}

var (
	// errAbsent is for a name that a save leaves out, or that has gone since it was listed.
	errAbsent = errors.New("absent")
	errLocked = errors.New("locked")
)

// visit leaves p.old past all that it had of this name.
func (p *pass) visit(dir int, at, path string, depth int) error {
	n := node{dir: dir, at: at, path: path}
	n.depth = depth
	_, n.name = layer.Split(path)
	n.known = p.old.record.depth == depth && p.old.record.name == n.name

	err := p.look(&n)
	switch {
	case err != nil:
	case n.kind == layer.Dir:
		err = p.visitDir(&n)
	case n.kind == layer.File:
		err = p.visitFile(&n)
	default:
		if p.next.record(&n.record); !p.sameMeta(&n) {
			err = p.out.entry(n.entry(path))
		}
		p.skipOld(&n)
	}

	switch {
	case errors.Is(err, errLocked):
		p.incomplete = true
		p.carryOver(&n)
		return nil
	case errors.Is(err, errAbsent) && n.known:
		return p.deleted(path)
	case errors.Is(err, errAbsent):
		return nil
	case err != nil:
		return err
	}
	return p.count((&layer.Entry{Path: path, Target: n.target}).Cost())
}

// look fills in the node.
func (p *pass) look(n *node) error {
	if err := p.ctx.Err(); err != nil {
		return err
	}
	if archive.IsTemp(n.name) || slices.Contains(p.tree.Skip, n.path) {
		return errAbsent
	}
	if len(n.path) > layer.MaxPath {
		return p.fail(n, fmt.Errorf("its path is longer than %d bytes", layer.MaxPath))
	}
	if err := unix.Fstatat(n.dir, n.at, &n.stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return p.fail(n, err)
	}
	n.stamp, n.mtime = stampOf(&n.stat), n.stat.Mtim
	switch kind := n.stat.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR:
		n.kind, n.mode = layer.Dir, modes.Own(&n.stat)&0o7777
	case n.depth == 1:
		return p.fail(n, errors.New("it is no longer a folder"))
	case kind == unix.S_IFREG && p.links[n.id()] != "":
		n.meta = meta{kind: layer.Link, target: p.links[n.id()]}
	case kind == unix.S_IFREG:
		n.kind, n.mode, n.size = layer.File, n.stat.Mode&0o7777, n.stat.Size
	case kind == unix.S_IFLNK:
		length, err := unix.Readlinkat(n.dir, n.at, p.buf[:])
		if err != nil {
			return p.fail(n, err)
		}
		n.kind, n.target = layer.Symlink, string(p.buf[:length])
	default:
		return errAbsent // a socket or a FIFO
	}
	p.touched = p.touched || !n.known || p.old.record.stamp != n.stamp
	return nil
}

// fail names the node in an error, unless that only means that it has been removed or replaced.
func (p *pass) fail(n *node, err error) error {
	if slices.Contains([]error{unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.EINVAL, unix.ENXIO}, err) {
		p.touched = p.touched || n.depth > 1
		return errAbsent
	}
	if errors.Is(err, unix.EACCES) && !p.paused { // its mode, or its folder's, may just have changed
		return errLocked
	}
	return p.tree.pathError("save", n.path, err)
}

func (t Tree) pathError(op, path string, err error) error {
	const longest = 400
	if path = t.Dir + strings.TrimPrefix(path, t.Name); len(path) > longest {
		path = path[:longest] + "..."
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

func (p *pass) sameKind(n *node) bool { return n.known && p.old.record.kind == n.kind }
func (p *pass) sameMeta(n *node) bool { return n.known && p.old.record.meta == n.meta }

// skipOld moves p.old past the node.
func (p *pass) skipOld(n *node) {
	if n.known {
		p.old.skip()
	}
}

func (p *pass) deleted(path string) error {
	p.old.skip()
	return p.out.entry(layer.Entry{Path: path, Kind: layer.Deleted})
}

// carryOver leaves the node as it was saved.
func (p *pass) carryOver(n *node) {
	for more := n.known; more; more = p.old.record.depth > n.depth {
		r := p.old.record
		r.doubted = !p.old.vouchesFor(r.stamp)
		if p.next.record(&r); r.kind == layer.File {
			p.old.copyBlocks(p.next)
		}
		p.old.next()
	}
}

func (p *pass) count(bytes int64) error {
	if p.size += bytes; p.limit > 0 && p.size > p.limit {
		return wire.ErrTooLarge
	}
	return nil
}

// unlock gives the owner the permissions that reading the node needs. No process
// may see that, so only a paused pass does it.
func (p *pass) unlock(n *node, needs uint32) (relock func(), err error) {
	if n.mode&needs != needs && n.kind == layer.Dir && p.paused { // even if another call's loan lets it in now
		if loan, err := modes.Lend(n.dir, n.at, needs); err == nil {
			return loan.Return, nil
		}
	}
	if n.mode&needs == needs || unix.Faccessat(n.dir, n.at, needs>>6, 0) == nil {
		return func() {}, nil
	} else if !p.paused {
		return nil, errLocked
	}
	if unix.Fchmodat(n.dir, n.at, n.mode|needs, 0) != nil {
		return nil, p.fail(n, unix.EACCES) // it is another user's
	}
	return func() { _ = unix.Fchmodat(n.dir, n.at, n.mode, 0) }, nil // it fails only if the node is gone
}

const openFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC

func (p *pass) visitDir(n *node) error {
	relock, err := p.unlock(n, 0o500)
	if err != nil {
		return err
	}
	defer relock()
	fd, err := unix.Openat(n.dir, n.at, openFlags|unix.O_DIRECTORY, 0)
	if err != nil {
		return p.fail(n, err)
	}
	defer unix.Close(fd)
	names, err := list(fd, p.buf[:])
	if err != nil {
		return p.fail(n, err)
	}

	p.next.record(&n.record)
	e := n.entry(n.path)
	if e.Patch = p.sameKind(n); p.sameMeta(n) {
		p.out.enter(e)
	} else if err := p.out.entry(e); err != nil {
		return err
	}
	defer p.out.leave()
	if n.known {
		p.old.next()
	}
	deleteBefore := func(name string, all bool) (err error) {
		for err == nil && p.old.record.depth > n.depth && (all || p.old.record.name < name) {
			err = p.deleted(n.path + "/" + p.old.record.name)
		}
		return err
	}
	for _, name := range names {
		if err := deleteBefore(name, false); err != nil {
			return err
		}
		if err := p.visit(fd, name, n.path+"/"+name, n.depth+1); err != nil {
			return err
		}
	}
	return deleteBefore("", true)
}

// list returns a folder's names in order. One that changes meanwhile may be read twice.
func list(fd int, buf []byte) (names []string, err error) {
	for {
		n, err := unix.ReadDirent(fd, buf)
		if n <= 0 {
			slices.Sort(names)
			return slices.Compact(names), err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

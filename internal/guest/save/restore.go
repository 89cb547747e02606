//go:build linux

package save

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/fstree"
	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

// Restore answers a [wire.OpRestore]. No process may be running.
func (s *Saver) Restore(ctx context.Context, id string, in io.Reader) error {
	s.forgetAllBut("")
	index, err := newIndex()
	if err != nil {
		return err
	}
	r := &restorer{Saver: s, ctx: ctx, src: layer.Whole(layer.NewReader(layer.Buffer(in))), index: index.writer()}
	r.blocks.Visit = func(number int64, content []byte, data int) {
		r.sums = append(r.sums, s.blockOf(number, content, data))
	}
	if err := cmp.Or(layer.EachEntry(r.src, r.add), r.leaveTo(0), r.index.finish(time.Now())); err != nil {
		index.close()
		return err
	}
	s.indexes[id] = index
	return nil
}

type restorer struct {
	*Saver
	ctx    context.Context
	src    layer.Source
	index  *indexWriter
	blocks layer.Blocks
	sums   []block // of the present file, whose record comes first and is known last

	tree Tree
	open []folder // the tree, and the way from there to the last entry
	// locked has the folders that their owner may not enter, the inner ones first. They
	// get their modes with the tree, since a later hard link may lead into them.
	locked []layer.Entry
}

// folder gets its mode and time when it is left.
type folder struct {
	layer.Entry
	fd int // or skipped
	// existing ones may be another user's.
	existing bool
}

const skipped = -1

func (r *restorer) add(e layer.Entry) (err error) {
	depth := strings.Count(e.Path, "/") + 1
	if err := r.leaveTo(depth - 1); err != nil {
		return err
	}
	_, name := layer.Split(e.Path)
	rec := record{depth: depth, name: name, meta: meta{kind: e.Kind, mode: e.Mode, size: e.Size, target: e.Target}}
	if e.Kind != layer.Link {
		rec.mtime = timespec(e.ModTime)
	}

	switch {
	case depth == 1:
		r.index.record(&rec)
		return r.enterTree(e)
	case r.open[depth-2].fd == skipped || slices.Contains(r.tree.Skip, e.Path):
		r.skip(e)
	case e.Kind == layer.File:
		return r.fail(e, r.createFile(r.open[depth-2].fd, e, &rec))
	default:
		err = r.create(r.open[depth-2].fd, name, e)
	}
	if r.index.record(&rec); e.Kind == layer.File {
		r.index.endFile(0)
	}
	return r.fail(e, err)
}

func (r *restorer) skip(e layer.Entry) {
	if e.Kind == layer.Dir {
		r.open = append(r.open, folder{Entry: e, fd: skipped})
	}
}

// fail names the entry in an error of the file system's.
func (r *restorer) fail(e layer.Entry, err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return r.tree.pathError("restore", e.Path, errno)
	}
	return err
}

func timespec(t time.Time) unix.Timespec {
	return unix.Timespec{Sec: t.Unix(), Nsec: int64(t.Nanosecond())}
}

func setTime(dir int, name string, t time.Time) error {
	return unix.UtimesNanoAt(dir, name, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, timespec(t)}, unix.AT_SYMLINK_NOFOLLOW)
}

func (r *restorer) enterTree(e layer.Entry) error {
	i := slices.IndexFunc(r.trees, func(tree Tree) bool { return tree.Name == e.Path })
	if i < 0 {
		return fmt.Errorf("the saved %s cannot be restored in this container: it is a mount now", e.Path)
	}
	r.tree = r.trees[i]
	if err := os.MkdirAll(r.tree.Dir, 0o700); err != nil {
		return err
	}
	fd, err := fstree.OpenDir(unix.AT_FDCWD, r.tree.Dir)
	if err != nil {
		return r.fail(e, err)
	}
	r.open = append(r.open, folder{e, fd, true})
	return r.empty(fd, e.Path)
}

// empty removes what the image has put in a folder, so that a file that the workspace
// deleted does not come back. It spares what is skipped, and the way to each mount.
func (r *restorer) empty(fd int, path string) error {
	return fstree.EachName(fd, func(name string) (removed bool, err error) {
		child := layer.Entry{Path: path + "/" + name}
		if slices.Contains(r.tree.Skip, child.Path) {
			return false, nil
		} else if !r.tree.holdsMount(child.Path) {
			return true, r.fail(child, fstree.RemoveContext(r.ctx, fd, name))
		}
		inner, err := fstree.OpenDir(fd, name)
		if err != nil {
			return false, r.fail(child, err)
		}
		defer unix.Close(inner)
		return false, r.empty(inner, child.Path)
	})
}

// create makes a folder or a link.
func (r *restorer) create(dir int, name string, e layer.Entry) error {
	switch e.Kind {
	case layer.Symlink:
		return cmp.Or(unix.Symlinkat(e.Target, dir, name), setTime(dir, name, e.ModTime))
	case layer.Link:
		return r.inParentOf(e.Target, func(from int, first string) error { return unix.Linkat(from, first, dir, name, 0) })
	}
	err := unix.Mkdirat(dir, name, 0o700)
	existing := errors.Is(err, unix.EEXIST)
	if err != nil && !existing {
		return err
	}
	fd, err := fstree.OpenDir(dir, name)
	if err == nil {
		r.open = append(r.open, folder{e, fd, existing})
	}
	return err
}

// inParentOf goes to a path of the present tree a name at a time, and through no link.
func (r *restorer) inParentOf(path string, do func(dir int, name string) error) error {
	names := strings.Split(path, "/")
	dir, err := unix.FcntlInt(uintptr(r.open[0].fd), unix.F_DUPFD_CLOEXEC, 0)
	for i := 1; err == nil && i < len(names)-1; i++ {
		outer := dir
		dir, err = unix.Openat(outer, names[i], unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		unix.Close(outer)
	}
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return do(dir, names[len(names)-1])
}

func (r *restorer) createFile(dir int, e layer.Entry, rec *record) error {
	fd, err := unix.Openat(dir, rec.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, e.Mode&0o777)
	if err != nil {
		return err
	}
	defer unix.Close(fd)

	var offset, data, written int64
	err = layer.EachRun(r.src, e, func(run layer.Run) error {
		r.blocks.Add(run)
		for rest := run.Data; len(rest) > 0; {
			n, err := unix.Pwrite(fd, rest, offset+run.Len-int64(len(rest)))
			if err != nil {
				return err
			}
			rest, data, written = rest[n:], data+int64(n), offset+run.Len
		}
		offset += run.Len
		return nil
	})
	if r.blocks.EndFile(); err == nil && written < e.Size {
		err = unix.Ftruncate(fd, e.Size)
	}
	var stat unix.Stat_t
	if err = cmp.Or(err, setTime(dir, rec.name, e.ModTime), unix.Fstat(fd, &stat)); err == nil && stat.Mode&0o7777 != e.Mode {
		err = cmp.Or(unix.Fchmod(fd, e.Mode), unix.Fstat(fd, &stat))
	}
	rec.stamp = stampOf(&stat)
	r.index.record(rec)
	for _, b := range r.sums {
		r.index.block(b)
	}
	r.index.endFile(data)
	r.sums = r.sums[:0]
	return err
}

// leaveTo finishes the open folders, until so many are left.
func (r *restorer) leaveTo(depth int) (err error) {
	for len(r.open) > depth {
		last := r.open[len(r.open)-1]
		if last.fd != skipped {
			err = cmp.Or(err, r.leave(last))
			unix.Close(last.fd)
		}
		r.open = r.open[:len(r.open)-1]
	}
	return err
}

func (r *restorer) leave(f folder) error {
	isTree := len(r.open) == 1
	if isTree {
		for _, e := range r.locked {
			if err := r.inParentOf(e.Path, func(dir int, name string) error { return unix.Fchmodat(dir, name, e.Mode, 0) }); err != nil {
				return r.fail(e, err)
			}
		}
		r.locked = nil
	}
	err := setTime(f.fd, ".", f.ModTime)
	if f.Mode&0o100 == 0 && !isTree && !f.existing {
		r.locked = append(r.locked, f.Entry)
	} else {
		err = cmp.Or(err, unix.Fchmod(f.fd, f.Mode))
	}
	if f.existing && errors.Is(err, unix.EPERM) {
		return nil
	}
	return r.fail(f.Entry, err)
}

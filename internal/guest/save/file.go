//go:build linux

package save

import (
	"errors"
	"hash/maphash"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

func (p *pass) visitFile(n *node) (err error) {
	p.mapped = p.mapped || p.watch.Mapped[n.inode]
	n.doubted = !p.trusted || p.watch.Blind || p.watch.Mapped[n.inode] || p.watch.Written[n.inode]
	if p.trusted && p.sameMeta(n) && p.old.vouchesFor(n.stamp) {
		p.next.record(&n.record)
		err = p.count(p.old.copyBlocks(p.next))
	} else {
		err = p.compareFile(n)
	}
	if err != nil {
		return err
	}
	if p.skipOld(n); n.stat.Nlink > 1 {
		p.links[n.id()] = n.path
	}
	return nil
}

// compareFile reads a file, and sends the blocks that differ.
func (p *pass) compareFile(n *node) error {
	relock, err := p.unlock(n, 0o400)
	if err != nil {
		return err
	}
	fd, err := unix.Openat(n.dir, n.at, openFlags|unix.O_NOATIME, 0) // or a first save writes every inode
	if errors.Is(err, unix.EPERM) {                                  // it is another user's
		fd, err = unix.Openat(n.dir, n.at, openFlags, 0)
	}
	if relock(); err != nil {
		return p.fail(n, err)
	}
	defer unix.Close(fd)
	var relocked unix.Stat_t
	if p.paused && n.mode&0o400 == 0 && unix.Fstat(fd, &relocked) == nil {
		p.relocked, n.stamp = true, stampOf(&relocked) // or the next pass would have to unlock it again
	}

	p.next.record(&n.record)
	f := comparison{pass: p, node: n, fd: fd, patch: p.sameKind(n), sparse: n.stat.Blocks*512 < n.stat.Size}
	if !f.sparse && p.limit > 0 && p.size+n.size > p.limit {
		return wire.ErrTooLarge
	} else if !p.sameMeta(n) {
		err = f.differs()
	}
	before := p.size
	for err == nil && f.offset < n.size {
		err = f.nextBlock()
	}
	p.next.endFile(p.size - before)
	return err
}

// comparison holds a file against the blocks of its last save.
type comparison struct {
	*pass
	node   *node
	fd     int
	patch  bool // p.old is at those blocks
	sparse bool
	offset int64
	sent   bool // its entry is in the layer
}

// differs puts the file in the layer, where it keeps all that has been passed.
func (f *comparison) differs() error {
	if f.sent {
		return nil
	}
	e := f.node.entry(f.node.path)
	e.Patch, f.sent = f.patch, true
	if err := f.out.entry(e); err != nil {
		return err
	}
	return f.out.layer.Run(layer.Run{Kind: layer.Keep, Len: f.offset})
}

func (f *comparison) add(run layer.Run) error {
	if f.offset += run.Len; !f.sent {
		return nil
	}
	return f.out.layer.Run(run)
}

func (f *comparison) nextBlock() error {
	if err := f.ctx.Err(); err != nil {
		return err
	}
	data := f.buf[:min(f.node.size-f.offset, layer.BlockSize)]
	whole, err := f.read(data)
	switch {
	case err != nil:
		return f.tree.pathError("save", f.node.path, err)
	case !whole:
		f.touched = true
		return f.holeUpTo(f.node.size)
	case f.sparse && layer.IsZero(data):
		return f.holeUpTo(f.endOfHole(f.offset + int64(len(data))))
	}

	var room [layer.BlockSize / 4096]layer.Run
	runs, allocated := room[:0], 0
	for rest := data; len(rest) > 0; {
		run := layer.Run{Kind: layer.Data, Len: int64(len(rest)), Data: rest}
		if f.sparse {
			run = layer.FirstRun(rest)
		}
		runs, allocated, rest = append(runs, run), allocated+len(run.Data), rest[run.Len:]
	}
	now := f.blockOf(f.offset/layer.BlockSize, data, allocated)
	f.next.block(now)
	same := f.patch && f.old.block == now
	f.passOldBlocks(now.number + 1)
	if err := f.count(int64(allocated)); err != nil {
		return err
	} else if same {
		return f.add(layer.Run{Kind: layer.Keep, Len: int64(len(data))})
	}
	err = f.differs()
	for i := 0; err == nil && i < len(runs); i++ {
		err = f.add(runs[i])
	}
	return err
}

// blockOf tells blocks apart by their holes too, or a restore could need more space than the files had.
func (s *Saver) blockOf(number int64, content []byte, allocated int) block {
	return block{number, maphash.Bytes(s.seed, content) + uint64(allocated)}
}

// read fills data, unless the file has shrunk or been replaced by something else.
func (f *comparison) read(data []byte) (whole bool, err error) {
	for done := 0; done < len(data); {
		n, err := unix.Pread(f.fd, data[done:], f.offset+int64(done))
		if n == 0 || errors.Is(err, unix.EISDIR) || errors.Is(err, unix.ESPIPE) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		done += n
	}
	return true, nil
}

// endOfHole returns where the next block with data starts, at from or later.
func (f *comparison) endOfHole(from int64) int64 {
	next, err := unix.Seek(f.fd, from, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) || next >= f.node.size {
		return f.node.size
	}
	return max(next-next%layer.BlockSize, from) // after another error, reading on finds the same
}

func (f *comparison) holeUpTo(end int64) error {
	if f.passOldBlocks((end-1)/layer.BlockSize + 1) {
		if err := f.differs(); err != nil {
			return err
		}
	}
	return f.add(layer.Run{Kind: layer.Hole, Len: end - f.offset})
}

// passOldBlocks moves past the saved blocks before this number, and reports whether there were any.
func (f *comparison) passOldBlocks(number int64) (found bool) {
	for ; f.patch && f.old.block.number < number; f.old.nextBlock() {
		found = true
	}
	return found
}

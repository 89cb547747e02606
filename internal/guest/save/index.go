//go:build linux

package save

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

// index describes saved files, in the order of a walk. It lives in a memory file
// and not on the heap, since the guest's size adds to each command's peak memory.
//
// It is a stream of records. A File's is followed by its blocks that are no hole,
// and then by a block with the number noBlock, whose sum counts the file's data.
type index struct {
	file *os.File
	// asOf is before every look that it records, and after every write that those missed.
	asOf time.Time
}

type record struct {
	depth int // a tree's is 1, and 0 is the end of the index
	name  string
	meta
	stamp
	// doubted means that the content can change while the stamp does not.
	doubted bool
}

// meta is what a layer has of an entry.
type meta struct {
	kind   layer.Kind
	mode   uint32
	mtime  unix.Timespec
	size   int64
	target string
}

func (m meta) entry(path string) layer.Entry {
	return layer.Entry{Path: path, Kind: m.kind, Mode: m.mode, ModTime: time.Unix(m.mtime.Unix()), Size: m.size, Target: m.target}
}

// stamp is what no process can set.
type stamp struct {
	inode uint64
	ctime int64
}

func stampOf(stat *unix.Stat_t) stamp { return stamp{stat.Ino, stat.Ctim.Nano()} }

type block struct {
	number int64
	sum    uint64
}

const noBlock = math.MaxInt64

const indexBuffer = 64 << 10

func newIndex() (*index, error) {
	fd, err := unix.MemfdCreate("index", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make the index of saved files: %w", err)
	}
	return &index{file: os.NewFile(uintptr(fd), "the index of saved files")}, nil
}

func (x *index) close() {
	if x != nil {
		x.file.Close()
	}
}

type indexWriter struct {
	index *index
	out   *bufio.Writer // which keeps its first error for finish
	buf   []byte
}

func (x *index) writer() *indexWriter {
	return &indexWriter{index: x, out: bufio.NewWriterSize(x.file, indexBuffer)}
}

func (w *indexWriter) numbers(numbers ...int64) {
	w.buf = w.buf[:0]
	for _, n := range numbers {
		w.buf = binary.AppendUvarint(w.buf, uint64(n))
	}
	_, _ = w.out.Write(w.buf)
}

func (w *indexWriter) record(r *record) {
	var doubted int64
	if r.doubted {
		doubted = 1
	}
	w.numbers(int64(r.depth), int64(r.kind), int64(r.mode), r.mtime.Sec, r.mtime.Nsec, r.size,
		int64(r.inode), r.ctime, doubted, int64(len(r.name)), int64(len(r.target)))
	_, _ = w.out.WriteString(r.name)
	_, _ = w.out.WriteString(r.target)
}

// block writes the number plus one, by which noBlock wraps round to a single zero byte.
func (w *indexWriter) block(b block) { w.numbers((b.number+1)&noBlock, int64(b.sum)) }

func (w *indexWriter) endFile(data int64) { w.block(block{noBlock, uint64(data)}) }

func (w *indexWriter) finish(asOf time.Time) error {
	w.index.asOf = asOf
	w.numbers(0)
	return w.out.Flush()
}

// indexReader is at one record, and for a File at one of its blocks. After an
// error it is at the end.
type indexReader struct {
	in   *bufio.Reader
	asOf time.Time
	err  error

	record record
	block  block
}

// reader works on a nil index too, which has no record.
func (x *index) reader() *indexReader {
	r := &indexReader{in: bufio.NewReader(strings.NewReader("\x00"))}
	if x != nil {
		r.in, r.asOf = bufio.NewReaderSize(io.NewSectionReader(x.file, 0, math.MaxInt64), indexBuffer), x.asOf
	}
	r.readRecord()
	return r
}

func (r *indexReader) number() int64 {
	n, err := binary.ReadUvarint(r.in)
	if r.err = cmp.Or(r.err, err); r.err != nil {
		return 0
	}
	return int64(n)
}

func (r *indexReader) text(length int64) string {
	if length == 0 {
		return ""
	}
	b, err := r.in.Peek(int(length)) // no name or target is longer than the buffer
	r.err = cmp.Or(r.err, err)
	defer r.in.Discard(len(b)) //nolint:errcheck // so much is buffered
	return string(b)
}

func (r *indexReader) readRecord() {
	r.record, r.block = record{depth: int(r.number())}, block{number: noBlock}
	e := &r.record
	if e.depth == 0 {
		return
	}
	e.kind, e.mode, e.mtime.Sec, e.mtime.Nsec, e.size = layer.Kind(r.number()), uint32(r.number()), r.number(), r.number(), r.number()
	e.inode, e.ctime, e.doubted = uint64(r.number()), r.number(), r.number() == 1
	name, target := r.number(), r.number()
	if e.name, e.target = r.text(name), r.text(target); e.kind == layer.File {
		r.nextBlock()
	}
}

func (r *indexReader) nextBlock() { r.block = block{(r.number() - 1) & noBlock, uint64(r.number())} }

// next moves to the next record, which for a folder is the first that it holds.
func (r *indexReader) next() {
	for r.block.number != noBlock {
		r.nextBlock()
	}
	r.readRecord()
}

// skip moves past the record, and all that lies under it.
func (r *indexReader) skip() {
	depth := r.record.depth
	r.next()
	for r.record.depth > depth {
		r.next()
	}
}

// copyBlocks passes on those of the present File, and returns the size of its data.
func (r *indexReader) copyBlocks(to *indexWriter) int64 {
	for ; r.block.number != noBlock; r.nextBlock() {
		to.block(r.block)
	}
	to.block(r.block)
	return int64(r.block.sum)
}

// clockTick is the longest that the kernel gives changes the same time.
const clockTick = 20 * time.Millisecond

// vouchesFor reports whether a file with this stamp still has the present record's content.
func (r *indexReader) vouchesFor(now stamp) bool {
	tick := clockTick
	if now.ctime%int64(time.Second) == 0 { // the file system has only seconds
		tick = 2 * time.Second
	}
	return r.record.stamp == now && !r.record.doubted && now.ctime < r.asOf.Add(-tick).UnixNano()
}

package spool

import (
	"io"
	"math"
	"slices"
	"sort"

	"github.com/warmpool/warmpool/demux"
)

// A buffer's blocks double between these sizes.
const minBlock, maxBlock = 512, 1 << 20

// Buffer is a [demux.Capture] in a spool. Once it has been written, it is safe
// for concurrent reads.
type Buffer struct {
	spool      *Spool
	head, tail int64 // their limits. The tail is a ring, and lies after the head
	written    int64
	blocks     []block
	capacity   int64
}

// NewBuffer returns a buffer that keeps all that is written to it.
func (s *Spool) NewBuffer() *Buffer { return &Buffer{spool: s, head: math.MaxInt64} }

// NewCapture returns a buffer that keeps limit bytes.
func (s *Spool) NewCapture(limit int64, keep demux.Keep) *Buffer {
	tail := map[demux.Keep]int64{demux.Tail: limit, demux.Both: limit / 2}[keep]
	return &Buffer{spool: s, head: limit - tail, tail: tail}
}

// Hold returns a buffer with a copy of data.
func (s *Spool) Hold(data []byte) (*Buffer, error) {
	b := s.NewBuffer()
	_, err := b.Write(data)
	return b, err
}

// Len returns how many bytes it keeps.
func (b *Buffer) Len() int64 { return min(b.written, b.head+b.tail) }

// Dropped returns how many of those written it does not.
func (b *Buffer) Dropped() int64 { return b.written - b.Len() }

// Write fails only if the disk does.
func (b *Buffer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		at, end := b.written, b.head
		if at >= b.head {
			if b.tail == 0 {
				b.written += int64(len(rest))
				break
			}
			at, end = b.head+(at-b.head)%b.tail, b.head+b.tail
		}
		n, err := b.writeAt(rest[:min(int64(len(rest)), end-at)], at)
		b.written, rest = b.written+int64(n), rest[n:]
		if err != nil {
			return len(p) - len(rest), err
		}
	}
	return len(p), nil
}

// writeAt writes as much as one block takes.
func (b *Buffer) writeAt(p []byte, at int64) (int, error) {
	if at == b.capacity {
		added, err := b.spool.allocate(at, min(max(minBlock, at, int64(len(p))), maxBlock))
		if err != nil {
			return 0, err
		}
		b.blocks, b.capacity = append(b.blocks, added), at+added.size
	}
	in := b.blockAt(at)
	if at -= in.start; in.file == nil {
		return copy(in.data[at:], p), nil
	}
	n, err := in.file.WriteAt(p[:min(int64(len(p)), in.size-at)], in.offset+at)
	return n, diskError(err)
}

func (b *Buffer) blockAt(at int64) block {
	return b.blocks[sort.Search(len(b.blocks), func(i int) bool { return b.blocks[i].start > at })-1]
}

// Discard empties the buffer. If it is the spool's latest, all its space is used again.
func (b *Buffer) Discard() {
	for _, each := range slices.Backward(b.blocks) {
		b.spool.free(each)
	}
	b.blocks, b.capacity, b.written = nil, 0, 0
}

// Reader returns what it keeps, in the order written.
func (b *Buffer) Reader() io.Reader {
	if b.Dropped() == 0 || b.tail == 0 {
		return &section{b, 0, b.Len()}
	}
	oldest := b.head + (b.written-b.head)%b.tail
	return io.MultiReader(&section{b, 0, b.head}, &section{b, oldest, b.Len()}, &section{b, b.head, oldest})
}

// section reads a buffer between two offsets.
type section struct {
	buffer  *Buffer
	at, end int64
}

func (s *section) Read(p []byte) (n int, err error) {
	if s.at == s.end {
		return 0, io.EOF
	}
	in := s.buffer.blockAt(s.at)
	p = p[:min(int64(len(p)), s.end-s.at, in.start+in.size-s.at)]
	if in.file == nil {
		n = copy(p, in.data[s.at-in.start:])
	} else {
		n, err = in.file.ReadAt(p, in.offset+s.at-in.start)
	}
	s.at += int64(n)
	return n, diskError(err)
}

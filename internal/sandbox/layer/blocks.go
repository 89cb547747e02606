package layer

import (
	"bytes"
	"io"
)

const (
	// BlockSize is the unit in which files are compared.
	BlockSize = 64 << 10
	// pageSize is the smallest hole that a file system makes.
	pageSize = 4 << 10
)

var zeros [BlockSize]byte

// IsZero reports whether a block, or a part of one, holds only zeros.
func IsZero(b []byte) bool { return bytes.Equal(b, zeros[:len(b)]) }

// FirstRun returns the start of b as one run, in which pages of zeros are a Hole.
// b starts at a page of its file.
func FirstRun(b []byte) Run {
	page := func(at int) []byte { return b[at:min(at+pageSize, len(b))] }
	hole, n := IsZero(page(0)), len(page(0))
	for n < len(b) && IsZero(page(n)) == hole {
		n += len(page(n))
	}
	if hole {
		return Run{Kind: Hole, Len: int64(n)}
	}
	return Run{Kind: Data, Len: int64(n), Data: b[:n]}
}

// FindHoles returns the runs of the next size bytes of r, with pages of zeros as holes.
// Its result is as [Source.Run], and uses buf, whose length is a multiple of [BlockSize].
func FindHoles(r io.Reader, size int64, buf []byte) func(limit int64) (Run, error) {
	var unread []byte
	var run Run
	return func(limit int64) (Run, error) {
		if run.Len == 0 && len(unread) == 0 {
			if size == 0 {
				return Run{}, io.EOF
			}
			n, err := io.ReadFull(r, buf[:min(size, int64(len(buf)))])
			if err != nil {
				return Run{}, noEOF(err)
			}
			unread, size = buf[:n], size-int64(n)
		}
		if run.Len == 0 {
			run = FirstRun(unread)
			unread = unread[run.Len:]
		}
		part := Run{Kind: run.Kind, Len: min(run.Len, limit)}
		if run.Len -= part.Len; run.Kind == Data {
			part.Data, run.Data = run.Data[:part.Len], run.Data[part.Len:]
		}
		return part, nil
	}
}

// Blocks puts the runs of whole files together again. It calls Visit with each
// block that has any Data, and says how much. So a long hole costs nothing.
type Blocks struct {
	Visit func(index int64, block []byte, data int)

	buf  [BlockSize]byte
	at   int64
	data int // of the block at that offset
}

// Add takes a file's next run, which is Data or a Hole.
func (b *Blocks) Add(run Run) {
	for run.Len > 0 {
		if run.Kind != Data && b.data == 0 {
			b.at += run.Len
			return
		}
		used := b.at % BlockSize
		n := min(run.Len, BlockSize-used)
		if b.data == 0 {
			clear(b.buf[:used])
		}
		if run.Kind == Data {
			b.data += int(n)
			run.Data = run.Data[copy(b.buf[used:used+n], run.Data):]
		} else {
			clear(b.buf[used : used+n])
		}
		if b.at, run.Len = b.at+n, run.Len-n; used+n == BlockSize {
			b.Visit(b.at/BlockSize-1, b.buf[:], b.data)
			b.data = 0
		}
	}
}

// EndFile passes on the last block, and makes ready for another file.
func (b *Blocks) EndFile() {
	if b.data > 0 {
		b.Visit(b.at/BlockSize, b.buf[:b.at%BlockSize], b.data)
	}
	b.at, b.data = 0, 0
}

package layer

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
	"time"
)

// Reader is the [Source] for a layer's bytes. Its memory is constant.
type Reader struct {
	in      *bufio.Reader
	started bool
	order   order
	left    int64 // of the present file
	run     Run   // what is left of the present run
	err     error // the first, or io.EOF after the end
}

// NewReader reads one layer, and nothing after its end.
func NewReader(in *bufio.Reader) *Reader { return &Reader{in: in} }

// Buffer prepares a stream for [NewReader].
func Buffer(r io.Reader) *bufio.Reader { return bufio.NewReaderSize(r, bufferSize) }

// Next implements [Source].
func (r *Reader) Next() (e Entry, _ error) {
	if !r.started {
		if r.started = true; r.text(len(header)) != header {
			r.fail(invalid("it has another header"))
		}
	}
	for r.left > 0 && r.err == nil {
		_, _ = r.Run(r.left) // it sets r.err
	}
	kind := r.byte()
	if r.err == nil && kind == end {
		r.err = io.EOF
	}
	e.Kind, e.Patch = Kind(kind|patchBit), kind&patchBit == 0
	e.Path = r.text(int(r.number(MaxPath)))
	switch e.Kind {
	case Dir:
		e.Mode, e.ModTime = uint32(r.number(0o7777)), r.time()
	case File:
		e.Mode, e.ModTime, e.Size = uint32(r.number(0o7777)), r.time(), r.number(math.MaxInt64)
	case Symlink:
		e.ModTime, e.Target = r.time(), r.text(int(r.number(MaxPath)))
	case Link:
		e.Target = r.text(int(r.number(MaxPath)))
	}
	if r.err == nil {
		r.err, r.left = r.order.check(e), e.Size
	}
	return e, r.err
}

// Run implements [Source].
func (r *Reader) Run(limit int64) (Run, error) {
	if r.left == 0 && r.err == nil {
		return Run{}, io.EOF
	}
	if r.run.Len == 0 {
		r.run = Run{Kind: RunKind(r.byte()), Len: r.number(r.left)}
		if r.run.Len == 0 || !r.order.validRun(r.run.Kind) {
			r.fail(invalid("a run of %.200q", r.order.last.Path))
		}
	}
	run := Run{Kind: r.run.Kind, Len: min(r.run.Len, limit)}
	if run.Kind == Data && r.err == nil {
		_, err := r.in.Peek(1)
		r.fail(err)
		run.Len = min(run.Len, int64(r.in.Buffered()))
		run.Data, _ = r.in.Peek(int(run.Len)) // so much is buffered
		_, _ = r.in.Discard(len(run.Data))
	}
	r.run.Len -= run.Len
	r.left -= run.Len
	return run, r.err
}

// The methods below do nothing after an error, and return zero.

func (r *Reader) fail(err error) {
	if r.err == nil {
		r.err = noEOF(err)
	}
}

func (r *Reader) byte() (b byte) {
	if r.err == nil {
		var err error
		b, err = r.in.ReadByte()
		r.fail(err)
	}
	return b
}

// byteReader records a failure to read first, so any other error of package binary is the layer's.
type byteReader struct{ r *Reader }

func (b byteReader) ReadByte() (byte, error) {
	c := b.r.byte()
	return c, b.r.err
}

func (r *Reader) number(limit int64) int64 {
	if r.err != nil {
		return 0
	}
	n, err := binary.ReadUvarint(byteReader{r})
	if err != nil || n > uint64(limit) {
		r.fail(invalid("a number is above %d", limit))
		return 0
	}
	return int64(n)
}

func (r *Reader) time() time.Time {
	if r.err != nil {
		return time.Time{}
	}
	seconds, err := binary.ReadVarint(byteReader{r})
	if err != nil {
		r.fail(invalid("a time is out of range"))
	}
	return time.Unix(seconds, r.number(1e9-1))
}

func (r *Reader) text(length int) string {
	if r.err != nil {
		return ""
	}
	b := make([]byte, length)
	_, err := io.ReadFull(r.in, b)
	r.fail(err)
	return string(b)
}

package layer

import (
	"bufio"
	"encoding/binary"
	"io"
)

const (
	header = "warmpool layer 1\n"
	end    = '.'
	// patchBit makes a kind's letter a capital.
	patchBit = 0x20

	bufferSize = 256 << 10
)

// Writer writes one layer. It refuses whatever [Reader] would.
type Writer struct {
	out   *bufio.Writer
	order order
	left  int64 // of the present file
	// pending is a Hole or a Keep that the next run may lengthen.
	pending Run
	size    int64
	buf     []byte
}

// NewWriter returns a Writer that has written nothing yet. Without [Writer.Close],
// what it writes is no layer.
func NewWriter(w io.Writer) *Writer {
	out := bufio.NewWriterSize(w, bufferSize)
	_, _ = out.WriteString(header) // it fits
	return &Writer{out: out}
}

// Entry adds an entry. A File's runs must follow.
func (w *Writer) Entry(e Entry) error {
	if w.left > 0 {
		return invalid("%.200q is cut short", w.order.last.Path)
	}
	if err := w.order.check(e); err != nil {
		return err
	}
	kind := byte(e.Kind)
	if e.Patch {
		kind &^= patchBit
	}
	b := appendString(append(w.buf[:0], kind), e.Path)
	if e.Kind == Dir || e.Kind == File {
		b = binary.AppendUvarint(b, uint64(e.Mode))
	}
	if e.Kind == Dir || e.Kind == File || e.Kind == Symlink {
		b = binary.AppendUvarint(binary.AppendVarint(b, e.ModTime.Unix()), uint64(e.ModTime.Nanosecond()))
	}
	switch e.Kind {
	case File:
		b, w.left = binary.AppendUvarint(b, uint64(e.Size)), e.Size
	case Symlink, Link:
		b = appendString(b, e.Target)
	}
	w.buf, w.size = b, w.size+e.Cost()
	_, err := w.out.Write(b)
	return err
}

func appendString(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// Run adds to the present File. An empty run does nothing.
func (w *Writer) Run(run Run) error {
	switch {
	case run.Len == 0:
		return nil
	case run.Len < 0 || run.Len > w.left || !w.order.validRun(run.Kind),
		run.Kind == Data && int64(len(run.Data)) != run.Len, run.Kind != Data && len(run.Data) > 0:
		return invalid("a run of %.200q", w.order.last.Path)
	case w.pending.Len > 0 && w.pending.Kind != run.Kind:
		if err := w.flush(); err != nil {
			return err
		}
	}
	w.left -= run.Len
	w.pending = Run{Kind: run.Kind, Len: w.pending.Len + run.Len, Data: run.Data}
	if run.Kind == Data || w.left == 0 {
		return w.flush()
	}
	return nil
}

func (w *Writer) flush() error {
	run := w.pending
	w.pending, w.size = Run{}, w.size+int64(len(run.Data))
	w.buf = binary.AppendUvarint(append(w.buf[:0], byte(run.Kind)), uint64(run.Len))
	_, _ = w.out.Write(w.buf) // the next write has its error too
	_, err := w.out.Write(run.Data)
	return err
}

// Size is the cost of the entries so far, with their data.
func (w *Writer) Size() int64 { return w.size }

// Close ends the layer.
func (w *Writer) Close() error {
	if w.left > 0 {
		return invalid("%.200q is cut short", w.order.last.Path)
	}
	_ = w.out.WriteByte(end) // Flush has its error too
	return w.out.Flush()
}

// Copy writes all of src as one layer, and returns its [Writer.Size].
func Copy(to io.Writer, src Source) (int64, error) {
	w := NewWriter(to)
	err := EachEntry(src, func(e Entry) error {
		if err := w.Entry(e); err != nil {
			return err
		}
		return EachRun(src, e, w.Run)
	})
	if err != nil {
		return 0, err
	}
	return w.Size(), w.Close()
}

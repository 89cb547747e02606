package batch

import (
	"io"
)

// Output is where the results of one batch go: a [NewStream] or an [OpenFile].
type Output interface {
	// put takes the result of job seq. Calls do not overlap.
	put(seq int, line []byte) error
	// Close writes what is held back, and releases everything.
	Close() error
}

// NewStream returns an Output that writes each result to w with one Write, as
// it comes or in the order of the input.
func NewStream(w io.Writer, keepOrder bool) Output {
	if keepOrder {
		return &ordered{w: w, held: map[int][]byte{}}
	}
	return unordered{w}
}

type unordered struct{ w io.Writer }

func (u unordered) put(_ int, line []byte) error {
	_, err := u.w.Write(line)
	return err
}

func (unordered) Close() error { return nil }

// maxHeldBytes of results wait in memory for an earlier one. The rest wait on
// disk, so a slow job neither stalls the others nor makes memory grow.
const maxHeldBytes = 512 << 10

type ordered struct {
	w         io.Writer
	next, end int // results in [next, end) may be waiting
	failed    bool

	held      map[int][]byte
	heldBytes int
	spilled   spool
	index     table[span]
}

func (o *ordered) put(seq int, line []byte) (err error) {
	o.end = max(o.end, seq+1)
	if seq == o.next || o.heldBytes+len(line) <= maxHeldBytes {
		o.held[seq] = line
		o.heldBytes += len(line)
		return o.flush(false)
	}
	at, err := o.spilled.add(line)
	if err != nil {
		return err
	}
	return o.index.set(seq, at)
}

// flush writes the results whose turn has come, or all of them.
func (o *ordered) flush(pastGaps bool) error {
	for ; o.next < o.end && !o.failed; o.next++ {
		line, err := o.take(o.next)
		if err == nil && line == nil && !pastGaps {
			return nil
		}
		if err == nil && line != nil {
			_, err = o.w.Write(line)
		}
		if err != nil {
			o.failed = true
			return err
		}
		if o.next+1 == o.index.length {
			o.dropSpill()
		}
	}
	return nil
}

// take returns nil for a job that has not finished.
func (o *ordered) take(seq int) ([]byte, error) {
	if line, ok := o.held[seq]; ok || seq >= o.index.length {
		delete(o.held, seq)
		o.heldBytes -= len(line)
		return line, nil
	}
	at, err := o.index.get(seq)
	if err != nil || at.Size == 0 {
		return nil, err
	}
	return at.read(&o.spilled)
}

func (o *ordered) dropSpill() {
	o.spilled.close()
	o.index.close()
	o.spilled, o.index = spool{}, table[span]{}
}

// Close writes the results that were waiting for a job that never finished.
func (o *ordered) Close() error {
	defer o.dropSpill()
	return o.flush(true)
}

package demux

import (
	"math"
	"slices"
)

// Capture is an [io.Writer] that retains a bounded part of what it is given.
// Its memory grows with the data, up to the limit. It is not safe for
// concurrent use.
type Capture struct {
	head, tail           []byte
	headLimit, tailLimit int
	oldest               int // a full tail is a ring, which starts here
	total                int64
}

// NewCapture returns a Capture that retains at most limit bytes. A negative
// limit retains everything, and zero nothing. An unknown keep acts as [Head].
func NewCapture(limit int, keep Keep) *Capture {
	switch {
	case limit < 0:
		return &Capture{headLimit: math.MaxInt}
	case keep == Tail:
		return &Capture{tailLimit: limit}
	case keep == Both:
		return &Capture{headLimit: limit - limit/2, tailLimit: limit / 2}
	default:
		return &Capture{headLimit: limit}
	}
}

// Write always accepts the whole of p, so the limit never stops the producer.
func (c *Capture) Write(p []byte) (int, error) {
	c.total += int64(len(p))
	rest := fill(&c.head, p, c.headLimit)
	rest = rest[max(0, len(rest)-c.tailLimit):]
	rest = fill(&c.tail, rest, c.tailLimit)
	for len(rest) > 0 {
		n := copy(c.tail[c.oldest:], rest)
		c.oldest = (c.oldest + n) % len(c.tail)
		rest = rest[n:]
	}
	return len(p), nil
}

// fill appends to *buf as much of p as limit allows and returns the remainder.
// Unlike append, it never reserves space beyond limit.
func fill(buf *[]byte, p []byte, limit int) []byte {
	b := *buf
	n := min(len(p), limit-len(b))
	if need := len(b) + n; need > cap(b) {
		b = append(make([]byte, 0, min(limit, max(need, 2*cap(b)))), b...)
	}
	*buf = append(b, p[:n]...)
	return p[n:]
}

// Bytes returns what was retained, in order, with no marker where bytes were
// dropped. The cut may fall inside a UTF-8 sequence. The slice is valid until
// the next Write.
func (c *Capture) Bytes() []byte {
	switch {
	case len(c.tail) == 0:
		return slices.Clip(c.head)
	case len(c.head) == 0 && c.oldest == 0:
		return slices.Clip(c.tail)
	default:
		return slices.Concat(c.head, c.tail[c.oldest:], c.tail[:c.oldest])
	}
}

// Dropped returns how many of the bytes written are not in [Capture.Bytes].
func (c *Capture) Dropped() int64 {
	return c.total - int64(len(c.head)) - int64(len(c.tail))
}

package judge

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"unicode/utf8"
)

const (
	// end is what a text holds after its last byte.
	end = -1
	// shown is how many bytes a mismatch has on each side of the difference.
	shown = 100
)

// text is a place in a stream.
type text struct {
	r            *bufio.Reader
	err          error
	current      int // the byte at this place, or end
	line, column int
	before       []byte // the last of this line so far
}

func newText(r io.Reader) *text {
	t := &text{r: bufio.NewReader(r), line: 1, column: 1}
	t.read()
	return t
}

func (t *text) peek() int { return t.current }

func (t *text) read() {
	c, err := t.r.ReadByte()
	if t.current = int(c); err != nil {
		t.current = end
		if !errors.Is(err, io.EOF) {
			t.err = err
		}
	}
}

// advance moves on by a byte, which must not be the end.
func (t *text) advance() {
	c := byte(t.current)
	if len(t.before) == 2*shown {
		t.before = append(t.before[:0], t.before[shown:]...)
	}
	if t.before = append(t.before, c); c == '\n' {
		t.startLine()
	} else if utf8.RuneStart(c) {
		t.column++
	}
	t.read()
}

func (t *text) startLine() { t.line, t.column, t.before = t.line+1, 1, t.before[:0] }

func (t *text) skip(is func(int) bool) {
	for is(t.current) {
		t.advance()
	}
}

// skipLineEnd passes LF, CR LF or CR.
func (t *text) skipLineEnd() {
	if t.current == end {
		return
	}
	wasReturn := t.current == '\r'
	if t.read(); wasReturn && t.current == '\n' {
		t.read()
	}
	t.startLine()
}

// skipByteOrderMark passes what some editors put at the start of a file.
func (t *text) skipByteOrderMark() {
	const mark = "\uFEFF"
	if t.current != int(mark[0]) {
		return
	}
	rest, err := t.r.Peek(len(mark) - 1)
	if string(rest) == mark[1:] {
		_, _ = t.r.Discard(len(rest)) // they are buffered
		t.read()
	} else if err != nil && !errors.Is(err, io.EOF) {
		t.err = err
	}
}

// excerpt returns the line around this place, and may read on to do so.
func (t *text) excerpt(endsLine func(int) bool, withEnd bool) string {
	line := append([]byte(nil), t.before[max(len(t.before)-shown, 0):]...)
	for range shown {
		if t.current == end || endsLine(t.current) && !withEnd {
			break
		}
		if line = append(line, byte(t.current)); endsLine(t.current) {
			break
		}
		t.read()
	}
	return show(line)
}

func show(part []byte) string {
	return strings.ToValidUTF8(string(part[:min(len(part), 2*shown)]), "\uFFFD")
}

func characters(part []byte) (n int) {
	for _, c := range part {
		if utf8.RuneStart(c) {
			n++
		}
	}
	return n
}

func isLineFeed(c int) bool { return c == '\n' }
func isLineEnd(c int) bool  { return c == '\n' || c == '\r' || c == end }
func isBlank(c int) bool    { return c == ' ' || c == '\t' }
func isSpace(c int) bool    { return c == ' ' || c >= '\t' && c <= '\r' }

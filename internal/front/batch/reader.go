package batch

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/internal/front/textfile"
	"github.com/warmpool/warmpool/internal/service/api"
)

const bufferSize = 64 << 10

// record is the text of one job.
type record struct {
	text    []byte
	tooLong bool // and text is empty
	line    int  // where it starts
	number  int  // its default id: the line, or its position in an array
}

// reader cuts UTF-8 into records. It returns each without waiting for the
// input that follows, and never holds more than limit bytes of one.
type reader struct {
	in    *bufio.Reader
	limit int

	line    int  // that the next byte is on
	afterCR bool // so an LF ends no further line
	started bool
	inArray bool
	items   int
}

var bom = []byte("\uFEFF")

func newReader(r io.Reader, limit int) (*reader, error) {
	in, err := textfile.AsUTF8(r)
	return &reader{in: in, limit: limit, line: 1}, err
}

// next returns the next record, or io.EOF. After any other error there is no
// telling where a job starts.
func (r *reader) next() (record, error) {
	if r.inArray {
		return r.nextItem()
	}
	first, err := r.skipSpace()
	if err != nil {
		return record{}, err
	}
	mayBeArray := !r.started && first == '['
	r.started = true
	if mayBeArray && r.opensArray() {
		r.skip(first)
		r.inArray = true
		return r.nextItem()
	}
	rec := record{line: r.line, number: r.line}
	err = r.take(&rec, func(chunk []byte) int { return bytes.IndexAny(chunk, "\r\n") })
	return rec, err
}

// opensArray tells an array of jobs from a first line such as ["ls", "-l"],
// which is one bad job.
func (r *reader) opensArray() bool {
	for n := 2; ; n++ {
		head, err := r.in.Peek(n)
		if err != nil {
			return true
		}
		if c := head[n-1]; c != ' ' && c != '\t' {
			return bytes.IndexByte([]byte("{]\r\n"), c) >= 0
		}
	}
}

// nextItem reads an element of the array. Whatever follows the array is read
// as lines.
func (r *reader) nextItem() (record, error) {
	first, err := r.skipSpace()
	for ; err == nil && first == ','; first, err = r.skipSpace() {
		r.skip(first)
	}
	switch {
	case errors.Is(err, io.EOF):
		return record{}, fmt.Errorf("line %d: the array of jobs has no closing ]", r.line)
	case err != nil:
		return record{}, err
	case first == ']':
		r.skip(first)
		r.inArray = false
		return r.next()
	}
	r.items++
	rec := record{line: r.line, number: r.items}
	if err := r.take(&rec, new(valueEnd).find); err != nil {
		return rec, err
	}
	// Past a stray quote or bracket, a step could be taken for a job.
	if !rec.tooLong && !jsontext.Value(rec.text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		_, cause := api.ParseJob(rec.text)
		return rec, fmt.Errorf("line %d: the array of jobs cannot be read past item %d: %w", rec.line, rec.number, cause)
	}
	return rec, nil
}

// take moves input into rec, up to the index that end finds in a chunk or the
// end of the input.
func (r *reader) take(rec *record, end func(chunk []byte) int) error {
	for done := false; !done; {
		if _, err := r.in.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("line %d: %w", r.line, err)
		}
		chunk, _ := r.in.Peek(r.in.Buffered())
		if n := end(chunk); n >= 0 {
			chunk, done = chunk[:n], true
		}
		if rec.tooLong = rec.tooLong || len(rec.text)+len(chunk) > r.limit; rec.tooLong {
			rec.text = nil
		} else {
			rec.text = append(rec.text, chunk...)
		}
		r.skip(chunk...)
	}
	return nil
}

// skipSpace returns the next byte that matters, and leaves it unread. A
// byte-order mark may start any line, since files get concatenated.
func (r *reader) skipSpace() (byte, error) {
	for {
		head, err := r.in.Peek(1)
		if errors.Is(err, io.EOF) {
			return 0, io.EOF
		} else if err != nil {
			return 0, fmt.Errorf("line %d: %w", r.line, err)
		}
		c := head[0]
		if c == bom[0] {
			if head, err = r.in.Peek(len(bom)); err != nil && !errors.Is(err, io.EOF) {
				return 0, fmt.Errorf("line %d: %w", r.line, err)
			}
		}
		if !isSpace(c) && !bytes.Equal(head, bom) {
			return c, nil
		}
		r.skip(head...)
	}
}

// skip consumes bytes that were peeked, and counts the lines that they end.
func (r *reader) skip(peeked ...byte) {
	for _, c := range peeked {
		if c == '\r' || (c == '\n' && !r.afterCR) {
			r.line++
		}
		r.afterCR = c == '\r'
	}
	_, _ = r.in.Discard(len(peeked)) // cannot fail for buffered bytes
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

// valueEnd finds the end of an array's element across chunks. Unlike a JSON
// decoder, it can pass over one that is too large to hold.
type valueEnd struct {
	depth             int
	inString, escaped bool
}

func (v *valueEnd) find(chunk []byte) int {
	for i, c := range chunk {
		switch {
		case v.escaped:
			v.escaped = false
		case v.inString:
			v.escaped, v.inString = c == '\\', c != '"'
		case c == '"':
			v.inString = true
		case c == '{' || c == '[':
			v.depth++
		case v.depth == 0 && (c == ',' || c == ']'):
			return i
		case c == '}' || c == ']':
			if v.depth--; v.depth <= 0 {
				return i + 1
			}
		}
	}
	return -1
}

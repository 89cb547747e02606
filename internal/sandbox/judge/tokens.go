package judge

import (
	"bytes"
	"math"
	"strconv"
)

// maxNumber is the longest token that can be a number: a double with all its digits fits.
const maxNumber = 2048

// Tokens wants the same words, whatever white space parts them. With a positive
// tolerance, two decimal numbers also agree if their difference is within it,
// either absolutely or relative to the expected one.
func Tokens(tolerance float64) Rule {
	return func(expected, got *text) *Mismatch {
		expected.skipByteOrderMark()
		got.skipByteOrderMark()
		var want, have []byte
		for {
			expected.skip(isSpace)
			got.skip(isSpace)
			if expected.peek() == end && got.peek() == end {
				return nil
			}
			line, column := got.line, got.column
			want, have = expected.token(want[:0]), got.token(have[:0])
			if len(want) < maxNumber && len(have) < maxNumber && isNear(want, have, tolerance) {
				continue
			}
			for bytes.Equal(want, have) && len(have) == maxNumber {
				line, column = got.line, got.column
				want, have = expected.token(want[:0]), got.token(have[:0])
			}
			if !bytes.Equal(want, have) {
				skipped := max(commonPrefix(want, have)-shown, 0)
				return &Mismatch{line, column + characters(have[:skipped]), show(want[skipped:]), show(have[skipped:])}
			}
		}
	}
}

// token appends the rest of a word to buffer, up to maxNumber bytes.
func (t *text) token(buffer []byte) []byte {
	for c := t.peek(); c != end && !isSpace(c) && len(buffer) < maxNumber; c = t.peek() {
		buffer = append(buffer, byte(c))
		t.advance()
	}
	return buffer
}

func commonPrefix(a, b []byte) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func isNear(expected, got []byte, tolerance float64) bool {
	if tolerance <= 0 {
		return false
	}
	// 1.1 is within 0.1 of 1.0, though the nearest doubles are not.
	const rounding = 1e-15
	want, have := number(expected), number(got)
	return math.Abs(want-have) <= tolerance*max(1, math.Abs(want))+rounding*math.Abs(want)
}

// number returns NaN, which is near nothing, unless token is a finite decimal number.
func number(token []byte) float64 {
	value, err := strconv.ParseFloat(string(token), 64)
	if err != nil || len(bytes.Trim(token, "0123456789+-.eE")) > 0 {
		return math.NaN()
	}
	return value
}

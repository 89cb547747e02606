// Package judge compares a program's output with the expected one. It reads both
// as streams, in constant memory, and stops at the first difference.
package judge

import (
	"cmp"
	"io"
)

// Mismatch is the first difference. Its place is in the program's output.
type Mismatch struct {
	Line, Column  int // from 1; the column counts characters
	Expected, Got string
}

// A Rule returns the first difference between two texts, or nil.
type Rule func(expected, got *text) *Mismatch

// Compare applies a rule. An error is that of a reader.
func Compare(rule Rule, expected, got io.Reader) (*Mismatch, error) {
	want, have := newText(expected), newText(got)
	mismatch := rule(want, have)
	return mismatch, cmp.Or(want.err, have.err)
}

// Exact wants the same bytes.
func Exact(expected, got *text) *Mismatch {
	for expected.peek() == got.peek() {
		if got.peek() == end {
			return nil
		}
		expected.advance()
		got.advance()
	}
	// Line ends are shown, since they may be the difference.
	return &Mismatch{got.line, got.column, expected.excerpt(isLineFeed, true), got.excerpt(isLineFeed, true)}
}

// Lines wants the same lines, whatever ends them. Blanks at the end of a line do
// not count, nor empty lines at the end of a text.
func Lines(expected, got *text) *Mismatch {
	expected.skipByteOrderMark()
	got.skipByteOrderMark()
	for expected.peek() != end || got.peek() != end {
		for c := got.peek(); c == expected.peek() && !isLineEnd(c); c = got.peek() {
			expected.advance()
			got.advance()
		}
		line, column := got.line, got.column
		expected.skip(isBlank)
		got.skip(isBlank)
		if !isLineEnd(expected.peek()) || !isLineEnd(got.peek()) {
			return &Mismatch{line, column, expected.excerpt(isLineEnd, false), got.excerpt(isLineEnd, false)}
		}
		expected.skipLineEnd()
		got.skipLineEnd()
	}
	return nil
}

// Package judge compares a program's output with the expected one. It reads both
// as streams, in constant memory, and stops at the first difference.
package judge

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
)

// Mismatch is the first difference. Its place is in the program's output.
type Mismatch struct {
	Line, Column  int // from 1; the column counts characters
	Expected, Got string
}

// A Rule returns the first difference between two texts, or nil.
type Rule func(expected, got *text) *Mismatch

// NewRule returns the rule of that name, by default "lines". An error starts with the key at fault.
func NewRule(compare string, tolerance float64) (Rule, error) {
	switch {
	case !(tolerance >= 0) || math.IsInf(tolerance, 0):
		return nil, fmt.Errorf("tolerance %v: want a number, 0 or more", tolerance)
	case compare == "tokens":
		return Tokens(tolerance), nil
	case tolerance > 0:
		return nil, errors.New(`tolerance: goes only with compare "tokens"`)
	case compare == "" || compare == "lines":
		return Lines, nil
	case compare == "exact":
		return Exact, nil
	}
	return nil, fmt.Errorf(`compare %q: want one of ["lines" "tokens" "exact"]`, compare)
}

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

package container

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/warmpool/warmpool/internal/sandbox/judge"
)

// Expect is the output that a command must print to succeed. It is compared on
// this machine, with all of stdout whatever [Cmd.MaxOutput] is, and never enters
// the container.
type Expect struct {
	Stdout io.Reader
	// Compare says what counts as the same. Empty means [CompareLines].
	Compare Compare
	// Tolerance goes with [CompareTokens]. Two numbers then agree if they differ
	// by at most that much, or by at most that part of the expected one.
	Tolerance float64
}

// Compare is a way to compare output.
type Compare string

// The values of [Expect.Compare].
const (
	// CompareLines ignores the kind of line end, blanks at the end of a line, and
	// empty lines at the end.
	CompareLines  Compare = "lines"
	CompareTokens Compare = "tokens" // the same words, whatever white space parts them
	CompareExact  Compare = "exact"  // the same bytes
)

// Mismatch is the first place where output differs from what was expected.
type Mismatch struct {
	// Line and Column are in the command's output, from 1. Column counts characters.
	Line, Column int
	// Expected and Got are the two lines or tokens, cut to 100 bytes on each side
	// of that place. One is empty if its text has ended.
	Expected, Got string
}

// Validate finds what is wrong with e. The error starts with the field at fault.
func (e *Expect) Validate() error {
	switch {
	case e == nil:
		return nil
	case e.Stdout == nil:
		return errors.New("stdout: missing")
	case !(e.Tolerance >= 0) || math.IsInf(e.Tolerance, 0):
		return fmt.Errorf("tolerance %v: want a number, 0 or more", e.Tolerance)
	case e.Tolerance > 0 && e.Compare != CompareTokens:
		return fmt.Errorf("tolerance: goes only with compare %q", CompareTokens)
	}
	return oneOf("compare", cmp.Or(e.Compare, CompareLines), CompareLines, CompareTokens, CompareExact)
}

// follow has the comparison read what goes to out. verdict ends it, and must be called.
func (e *Expect) follow(out *output) (verdict func() (*Mismatch, error)) {
	if e == nil {
		return func() (*Mismatch, error) { return nil, nil }
	}
	rule := judge.Lines
	switch e.Compare {
	case CompareTokens:
		rule = judge.Tokens(e.Tolerance)
	case CompareExact:
		rule = judge.Exact
	}
	got, w := io.Pipe()
	out.w, out.guestCap = io.MultiWriter(out.w, w), 0

	var mismatch *judge.Mismatch
	done := make(chan error)
	go func() {
		var err error
		mismatch, err = judge.Compare(rule, e.Stdout, got)
		_, _ = io.Copy(io.Discard, got) // it ends with w
		done <- err
	}()
	return func() (*Mismatch, error) {
		w.Close()
		if err := <-done; err != nil {
			return nil, fmt.Errorf("read the expected output: %w", err)
		}
		return (*Mismatch)(mismatch), nil
	}
}

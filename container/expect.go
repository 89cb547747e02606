package container

import (
	"errors"
	"fmt"
	"io"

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

// rule returns nil for a nil e. An error starts with the field at fault.
func (e *Expect) rule() (judge.Rule, error) {
	if e == nil {
		return nil, nil
	} else if e.Stdout == nil {
		return nil, errors.New("stdout: missing")
	}
	return judge.NewRule(string(e.Compare), e.Tolerance)
}

// follow has the comparison read what goes to out. verdict ends it, and must be called.
func (e *Expect) follow(out *output) (verdict func() (*Mismatch, error)) {
	rule, _ := e.rule() // the command has been checked
	if rule == nil {
		return func() (*Mismatch, error) { return nil, nil }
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

// Package api holds the JSON forms of jobs and results, and the [Service] that
// every front end is written against. docs/reference/batch.md describes the formats.
package api

import (
	"context"
	"errors"
	"io"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/spool"
)

// Service runs jobs. It is safe for concurrent use.
type Service interface {
	// Run runs job in a clean container, waiting for one if all are busy. The
	// result's ID and Meta are the job's.
	//
	// An error means that the job's first command has no verdict, or that ctx
	// ended before the job did; [KindOf] says whether it may have run. A step
	// with no verdict is reported in the result instead.
	Run(ctx context.Context, job Job, streams Streams) (Result, error)
}

// Streams connects a job's first command to the caller. A nil field leaves
// that stream to the job and its result.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Resize delivers the later sizes of an [Exec.Terminal].
	Resize <-chan container.TerminalSize
	// Spool, if set, keeps large data out of memory. The request's stdin and files
	// may then be its stand-ins, and so may the result's output and files.
	Spool *spool.Spool
}

// ErrUnavailable means that what runs the jobs is away, and may come back.
var ErrUnavailable = container.ErrUnavailable

// ErrorKind says why a job has no verdict.
type ErrorKind string

// The values of [Outcome.ErrorKind].
const (
	KindInvalid ErrorKind = "invalid" // the job is malformed or refused
	KindNotRun  ErrorKind = "not_run" // it certainly never started
	KindUnknown ErrorKind = "unknown" // it may have run, in whole or in part
)

// Error is a failure with its kind.
type Error struct {
	Kind ErrorKind
	Err  error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// KindOf classifies err. An error that does not say is [KindUnknown], so that
// nothing is run twice by mistake.
func KindOf(err error) ErrorKind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return KindUnknown
}

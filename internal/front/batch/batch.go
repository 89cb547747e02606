// Package batch runs a stream of jobs on an [api.Service] and writes one result
// for each. docs/reference/batch.md describes the formats and the rules of a resume.
package batch

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

// Options are the settings of [Run].
type Options struct {
	// Jobs is how many run at a time; at least 1.
	Jobs int
	// Defaults holds the limits that a job inherits.
	Defaults api.Command
	// Settings describes the service's pools, as [api.Workspaces] does. Nil
	// means that nothing is known of them.
	Settings func(context.Context, api.LeaseOptions) (api.PoolSettings, error)
	// Force lets verdicts from other settings stand beside new ones.
	Force bool
	// EngineWait is how long jobs wait for an engine that went away.
	// Negative means for ever.
	EngineWait time.Duration
	// OnProgress, if set, is called after each job. Calls do not overlap.
	OnProgress func(Summary)
	Logger     zerolog.Logger
}

// Summary counts the jobs that have a result.
type Summary struct {
	OK, Wrong, Failed, Timeout, OOM, Errors int
	// Resumed of those had it before the batch began.
	Resumed int
	// Total is the number of jobs, or 0 until the input has ended.
	Total int
	// Stale counts the earlier results that match no job. See [StaleSuffix].
	Stale int
}

// Done returns the number of jobs that have a result.
func (s Summary) Done() int { return s.OK + s.Wrong + s.Failed + s.Timeout + s.OOM + s.Errors }

func (s *Summary) count(status container.Status) {
	switch status {
	case container.StatusOK:
		s.OK++
	case container.StatusWrong:
		s.Wrong++
	case container.StatusFailed:
		s.Failed++
	case container.StatusTimeout:
		s.Timeout++
	case container.StatusOOM:
		s.OOM++
	default:
		s.Errors++
	}
}

// InputError means that the input could not be read to its end.
// The jobs before the fault have their results.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

type batch struct {
	service api.Service
	opts    Options
	checker *checker
	outage  outage
	file    *File // out, if it is one

	mu      sync.Mutex
	out     Output
	broken  bool // out failed, and takes no more
	summary Summary
}

// Run runs the jobs of input and gives their results to out, which the caller
// then closes. A bad job is a result, not an error.
//
// If ctx ends or out fails, running jobs are ended and get no result. A Read
// of input that is blocked by then is abandoned.
//
// If out is a file with verdicts from other settings, the error is a
// [*ChangedError], no job runs and the file stays as it is. The same error ends
// a batch whose server changes its settings.
func Run(ctx context.Context, service api.Service, input io.Reader, out Output, opts Options) (Summary, error) {
	b := &batch{service: service, opts: opts, out: out, outage: outage{timeout: opts.EngineWait, log: opts.Logger}}
	b.file, _ = out.(*File)
	if err := b.prepare(ctx); err != nil {
		return b.summary, err
	}

	workers, workCtx := errgroup.WithContext(ctx)
	workers.SetLimit(max(opts.Jobs, 1))
	f := feeder{batch: b, start: func(t task) {
		workers.Go(func() error { return b.do(workCtx, t) })
	}}
	feedErr := f.feed(workCtx, input)
	if err := cmp.Or(workers.Wait(), context.Cause(ctx), feedErr); err != nil {
		return b.summary, err
	}
	if b.file != nil {
		b.file.complete = true
		b.summary.Stale = len(b.file.earlier.unclaimed())
	}
	return b.summary, nil
}

// prepare accepts the file's earlier results, or leaves it alone.
func (b *batch) prepare(ctx context.Context) error {
	if b.file == nil {
		b.checker = newChecker(b.opts, nil)
		return nil
	}
	b.checker = newChecker(b.opts, b.file.settings)
	if !b.opts.Force {
		if err := b.checker.checkAll(ctx, b.file.settings); err != nil {
			return err
		}
	}
	if b.file.unchecked > 0 {
		b.opts.Logger.Warn().Int("results", b.file.unchecked).Msg("earlier results record no settings, so they are kept unchecked")
	}
	return b.file.dropNonVerdicts()
}

func (b *batch) do(ctx context.Context, t task) error {
	result, used, err := b.run(ctx, t)
	if _, ok := errors.AsType[*ChangedError](err); ok {
		return err
	}
	if err != nil {
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The batch ended this job, and Run reports why.
		}
		result = api.NewResult(t.job, api.NoVerdict(fmt.Errorf("line %d: %w", t.line, err)))
	}
	if t.invalid == nil {
		result.JobHash = hex.EncodeToString(t.hash[:])
	}
	line, err := result.Line()
	if err != nil {
		return fmt.Errorf("encode the result of line %d: %w", t.line, err)
	}
	if result.Status != api.StatusError {
		line = used.appendTo(line)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.broken {
		return nil
	}
	if err := b.out.put(t.seq, line); err != nil {
		b.broken = true
		return fmt.Errorf("write results: %w", err)
	}
	b.finished(result.Status)
	return nil
}

func (b *batch) run(ctx context.Context, t task) (api.Result, *encodedSettings, error) {
	if err := cmp.Or(t.invalid, ctx.Err()); err != nil {
		return api.Result{}, nil, err
	}
	t.job.Command = t.job.Inherit(b.opts.Defaults)
	for {
		result, used, err := b.try(ctx, t.job)
		if !errors.Is(err, api.ErrUnavailable) || api.KindOf(err) != api.KindNotRun || !b.outage.wait(ctx, err) {
			return result, used, err
		}
	}
}

func (b *batch) try(ctx context.Context, job api.Job) (api.Result, *encodedSettings, error) {
	used, err := b.checker.settings(ctx, api.LeaseOptions{Pool: job.Pool, Image: job.Image})
	if err != nil {
		return api.Result{}, nil, err
	}
	result, err := b.service.Run(ctx, job, api.Streams{})
	if err != nil {
		return result, nil, err
	}
	b.outage.end()
	return result, used, b.checker.checkImage(used.settings, result.ImageID)
}

// earlier is for the feeder alone, so it needs no lock.
func (b *batch) earlier() earlierResults {
	if b.file == nil {
		return nil
	}
	return b.file.earlier
}

func (b *batch) adopt(t task, e *earlierResult) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.summary.Resumed++
	b.finished(verdicts[e.status])
	return b.file.adopt(t, e)
}

// finished needs b.mu.
func (b *batch) finished(status container.Status) {
	b.summary.count(status)
	if b.opts.OnProgress != nil {
		b.opts.OnProgress(b.summary)
	}
}

func (b *batch) inputEnded(total int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.summary.Total = total
}

// Count returns the number of jobs in input, or 0 if it cannot be read.
func Count(input io.Reader) int {
	r, err := newReader(input, 0) // which holds none of their text
	for n := 0; err == nil; n++ {
		if _, err = r.next(); errors.Is(err, io.EOF) {
			return n
		}
	}
	return 0
}

// Package local is the [api.Service] that runs jobs on a pool in this process.
package local

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/api"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

// attempts bounds the containers that one job is offered to, when each is
// lost before the job starts.
const attempts = 3

// Service runs each job on a lease of its own.
type Service struct {
	acquire func(context.Context) (lease, error)
}

// lease is the part of [pool.Lease] that a job needs.
type lease interface {
	Exec(ctx context.Context, cmd container.Cmd) (container.Result, error)
	WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error
	ReadTo(ctx context.Context, name string, w io.Writer) error
	Release()
}

// New returns a service on p, which remains the caller's to close.
func New(p *pool.Pool) *Service {
	return &Service{acquire: func(ctx context.Context) (lease, error) { return p.Acquire(ctx) }}
}

// Run implements [api.Service].
func (s *Service) Run(ctx context.Context, job api.Job, streams api.Streams) (api.Result, error) {
	for attempt := 1; ; attempt++ {
		result, err := s.try(ctx, job, streams)
		lostFirst := api.KindOf(err) == api.KindNotRun && errors.Is(err, container.ErrLost)
		// What was read from the caller's stdin cannot be read again.
		if !lostFirst || attempt == attempts || streams.Stdin != nil || ctx.Err() != nil {
			return result, err
		}
	}
}

func (s *Service) try(ctx context.Context, job api.Job, streams api.Streams) (api.Result, error) {
	l, err := s.acquire(ctx)
	if err != nil {
		return api.Result{}, &api.Error{Kind: api.KindNotRun, Err: err}
	}
	defer l.Release()

	for _, name := range slices.Sorted(maps.Keys(job.Files)) {
		if err := l.WriteFile(ctx, name, job.Files[name].Data, job.Files[name].Mode); err != nil {
			return api.Result{}, &api.Error{Kind: api.KindNotRun, Err: fmt.Errorf("files: %w", err)}
		}
	}
	cmd := command(job.Command, streams)
	cmd.Last = len(job.Steps) == 0 && len(job.Collect) == 0
	first, err := l.Exec(ctx, cmd)
	if err != nil {
		return api.Result{}, classify(err)
	}
	result := api.NewResult(job, api.Verdict(first))
	result.Container = first.ContainerID
	if cmd.Last {
		return result, nil
	}

	if first.Status == container.StatusOK {
		runSteps(ctx, l, job, &result)
	}
	if result.Files, err = collect(ctx, l, job.Collect, api.MaxCollectBytes); result.Status == api.StatusError {
		err = nil // a step has told of the loss already
	}
	if err := cmp.Or(ctx.Err(), err); err != nil {
		// Steps or files may be missing, so this must not pass for a finished job.
		return api.Result{}, &api.Error{Kind: api.KindUnknown, Err: err}
	}
	return result, nil
}

func runSteps(ctx context.Context, l lease, job api.Job, result *api.Result) {
	for _, step := range job.Steps {
		if ended, err := l.Exec(ctx, command(step.Inherit(job.Command), api.Streams{})); err != nil {
			result.AddStep(api.NoVerdict(classify(err)))
		} else {
			result.AddStep(api.Verdict(ended))
		}
	}
}

func command(c api.Command, streams api.Streams) container.Cmd {
	cmd := container.Cmd{
		Args:      c.Cmd,
		Env:       c.Env,
		Dir:       string(c.Cwd),
		Stdin:     streams.Stdin,
		Stdout:    streams.Stdout,
		Stderr:    streams.Stderr,
		MaxOutput: int(min(c.MaxOutput, math.MaxInt)),
		Timeout:   time.Duration(c.Timeout),
	}
	if cmd.Stdin == nil && len(c.Stdin) > 0 {
		cmd.Stdin = bytes.NewReader(c.Stdin)
	}
	if c.Keep != nil {
		cmd.Keep = *c.Keep
	}
	return cmd
}

// classify gives an error of Exec its kind.
func classify(err error) error {
	kind := api.KindUnknown
	switch {
	case errors.Is(err, security.ErrRefused):
		kind = api.KindInvalid
	case errors.Is(err, container.ErrNotRun):
		kind = api.KindNotRun
	}
	return &api.Error{Kind: kind, Err: err}
}

// Package local is the [api.Service] and the [api.Workspaces] that run in this
// process, on a pool or a manager.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/spool"
	"github.com/warmpool/warmpool/pool"
)

// attempts bounds the containers that one job is offered to, when each is
// lost before the job starts.
const attempts = 3

// Service runs each job on a lease of its own.
type Service struct {
	acquire func(context.Context, api.Job) (lease, error)
}

// lease is the part of [pool.Lease] that a job needs.
type lease interface {
	Exec(ctx context.Context, cmd container.Cmd) (container.Result, error)
	WriteFrom(ctx context.Context, name string, r io.Reader, perm fs.FileMode) error
	ReadTo(ctx context.Context, name string, w io.Writer) error
	ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error)
	Stat(ctx context.Context, name string) (fs.FileInfo, error)
	KillAll(ctx context.Context) error
	Release()
	imageID() string
}

type poolLease struct{ *pool.Lease }

func (l poolLease) imageID() string { return l.Info().ImageID }

func acquireFrom(ctx context.Context, p *pool.Pool) (lease, error) {
	l, err := p.Acquire(ctx)
	return poolLease{l}, err
}

// New returns a service on p, which remains the caller's to close. It refuses a
// job that names a pool or an image.
func New(p *pool.Pool) *Service {
	return &Service{acquire: func(ctx context.Context, job api.Job) (lease, error) {
		if job.Pool != "" || job.Image != "" {
			return nil, invalid(errors.New("there is only one pool here: leave out the keys pool and image"))
		}
		return acquireFrom(ctx, p)
	}}
}

// Run implements [api.Service].
func (s *Service) Run(ctx context.Context, job api.Job, streams api.Streams) (api.Result, error) {
	if err := job.Validate(); err != nil {
		return api.Result{}, invalid(err)
	}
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
	l, err := s.acquire(ctx, job)
	if err != nil {
		return api.Result{}, notRun(err)
	}
	defer l.Release()

	cmd := job.ToCmd(streams)
	cmd.Last = len(job.Steps) == 0 && len(job.Collect) == 0
	out := newOutput(streams.Spool, &cmd)
	first, err := execWithFiles(ctx, l, cmd, job.Files, streams.Spool)
	ended, err := out.describe(first, err)
	if err != nil {
		return api.Result{}, err
	}
	result := api.NewResult(job, ended.Outcome)
	result.Container, result.ImageID = first.ContainerID, l.imageID()
	if cmd.Last {
		return result, nil
	}

	if first.Status == container.StatusOK {
		runSteps(ctx, l, job, &result, streams.Spool, out.size)
	}
	if result.Files, err = collect(ctx, l, job.Collect, api.MaxCollectBytes, streams.Spool); result.Status == api.StatusError {
		err = nil // a step has told of the loss already
	}
	if err := cmp.Or(ctx.Err(), err); err != nil {
		// Steps or files may be missing, so this must not pass for a finished job.
		return api.Result{}, &api.Error{Kind: api.KindUnknown, Err: err}
	}
	return result, nil
}

// execWithFiles writes files, and then runs cmd.
func execWithFiles(ctx context.Context, l lease, cmd container.Cmd, files map[string]api.File, s *spool.Spool) (container.Result, error) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		cmd.Files = append(cmd.Files, container.File{Name: api.UnescapeName(name), Data: files[name].Data, Perm: files[name].Mode})
	}
	unwritten := func(err error) error { return fmt.Errorf("%w: files: %w", container.ErrNotRun, escapePath(err)) }
	if slices.ContainsFunc(cmd.Files, func(file container.File) bool { return s.IsStandIn(file.Data) }) {
		for _, file := range cmd.Files {
			if err := l.WriteFrom(ctx, file.Name, s.Open(file.Data), file.Perm); err != nil {
				return container.Result{}, unwritten(err)
			}
		}
		cmd.Files = nil
	}
	res, err := l.Exec(ctx, cmd)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Op == "write" && errors.Is(err, container.ErrNotRun) {
		err = unwritten(failure)
	}
	return res, err
}

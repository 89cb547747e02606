package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/docker/go-units"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/spool"
)

var errTooMuchOutput = fmt.Errorf("not run: the job has captured %s of output; lower its max_output", units.BytesSize(api.MaxJobCaptureBytes))

// runSteps follows a first command that has captured so many bytes.
func runSteps(ctx context.Context, l lease, job api.Job, result *api.Result, s *spool.Spool, captured int64) {
	for _, step := range job.Steps {
		outcome, size := api.NoVerdict(notRun(errTooMuchOutput)), int64(0)
		if captured < api.MaxJobCaptureBytes {
			step.Command = step.Inherit(job.Command)
			outcome, size = runStep(ctx, l, step, s)
		}
		result.AddStep(outcome)
		if captured += size; job.FailFast && outcome.Status != container.StatusOK {
			return
		}
	}
}

func runStep(ctx context.Context, l lease, step api.Step, s *spool.Spool) (_ api.Outcome, captured int64) {
	// An earlier process could read the files, or add to the processor time.
	if len(step.Files) > 0 || step.CPUTime > 0 {
		if err := l.KillAll(ctx); err != nil {
			return api.NoVerdict(notRun(fmt.Errorf("end the processes of earlier commands: %w", err))), 0
		}
	}
	cmd := step.ToCmd(api.Streams{Spool: s})
	out := newOutput(s, &cmd)
	ended, err := out.describe(execWithFiles(ctx, l, cmd, step.Files, s))
	if failed, ok := obstructed(err); ok {
		return api.Verdict(failed), 0
	} else if err != nil {
		return api.NoVerdict(err), out.size
	}
	return ended.Outcome, out.size
}

// obstacles are what an earlier command can put in the way of a step's files and streams.
var obstacles = []error{syscall.EACCES, syscall.EISDIR, syscall.ELOOP, syscall.ENOENT, syscall.ENOSPC, syscall.ENOTDIR, wire.ErrNotRegular}

// obstructed gives a step that such an obstacle has kept from starting the result of a
// command that cannot be executed. With an error, code under test could dodge its verdict.
func obstructed(err error) (container.Result, bool) {
	var cause error
	if write, ok := errors.AsType[*fs.PathError](err); ok && write.Op == "write" {
		cause = write
	} else if refusal, ok := errors.AsType[*wire.Error](err); ok {
		cause = refusal
	}
	if !errors.Is(err, container.ErrNotRun) || !slices.ContainsFunc(obstacles, func(each error) bool { return errors.Is(cause, each) }) {
		return container.Result{}, false
	}
	failed := container.Result{Status: container.StatusFailed, ExitCode: 126, Stderr: fmt.Appendf(nil, "warmpool: %v\n", cause)}
	if errors.Is(cause, syscall.ENOSPC) {
		failed.Limit = container.LimitScratch
	}
	return failed, true
}

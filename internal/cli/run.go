package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/api"
	"github.com/warmpool/warmpool/internal/local"
	"github.com/warmpool/warmpool/pool"
)

type runFlags struct {
	settings
	command     api.Command
	interactive bool
	json        bool
}

func (a *app) runCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run one command in a new container",
		Long: `Run one command in a new container, and stream its output. No shell sees the arguments.

The exit code is the command's, 124 after a timeout, or 125 if warmpool itself failed.`,
		Example: `  warmpool run -- python3 -c 'print(6 * 7)'
  warmpool run -i --timeout 5s -- python3 - < script.py
  warmpool run --image node:22 -v .:/src -- sh -c 'node /src/test.js | tail'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usageError(cmd, errors.New("name a command to run, after --"))
			}
			if !flags.json && (flags.command.MaxOutput != 0 || flags.command.Keep != nil) {
				return usageError(cmd, errors.New("--max-output and --keep need --json: streamed output is never cut"))
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			flags.command.Cmd = args
			return a.run(cmd.Context(), &flags)
		},
	}
	cmd.Flags().SetInterspersed(false) // what follows the program is its own
	addGroup(cmd, "Command", func(f *pflag.FlagSet) {
		f.BoolVarP(&flags.interactive, "interactive", "i", false, "pass stdin to the command")
		f.BoolVar(&flags.json, "json", false, "print one JSON result, as batch does, instead of streaming")
		defineCommandFlags(f, &flags.command)
	})
	flags.addContainerFlags(cmd)
	return cmd
}

func (a *app) run(ctx context.Context, flags *runFlags) error {
	result, err := a.runOnce(ctx, flags)
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, errReaderGone):
		return exitError(signalError{syscall.SIGPIPE}.exitCode())
	case err != nil:
		result = api.NewResult(api.Job{}, api.NoVerdict(err))
	}
	if flags.json {
		line, writeErr := result.Line()
		if writeErr == nil {
			_, writeErr = a.stdout.Write(line)
		}
		err = errors.Join(err, writeErr)
	}
	switch {
	case err != nil:
		return err
	case result.Status == container.StatusTimeout:
		return exitError(exitTimeout)
	}
	return exitError(result.ExitCode)
}

func (a *app) runOnce(ctx context.Context, flags *runFlags) (api.Result, error) {
	cfg, err := flags.config(a.getenv)
	if err == nil {
		err = cfg.Policy.CheckCommand(flags.command.Cmd) // before a container is made for it
	}
	if err != nil {
		return api.Result{}, &api.Error{Kind: api.KindInvalid, Err: err}
	}
	cfg.MaxSize, cfg.Reuse = 1, pool.ReuseNever
	p, err := a.openPool(ctx, cfg)
	if err != nil {
		return api.Result{}, &api.Error{Kind: api.KindNotRun, Err: err}
	}
	defer a.closePool(p)

	var streams api.Streams
	if flags.interactive {
		streams.Stdin = a.stdin
	}
	if !flags.json {
		streams.Stdout, streams.Stderr = pipeWriter{a.stdout}, pipeWriter{a.stderr}
	}
	result, err := local.New(p).Run(ctx, api.Job{Command: flags.command}, streams)
	if err == nil {
		for _, note := range notes(result.Outcome, p.Info().Spec, time.Duration(flags.command.Timeout)) {
			a.say("%s", note)
		}
	}
	return result, err
}

// errReaderGone means that whoever read our output has stopped, as head does.
var errReaderGone = errors.New("the output's reader is gone")

// pipeWriter tells a closed pipe of ours from a broken stream to the engine.
type pipeWriter struct{ w io.Writer }

func (p pipeWriter) Write(data []byte) (int, error) {
	n, err := p.w.Write(data)
	if errors.Is(err, syscall.EPIPE) {
		err = errReaderGone
	}
	return n, err
}

// notes explains an ending that the command's own output may not.
func notes(outcome api.Outcome, spec container.Spec, timeout time.Duration) []string {
	var lines []string
	switch outcome.Status {
	case container.StatusTimeout:
		lines = append(lines, fmt.Sprintf("the command timed out after %v (see --timeout)", cmp.Or(timeout, container.DefaultTimeout)))
	case container.StatusOOM:
		limit := "the machine's memory"
		if spec.Memory > 0 {
			limit = "its " + units.BytesSize(float64(spec.Memory)) + " of memory"
		}
		lines = append(lines, "a process was killed because the container ran out of "+limit+" (see --memory)")
	}
	switch outcome.Limit {
	case container.LimitProcesses:
		lines = append(lines, fmt.Sprintf("the command reached the limit of %d processes (see --pids-limit)", spec.PidsLimit))
	case container.LimitScratch:
		lines = append(lines, "the command ran out of scratch space (see --workdir-size, --tmp-size and --storage)")
	}
	return lines
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/front/batch"
	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/local"
	"github.com/warmpool/warmpool/pool"
)

type batchFlags struct {
	config.Pool
	options   batch.Options
	output    string
	resume    bool
	keepOrder bool
}

func (a *app) batchCommand() *cobra.Command {
	var flags batchFlags
	cmd := &cobra.Command{
		Use:   "batch [flags] FILE|-",
		Short: "Run many jobs, each in a clean container",
		Long: `Run the jobs of a JSON Lines file, each in a clean container, and print one JSON result a line.

  {"id": "a", "cmd": ["python3", "t.py"], "files": {"t.py": "print(1)"}, "timeout": "5s"}

Only "cmd" is required: an array is a program and its arguments, and a string goes to /bin/sh.
The other keys are id, meta, files, ` + strings.Join(api.CommandKeys(), ", ") + `,
steps, fail_fast, collect,
image and pool.

The exit code is 0 if every job got a verdict (ok, failed, timeout or oom), 1 if a job has the
status "error", and 125 if warmpool itself failed.`,
		Example: `  echo '{"cmd": "echo hello"}' | warmpool batch -
  warmpool batch --jobs 8 --timeout 10s --keep-order jobs.jsonl
  warmpool batch jobs.jsonl.gz --output results.jsonl --resume`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError(cmd, fmt.Errorf("want one job file, or - for stdin; got %d", len(args)))
			}
			if flags.options.Force && !flags.resume {
				return usageError(cmd, errors.New("--force needs --resume"))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.batch(cmd, &flags, args[0]) },
	}
	flags.options.EngineWait = 2 * time.Minute
	config.AddGroup(cmd, "Batch", func(f *pflag.FlagSet) {
		f.VarP(config.AtLeast(&flags.options.Jobs, 1, ""), "jobs", "j", "jobs at a time (default: the engine's CPUs divided by --cpus)")
		f.StringVarP(&flags.output, "output", "o", "", "write the results to a new `FILE` (default: stdout)")
		f.BoolVar(&flags.resume, "resume", false, "run only the jobs that have no verdict in --output")
		f.BoolVar(&flags.options.Force, "force", false, "with --resume, keep verdicts from another image, -e, limit or timeout")
		f.BoolVar(&flags.keepOrder, "keep-order", false, "give the results in the order of the jobs")
		f.Var(config.TimeLimit(&flags.options.EngineWait, "2m"), "engine-wait", "how long to wait for an engine that went away, or none for ever")
	})
	config.AddGroup(cmd, "Job default", func(f *pflag.FlagSet) { config.DefineCommandFlags(f, &flags.options.Defaults) })
	flags.AddServerFlags(cmd)
	flags.AddPoolFlags(cmd)
	flags.AddContainerFlags(cmd)
	return cmd
}

// workers are what a batch runs on.
type workers struct {
	api.Workspaces
	jobs  int // at a time
	close func()
}

// chooseWorkers checks the flags. Nothing starts until open is called.
func (a *app) chooseWorkers(cmd *cobra.Command, flags *batchFlags) (open func(context.Context) (workers, error), err error) {
	jobs := flags.options.Jobs
	if server, err := a.chosenServer(cmd, &flags.Pool); server != nil || err != nil {
		return func(ctx context.Context) (workers, error) {
			status, err := server.Status(ctx)
			info := container.Info{CPUs: status.CPUs, Cluster: status.Engine == "kubernetes"}
			return workers{server, concurrency(jobs, status.MaxContainers, info), server.Close}, err
		}, err
	}
	cfg, err := flags.Resolve(a.getenv)
	if cfg.MaxSize == 0 && jobs > 0 {
		cfg.MaxSize = max(jobs, cfg.MinIdle)
	}
	managerCfg := pool.ManagerConfig{
		Pools:       map[string]pool.Config{pool.DefaultPool: a.observed(cfg)},
		AllowImages: cfg.Policy.AllowImages, MaxSize: cfg.MaxSize, Logger: a.logger(),
	}
	if len(managerCfg.AllowImages) == 0 {
		managerCfg.AllowImages = []string{"*"}
	}
	return func(ctx context.Context) (workers, error) {
		m, err := start(ctx, a, func() (*pool.Manager, error) { return pool.NewManager(ctx, managerCfg) })
		if err != nil {
			return workers{}, err
		}
		info := m.Pools()[pool.DefaultPool].Info()
		return workers{local.NewWorkspaces(m), concurrency(jobs, cfg.MaxSize, info), func() { a.closePool(m) }}, nil
	}, err
}

func (a *app) batch(cmd *cobra.Command, flags *batchFlags, name string) error {
	ctx, began := cmd.Context(), time.Now()
	openWorkers, err := a.chooseWorkers(cmd, flags)
	if err != nil {
		return err
	}
	input, err := a.openInput(name)
	if err != nil {
		return err
	}
	defer input.Close()
	out, err := a.openOutput(flags, input)
	if err != nil {
		return err
	}
	service, err := openWorkers(ctx)
	if err != nil {
		return errors.Join(err, out.Close())
	}
	defer service.close()

	options := flags.options
	options.Jobs, options.Settings = service.jobs, service.Settings
	options.Logger = a.logger()
	// Results on the terminal are their own progress, and would tear the bar.
	if a.stderr.terminal && (flags.output != "" || !isTerminal(a.stdout)) {
		options.OnProgress = a.batchProgress(input)
	}
	summary, err := batch.Run(ctx, service, input, out, options)
	a.stderr.endProgress()
	if _, ok := errors.AsType[*batch.InputError](err); ok {
		err = fmt.Errorf("read %s: %w", input.name, err)
	}
	if closeErr := out.Close(); closeErr != nil {
		err = fmt.Errorf("write results: %w", closeErr)
	}
	if _, ok := errors.AsType[*batch.ChangedError](err); ok {
		err = errors.Join(err, errors.New("use those settings or a new --output; or --resume --force, to mix old and new verdicts"))
		if summary.Done() == 0 {
			return err
		}
	}

	a.say("%s in %v", describe(summary), time.Since(began).Round(10*time.Millisecond))
	switch {
	case err != nil && ctx.Err() != nil && flags.output != "":
		a.say("interrupted; the same command with --resume runs the rest")
	case err != nil && ctx.Err() != nil:
		a.say("interrupted")
	case err == nil && summary.Stale > 0:
		a.say("moved %s of changed or removed jobs to %s", plural(summary.Stale, "result"), flags.output+batch.StaleSuffix)
	}
	if err == nil && summary.Errors > 0 {
		return exitError(exitIncomplete)
	}
	return err
}

// concurrency gives each job the CPUs that it may use, unless jobs says otherwise.
func concurrency(jobs, maxSize int, info container.Info) int {
	if jobs == 0 && info.Cluster { // it has CPUs for every container
		jobs = maxSize
	} else if jobs == 0 {
		jobs = info.CPUs
		if info.Spec.CPUs > 0 {
			jobs = int(float64(info.CPUs) / info.Spec.CPUs)
		}
	}
	if maxSize > 0 {
		jobs = min(jobs, maxSize)
	}
	return max(jobs, 1)
}

func (a *app) batchProgress(input *jobFile) func(batch.Summary) {
	total := 0
	if input.info != nil && input.info.Mode().IsRegular() {
		total = batch.Count(io.NewSectionReader(input.file, 0, input.info.Size()))
	}
	return func(s batch.Summary) {
		label := fmt.Sprintf("%d ok, %d not", s.OK, s.Done()-s.OK)
		a.stderr.progress(label, int64(s.Done()), int64(total), progressbar.OptionShowIts(), progressbar.OptionSetItsString("jobs"))
	}
}

// describe returns a text such as "7 jobs (5 ok, 2 timeout)".
func describe(s batch.Summary) string {
	var parts []string
	for _, count := range []struct {
		n    int
		name string
	}{{s.OK, "ok"}, {s.Wrong, "wrong"}, {s.Failed, "failed"}, {s.Timeout, "timeout"}, {s.OOM, "oom"}, {s.Errors, "error"}} {
		if count.n > 0 {
			parts = append(parts, fmt.Sprint(count.n, " ", count.name))
		}
	}
	text := strings.Join(parts, ", ")
	if s.Resumed > 0 {
		text += fmt.Sprintf("; %d from an earlier run", s.Resumed)
	}
	if text == "" {
		return "0 jobs"
	}
	return fmt.Sprintf("%s (%s)", plural(s.Done(), "job"), text)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

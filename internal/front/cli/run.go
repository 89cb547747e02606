package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/local"
	"github.com/warmpool/warmpool/pool"
)

type runFlags struct {
	config.Pool
	foreground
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
			return flags.check(cmd)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			flags.command.Cmd = args
			result, err := a.runJob(cmd, &flags)
			if err != nil {
				result = api.NewResult(api.Job{}, api.NoVerdict(err))
			}
			return a.conclude(cmd.Context(), &flags.foreground, result, result.Outcome, err)
		},
	}
	cmd.Flags().SetInterspersed(false) // what follows the program is its own
	config.AddGroup(cmd, "Command", func(f *pflag.FlagSet) { flags.define(f) })
	flags.AddServerFlags(cmd)
	flags.AddContainerFlags(cmd)
	return cmd
}

func (a *app) runJob(cmd *cobra.Command, flags *runFlags) (api.Result, error) {
	ctx := cmd.Context()
	var service api.Service
	var spec container.Spec
	if server, err := a.chosenServer(cmd, &flags.Pool); err != nil {
		return api.Result{}, &api.Error{Kind: api.KindInvalid, Err: err}
	} else if server != nil {
		service = server
	} else {
		p, err := a.openForOneJob(ctx, &flags.Pool, flags.command.Cmd)
		if err != nil {
			return api.Result{}, err
		}
		defer a.closePool(p)
		service, spec = local.New(p), p.Info().Spec
	}
	result, err := service.Run(ctx, api.Job{Command: flags.command}, a.streams(&flags.foreground))
	if err == nil {
		a.explain(result.Outcome, spec, flags.command)
	}
	return result, err
}

func (a *app) openForOneJob(ctx context.Context, s *config.Pool, args []string) (*pool.Pool, error) {
	cfg, err := s.Resolve(a.getenv)
	if err == nil {
		err = cfg.Policy.CheckCommand(args) // before a container is made for it
	}
	if err != nil {
		return nil, &api.Error{Kind: api.KindInvalid, Err: err}
	}
	cfg.MaxSize, cfg.Reuse = 1, pool.ReuseNever
	p, err := a.openPool(ctx, cfg)
	if err != nil {
		return nil, &api.Error{Kind: api.KindNotRun, Err: err}
	}
	return p, nil
}

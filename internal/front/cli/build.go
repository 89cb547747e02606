package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/front/config"
)

func (a *app) buildCommand() *cobra.Command {
	var flags config.Pool
	cmd := &cobra.Command{
		Use:   "build [flags]",
		Short: "Make the image of --setup or --dockerfile ahead of time",
		Long: `Make the image that other commands would make with the same flags, unless the engine has it,
and print its name.`,
		Example: `  warmpool build --setup 'pip install pandas'
  warmpool build --dockerfile ./Dockerfile`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.build(cmd.Context(), &flags) },
	}
	flags.AddBuildFlags(cmd)
	return cmd
}

func (a *app) build(ctx context.Context, flags *config.Pool) error {
	cfg, err := flags.Resolve(a.getenv)
	if err != nil {
		return err
	} else if cfg.Spec.Dockerfile == "" && len(cfg.Spec.Setup) == 0 {
		return errors.New("there is nothing to build: pass --setup or --dockerfile")
	}
	a.sayIfHostIsIgnored("build")
	cfg = a.observed(cfg)
	image, err := start(ctx, a, func() (string, error) {
		return container.Build(ctx, cfg.Engine, cfg.Spec, container.Options{Policy: cfg.Policy, OnPull: cfg.OnPull, BuildOutput: cfg.BuildOutput, Logger: cfg.Logger})
	})
	if err == nil {
		_, err = fmt.Fprintln(a.stdout, image)
	}
	return err
}

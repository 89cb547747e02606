package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
)

func (a *app) pruneCommand() *cobra.Command {
	var flags settings
	cmd := &cobra.Command{
		Use:   "prune [flags]",
		Short: "Remove what a crash left on the engine",
		Long: `Remove warmpool's containers that have exited or were long left unstarted, and its unused volumes.

It never touches a running container, so it is safe while other warmpool programs work.`,
		Example:           "  warmpool prune",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.prune(cmd.Context(), &flags) },
	}
	addGroup(cmd, "Engine", func(f *pflag.FlagSet) {
		f.Var(oneOf(&flags.engine, engineNames...), "engine", "the engine to clean (default $WARMPOOL_ENGINE, or docker)")
		flags.defineClusterFlags(f)
	})
	return cmd
}

func (a *app) prune(ctx context.Context, flags *settings) error {
	engine, err := flags.chooseEngine(a.getenv)
	if err != nil {
		return err
	}
	pruned, err := container.Prune(ctx, engine)
	if err != nil && pruned == (container.Pruned{}) {
		return err
	}
	_, writeErr := fmt.Fprintf(a.stdout, "removed %s and %s\n", plural(pruned.Containers, "container"), plural(pruned.Volumes, "volume"))
	return errors.Join(err, writeErr)
}

package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/front/config"
)

func (a *app) pruneCommand() *cobra.Command {
	var flags config.Pool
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
	flags.AddPruneFlags(cmd)
	return cmd
}

func (a *app) prune(ctx context.Context, flags *config.Pool) error {
	engine, err := flags.ChooseEngine(a.getenv)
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

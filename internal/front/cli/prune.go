package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/kubernetes"
	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/pool"
)

func (a *app) pruneCommand() *cobra.Command {
	var flags config.Pool
	var deleted []string
	var images bool
	cmd := &cobra.Command{
		Use:   "prune [flags]",
		Short: "Remove what a crash left on the engine",
		Long: `Remove warmpool's containers that have exited or were long left unstarted, its unused volumes, and
the temporary workspaces of processes that have died. It is safe while other warmpool programs work.

It names the state folders that were deleted while they had workspaces on the engine, and removes
those workspaces only with --state-dir.`,
		Example: `  warmpool prune
  warmpool prune --images
  warmpool prune --state-dir /srv/old-state`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.prune(cmd.Context(), &flags, deleted, images) },
	}
	config.AddGroup(cmd, "Prune", func(f *pflag.FlagSet) {
		f.BoolVar(&images, "images", false, "also remove the images of --setup and --dockerfile that no pool, workspace or snapshot has")
		f.StringArrayVar(&deleted, "state-dir", nil, "also remove the workspaces of this deleted state `DIR`, files and all; repeatable")
	})
	flags.AddPruneFlags(cmd)
	return cmd
}

func (a *app) prune(ctx context.Context, flags *config.Pool, deleted []string, images bool) error {
	engine, err := flags.ChooseEngine(a.getenv)
	switch _, onCluster := engine.(kubernetes.Engine); {
	case err != nil:
		return err
	case slices.Contains(deleted, ""):
		return errors.New("--state-dir is empty: want the path of a deleted state folder")
	case onCluster && len(deleted) > 0:
		return errors.New("--state-dir does not work on Kubernetes, where a pod does not name its state folder: remove the pods with kubectl")
	}
	a.sayIfHostIsIgnored("prune")
	pruned, err := pool.Prune(ctx, engine, deleted...)
	if err != nil && pruned.Pruned == (container.Pruned{}) && pruned.Workspaces == 0 {
		return err
	}
	for _, dir := range deleted {
		if hasWorkspaces(dir) {
			a.say("%s still exists, and the workspaces that it knows were spared: `warmpool rm` removes those", dir)
		}
	}
	text := describePruned(pruned)
	if images {
		removed, imagesErr := pool.PruneImages(ctx, engine, deleted...)
		text, err = text+"removed "+plural(removed, "image")+"\n", errors.Join(err, imagesErr)
	}
	_, writeErr := io.WriteString(a.stdout, text)
	return errors.Join(err, writeErr)
}

func describePruned(pruned pool.Pruned) string {
	var text strings.Builder
	fmt.Fprintf(&text, "removed %s and %s\n", plural(pruned.Containers, "container"), plural(pruned.Volumes, "volume"))
	if pruned.Workspaces > 0 {
		fmt.Fprintf(&text, "removed %s too, with containers and volumes\n", plural(pruned.Workspaces, "workspace"))
	}
	for _, dir := range slices.Sorted(maps.Keys(pruned.Orphans)) {
		quoted := escape("'"+strings.ReplaceAll(dir, "'", `'\''`)+"'", "")
		fmt.Fprintf(&text, "left %s whose state folder is gone or has forgotten them: %s\n", plural(pruned.Orphans[dir], "workspace"), quoted)
		fmt.Fprintf(&text, "  If it has moved, serve it from its new path. If not, this removes them, files and all: warmpool prune --state-dir %s\n", quoted)
	}
	return text.String()
}

package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/internal/service/api"
)

func (a *app) completeWorkspace(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return complete(cmd.Context(), a, api.Workspaces.List, func(w api.Workspace) string { return w.Name })
}

func (a *app) completeWorkspaceAndSnapshot(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return a.completeWorkspace(cmd, args, typed)
	}
	return complete(cmd.Context(), a, api.Workspaces.Snapshots, func(s api.Snapshot) string { return s.Name })
}

// complete offers the names of what a server lists.
func complete[T any](ctx context.Context, a *app, list func(api.Workspaces, context.Context) ([]T, error), name func(T) string) (names []string, _ cobra.ShellCompDirective) {
	if server, err := a.connect(); err == nil {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		items, _ := list(server, ctx) // with no server there is nothing to offer
		for _, item := range items {
			names = append(names, name(item))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

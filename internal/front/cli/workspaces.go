package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/service/api"
)

const workspaceGroup = "workspace"

// action is what a command does with a server.
type action func(ctx context.Context, server api.Workspaces, args []string) error

// serverCommand returns a command that needs a server. The words of use after
// the first are its arguments: [NAME] may be missing, and NAME... repeated.
func (a *app) serverCommand(use, short string, do action) *cobra.Command {
	wanted := strings.Fields(use)[1:]
	return &cobra.Command{
		Use: use, Short: short,
		ValidArgsFunction: a.completeWorkspace,
		Args: func(cmd *cobra.Command, args []string) error {
			least, most := len(wanted), len(wanted)
			if strings.HasSuffix(use, "]") {
				least--
			} else if strings.HasSuffix(use, "...") {
				most = len(args)
			}
			if len(args) < least || len(args) > most {
				return usageError(cmd, fmt.Errorf("want `warmpool %s`; got %s", use, plural(len(args), "argument")))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			server, err := a.connect()
			if err != nil {
				return err
			}
			return do(cmd.Context(), server, args)
		},
	}
}

func (a *app) workspaceCommands() []*cobra.Command {
	return []*cobra.Command{
		a.createCommand(),
		a.removeCommand(),
		a.serverCommand("stop NAME...", "Save a workspace's files and destroy its container", func(ctx context.Context, s api.Workspaces, names []string) error {
			return a.each(ctx, names, func(name string) error { return a.noticed(s.Stop(ctx, name)) })
		}),
		a.resumeCommand(),
		a.serverCommand("checkpoint NAME", "Save a workspace's files now", func(ctx context.Context, s api.Workspaces, args []string) error {
			return a.noticed(s.Checkpoint(ctx, args[0]))
		}),
		a.serverCommand("fork NAME NEW", "Copy a workspace to a new one", func(ctx context.Context, s api.Workspaces, args []string) error {
			return a.noticed(s.Fork(ctx, args[0], args[1]))
		}),
		a.snapshotCommand(),
		a.diffCommand(),
		a.restoreCommand(),
		a.exportCommand(),
		a.checkCommand(),
	}
}

func (a *app) resumeCommand() *cobra.Command {
	var force bool
	cmd := a.serverCommand("resume NAME", "Unpause a workspace, or start a lost one from its last save", func(ctx context.Context, s api.Workspaces, args []string) error {
		if force {
			return a.noticed(s.ForceResume(ctx, args[0]))
		}
		return a.noticed(s.Resume(ctx, args[0]))
	})
	cmd.Flags().BoolVar(&force, "force", false, "remove a container that stays out of reach, with its processes and any unsaved files that are not on volumes")
	return cmd
}

func (a *app) snapshotCommand() *cobra.Command {
	var withEnv bool
	cmd := a.serverCommand("snapshot NAME SNAPSHOT", "Keep a copy of a workspace's files", func(ctx context.Context, s api.Workspaces, args []string) error {
		_, err := s.Snapshot(ctx, args[0], api.SnapshotOptions{Name: args[1], WithEnv: withEnv})
		return err
	})
	cmd.Flags().BoolVar(&withEnv, "with-env", false, "keep its variables and its shell state too, secrets and all")
	return cmd
}

func (a *app) createCommand() *cobra.Command {
	var o api.WorkspaceOptions
	var archive string
	var cmd *cobra.Command
	cmd = a.serverCommand("create NAME", "Make a workspace, or start the one of that name", func(ctx context.Context, s api.Workspaces, args []string) error {
		if o.Pool != "" && o.Image != "" {
			return errPoolAndImage
		}
		if cmd.Flags().Changed("import") {
			return a.noticed(a.importWorkspace(ctx, s, args[0], archive, o))
		}
		return a.noticed(api.CreateWithDefault(ctx, s, args[0], o, a.getenv("WARMPOOL_IMAGE")))
	})
	config.AddGroup(cmd, "Workspace", func(f *pflag.FlagSet) {
		f.StringVar(&o.Pool, "pool", "", "take its containers from the pool of this `NAME`")
		f.StringVar(&o.Image, "image", "", "an `IMAGE` that the server allows (default for a new workspace: $WARMPOOL_IMAGE, or the server's)")
		f.StringVar(&o.From, "from", "", "start with the files of this `SNAPSHOT`")
		f.StringVar(&archive, "import", "", "start with the files of this tar `FILE`, or - for stdin; the name must be new")
		config.DefineEnvFlags(f, &o.Env, "for all its commands")
		f.Var(config.TimeLimit((*time.Duration)(&o.IdleTimeout), ""), "idle-timeout", "stop it when unused for so long, or none (default: the server's)")
		f.Var(config.TimeLimit((*time.Duration)(&o.MaxLifetime), ""), "max-lifetime", "stop it so long after each start, or none (default: the server's)")
	})
	return cmd
}

func (a *app) removeCommand() *cobra.Command {
	var snapshots bool
	cmd := a.serverCommand("rm NAME...", "Remove a workspace and its saved files", func(ctx context.Context, s api.Workspaces, names []string) error {
		remove := s.Delete
		if snapshots {
			remove = s.DeleteSnapshot
		}
		return a.each(ctx, names, func(name string) error { return remove(ctx, name) })
	})
	cmd.Flags().BoolVar(&snapshots, "snapshot", false, "remove the snapshots of these names instead")
	return cmd
}

// each goes on after a name that fails.
func (a *app) each(ctx context.Context, names []string, do func(string) error) (failed error) {
	for _, name := range names {
		switch err := do(name); {
		case err == nil:
		case ctx.Err() != nil || errors.Is(err, api.ErrUnauthorized):
			return err
		default:
			a.say("%v", err)
			failed = exitError(exitFailure)
		}
	}
	return failed
}

func (a *app) noticed(w api.Workspace, err error) error {
	a.notice(w.Notice)
	return err
}

func (a *app) notice(text string) {
	if text != "" {
		a.say("%s", escape(text, ""))
	}
}

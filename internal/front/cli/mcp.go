package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/front/mcp"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/local"
	"github.com/warmpool/warmpool/internal/workspace/store"
	"github.com/warmpool/warmpool/pool"
)

// One process owns a state folder, so each MCP server has one of its own, under
// one of these folders of the user's.
const (
	mcpNamedDir     = "mcp"
	mcpTemporaryDir = "mcp-tmp"
)

// mcpExitTimeout bounds the last save or the removal.
const mcpExitTimeout = 10 * time.Minute

type mcpFlags struct {
	config.Pool
	name, stateDir string
	answerWithin   time.Duration
}

func (a *app) mcpCommand() *cobra.Command {
	var flags mcpFlags
	cmd := &cobra.Command{
		Use:   "mcp [flags]",
		Short: "Give a model a workspace, as an MCP server on stdio",
		Long: `Serve the Model Context Protocol on stdin and stdout, with tools that run commands and work on
files in one workspace. It needs no server, and uses the one at $WARMPOOL_HOST if that is set.`,
		Example: `  warmpool mcp
  warmpool mcp --name notes --image node:22-slim --network full`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("name") && !isFolderName(flags.name) {
				return usageError(cmd, fmt.Errorf("--name %.140q: want letters, digits and _.@+=-", flags.name))
			}
			if flags.answerWithin < 0 || flags.answerWithin > 0 && flags.answerWithin < time.Second {
				return usageError(cmd, errors.New("--answer-within: want a second or more"))
			}
			server, err := a.chosenServer(cmd, &flags.Pool)
			switch {
			case err != nil:
				return err
			case server == nil:
				return a.mcpInProcess(cmd.Context(), &flags)
			case flags.stateDir != "":
				return errors.New("--state-dir is the server's to set: drop it, or unset WARMPOOL_HOST")
			}
			return a.mcpOnServer(cmd.Context(), &flags, server)
		},
	}
	config.AddGroup(cmd, "Workspace", func(f *pflag.FlagSet) {
		f.StringVar(&flags.name, "name", "", "keep the workspace under this `NAME` for the next start (default: remove it on exit)")
		f.StringVar(&flags.stateDir, "state-dir", "", "keep it under `DIR` (default $WARMPOOL_STATE_DIR, or ~/.local/state/warmpool)")
		f.Var(config.TimeLimit(&flags.answerWithin, mcp.DefaultAnswerWithin.String()), "answer-within",
			"answer a tool call by then, before the client gives up; its command or code goes on")
	})
	flags.AddServerFlags(cmd)
	flags.AddWorkspaceContainerFlags(cmd)
	return cmd
}

func isFolderName(name string) bool {
	return filepath.IsLocal(name) && filepath.Base(name) == name && name != "."
}

func (f *mcpFlags) temporary() bool { return f.name == "" }

func (f *mcpFlags) workspaceName() string {
	if f.temporary() {
		return mcpNamePrefix + uuid.NewString()
	}
	return f.name
}

// mcpOnServer leaves a named workspace running, since others may share it.
func (a *app) mcpOnServer(ctx context.Context, flags *mcpFlags, server *remote) error {
	name := flags.workspaceName()
	err := mcp.Serve(ctx, mcp.Config{
		Open: func(context.Context) (api.Workspaces, error) { return server, nil },
		Name: name, Temporary: flags.temporary(), AnswerWithin: flags.answerWithin, Version: version(),
		Options: api.WorkspaceOptions{Pool: server.pool, Image: flags.Spec.Image, Env: server.env}, DefaultImage: server.image,
	}, a.stdin, a.stdout)
	if flags.temporary() {
		a.endWorkspace(ctx, server, name, true)
	}
	return err
}

func (a *app) mcpInProcess(ctx context.Context, flags *mcpFlags) error {
	name, options := flags.workspaceName(), api.WorkspaceOptions{Image: flags.Spec.Image}
	cfg, err := a.mcpManagerConfig(flags, name)
	if err != nil {
		return err
	}
	folder := newTempFolder(cfg.StateDir, cfg)
	if flags.temporary() {
		defer a.startJanitor(folder)()
	}
	var manager *pool.Manager
	open := func(ctx context.Context) (_ api.Workspaces, err error) {
		if flags.temporary() {
			removeAbandoned(ctx, folder)
		}
		if manager, err = pool.NewManager(ctx, cfg); err == nil {
			return local.NewWorkspaces(manager), nil
		}
		if errors.Is(err, pool.ErrInUse) {
			err = fmt.Errorf("%w: close the other `warmpool mcp --name %s`, choose another name, or share it through `warmpool serve`", err, name)
		}
		if ctx.Err() == nil {
			a.say("%v", err)
		}
		return nil, err
	}
	err = mcp.Serve(ctx, mcp.Config{
		Open: open, Name: name, Temporary: flags.temporary(), Options: options, AnswerWithin: flags.answerWithin, Version: version(),
	}, a.stdin, a.stdout)

	if manager != nil {
		if !flags.temporary() {
			a.endWorkspace(ctx, local.NewWorkspaces(manager), name, false)
		}
		if err := manager.Close(); err != nil {
			a.say("closing: %v", err)
		}
	}
	if flags.temporary() {
		if err := folder.remove(context.WithoutCancel(ctx)); err != nil {
			a.say("%v; that is tried again in the background, and at the next start", err)
		}
	}
	return err
}

func (a *app) mcpManagerConfig(flags *mcpFlags, name string) (pool.ManagerConfig, error) {
	cfg, err := flags.Resolve(a.getenv)
	if err != nil {
		return pool.ManagerConfig{}, err
	}
	root, err := filepath.Abs(flags.stateDir)
	if flags.stateDir == "" {
		root, err = config.DefaultStateDir(a.getenv)
	}
	cfg.Policy.DenyMounts = append(cfg.Policy.DenyMounts, root)
	parent := mcpNamedDir
	if flags.temporary() {
		parent = mcpTemporaryDir
	}
	var maxSaved int64 // there is no flag for it, so it follows the workdir's size
	if size := cfg.Spec.WorkdirSize; size < 0 || size > container.DefaultDiskSize {
		maxSaved = size
	}
	return pool.ManagerConfig{
		Pools: map[string]pool.Config{pool.DefaultPool: cfg}, MaxSavedBytes: maxSaved,
		StateDir: filepath.Join(root, parent, name), Ephemeral: flags.temporary(), Logger: a.logger(),
	}, err
}

// endWorkspace stops the workspace, or removes it with its snapshots. It goes on
// after a signal, which is how many clients end a server.
func (a *app) endWorkspace(ctx context.Context, service api.Workspaces, name string, remove bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), mcpExitTimeout)
	defer cancel()
	var err error
	if remove {
		err = service.Delete(ctx, name)
		if err := mcp.DeleteSnapshots(ctx, service, name); err != nil {
			a.say("removing the snapshots of workspace %s: %v", name, err)
		}
	} else {
		_, err = service.Stop(ctx, name)
	}
	if err != nil && !errors.Is(err, pool.ErrNotFound) {
		a.say("ending the workspace: %v%s", err, either(remove, "", "; nothing is removed, and the next start with this --name goes on from here"))
	}
}

// removeAbandoned removes the state folders beside own whose process and janitor were killed.
// A new one is spared, since its process may be about to lock it. What cannot be
// removed now is left for the next start.
func removeAbandoned(ctx context.Context, own tempFolder) {
	dir := filepath.Dir(own.Path)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || !info.IsDir() || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		other := own
		other.Path = filepath.Join(dir, entry.Name())
		other.StateDir = other.Path
		if s, err := store.Open(other.Path); err == nil && s.Close() == nil && other.remove(ctx) != nil {
			return // the engine would fail the others too
		}
	}
}

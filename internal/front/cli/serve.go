package cli

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/front/server"
	"github.com/warmpool/warmpool/internal/service/local"
	"github.com/warmpool/warmpool/internal/workspace/store"
	"github.com/warmpool/warmpool/pool"
)

func (a *app) serveCommand() *cobra.Command {
	var flags config.Server
	cmd := &cobra.Command{
		Use:   "serve [flags]",
		Short: "Serve warm containers and workspaces over HTTP",
		Long: `Serve warm containers and workspaces over HTTP, by default on a Unix socket that only you can open.
Once it is ready it prints its address, which is a value for WARMPOOL_HOST.

When it ends it saves the workspaces and leaves them running, for the next server to take over.
On SIGHUP it reads its config file, its token file and its certificate again.`,
		Example: `  warmpool serve
  warmpool serve --config warmpool.yaml
  WARMPOOL_TOKEN=$(openssl rand -hex 32) warmpool serve --listen 127.0.0.1:7070`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if flags.StdinFlags {
				more, err := readFlags(a.stdin, cmd.Flags())
				if a.args = append(a.args, more...); err != nil {
					return usageError(cmd, err)
				}
			}
			if err := flags.ReadFile(cmd.Flags()); err != nil {
				return err
			}
			if flags.Private {
				return a.servePrivately(cmd.Context(), &flags)
			}
			if flags.SharedState {
				return usageError(cmd, errors.New("--shared-state needs --private"))
			}
			cfg, err := flags.ManagerConfig(a.getenv)
			if err != nil {
				return err
			}
			return a.serve(cmd.Context(), &flags, cfg, store.TempDir(cfg.StateDir))
		},
	}
	flags.AddTo(cmd)
	return cmd
}

func (a *app) serve(ctx context.Context, flags *config.Server, cfg pool.ManagerConfig, spillDir string) error {
	reloads := hangUps(flags)
	listener, err := access(flags.Access).open(a.getenv)
	if err != nil {
		return err
	}
	defer listener.Close()

	a.logLevel = flags.LogLevel
	if cfg.Logger = a.logger(); flags.LogFormat == "json" {
		cfg.Logger = cfg.Logger.Output(a.stderr)
	}
	cfg = a.served(cfg, listener.sockets, listener.secrets.Load().files)
	manager, err := start(ctx, a, func() (*pool.Manager, error) { return pool.NewManager(ctx, cfg) })
	if err != nil {
		return err
	}
	handler := server.New(local.NewSharedWorkspaces(manager, either(cfg.SharedState, cfg.StateDir, "")), local.NewLeases(manager), server.Options{
		Token: listener.token, Logger: cfg.Logger, Ping: manager.Pools()[pool.DefaultPool].Ping,
		MaxBuffered: flags.MaxBuffered, SpillDir: spillDir,
		WaitInQueue: flags.Private, SandboxFusion: flags.Compat == config.CompatSandboxFusion,
	})

	cfg.Logger.Info().Str("host", listener.host).Str("state", cfg.StateDir).Msg("serving")
	fmt.Fprintln(a.stdout, listener.host)
	ctx, stop := context.WithCancel(ctx)
	var reloading sync.WaitGroup
	reloading.Go(func() { reloader{a, flags, listener, manager, cfg.Logger}.run(ctx, reloads) })
	err = serveUntil(ctx, listener, handler, flags.Grace, cfg.Logger)
	stop()
	reloading.Wait()
	return errors.Join(err, manager.Close())
}

// served has cfg's pools report to stderr, and refuse to mount what would let a container in.
func (a *app) served(cfg pool.ManagerConfig, secrets ...[]string) pool.ManagerConfig {
	for name, p := range cfg.Pools {
		p.Policy.DenyMounts = slices.Concat(append(secrets, p.Policy.DenyMounts)...)
		cfg.Pools[name] = a.observed(p)
	}
	return cfg
}

// cancelTimeout is the time for a cancelled call to end its command, and tell its client.
const cancelTimeout = 3 * time.Second

// serveUntil serves until ctx ends, gives the calls in progress their grace, and
// returns once none is left.
func serveUntil(ctx context.Context, listener net.Listener, handler http.Handler, grace time.Duration, logger zerolog.Logger) error {
	calls, cancelCalls := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancelCalls(nil)
	var inProgress sync.RWMutex // Shutdown forgets the calls that became WebSockets
	s := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			inProgress.RLock()
			defer inProgress.RUnlock()
			handler.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return calls },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(logger, "", 0),
	}
	failed := make(chan error, 1)
	go func() { failed <- s.Serve(listener) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	logger.Info().Msg("shutting down")
	if grace >= 0 {
		defer time.AfterFunc(grace, func() { cancelCalls(server.ErrShutdown) }).Stop()
		defer time.AfterFunc(grace+cancelTimeout, func() { s.Close() }).Stop()
	}
	_ = s.Shutdown(context.WithoutCancel(ctx)) // a listener that will not close changes nothing now
	inProgress.Lock()
	defer inProgress.Unlock()
	return err
}

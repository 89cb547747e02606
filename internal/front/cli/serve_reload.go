package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/pool"
)

// hangUps takes SIGHUP for a server that has files to read again. For any other it
// returns nil, and that signal still means the end of its terminal.
func hangUps(flags *config.Server) <-chan os.Signal {
	if !flags.HasFiles() || flags.Private {
		return nil
	}
	signals := make(chan os.Signal, 1)
	signal.Ignore(syscall.SIGHUP) // takes it from signalContext
	signal.Notify(signals, syscall.SIGHUP)
	return signals
}

// reloader applies a server's files again.
type reloader struct {
	app      *app
	flags    *config.Server // as they were at the start
	endpoint *endpoint
	manager  *pool.Manager
	log      zerolog.Logger
}

// run reloads at each signal, until ctx ends. A signal ends the reload before it, which may be stuck in a pull.
func (r reloader) run(ctx context.Context, signals <-chan os.Signal) {
	var reloading sync.WaitGroup
	defer reloading.Wait()
	giveUp := func() {}
	for {
		select {
		case <-ctx.Done():
			giveUp()
			return
		case <-signals:
		}
		giveUp()
		reloading.Wait()
		attempt, cancel := context.WithCancel(ctx)
		giveUp = cancel
		reloading.Go(func() {
			if err := r.reload(attempt); err != nil {
				r.log.Error().Err(err).Msg("not reloaded: the earlier configuration stays")
			} else {
				r.log.Info().Msg("reloaded")
			}
		})
	}
}

func (r reloader) reload(ctx context.Context) error {
	var next config.Server
	cmd := new(cobra.Command)
	next.AddTo(cmd)
	if err := cmd.ParseFlags(r.app.args); err != nil {
		return err
	}
	if err := next.ReadFile(cmd.Flags()); err != nil {
		return err
	}
	if key := r.flags.NeedsRestart(&next); key != "" {
		return fmt.Errorf("%s cannot change without a restart", key)
	}
	secrets, err := access(next.Access).readSecrets(r.app.getenv)
	if err != nil {
		return err
	}
	if secrets.token == "" && r.endpoint.token() != "" {
		return errors.New("the token cannot be dropped without a restart")
	}
	cfg, err := next.ManagerConfig(r.app.getenv)
	if err != nil {
		return err
	}
	if err := r.manager.Update(ctx, r.app.served(cfg, r.endpoint.sockets, secrets.files)); err != nil {
		return err
	}
	r.endpoint.secrets.Store(secrets)
	return nil
}

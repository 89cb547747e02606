package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/pool"
)

// readFlags parses one JSON array of strings as if it ended the command line,
// which every user can read. It does not wait for the end of r.
func readFlags(r io.Reader, flags *pflag.FlagSet) (args []string, _ error) {
	if err := json.UnmarshalDecode(jsontext.NewDecoder(r), &args); err != nil {
		return nil, fmt.Errorf("--stdin-flags: want a JSON array of strings: %w", err)
	}
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("--stdin-flags: %.40q is not a flag", flags.Arg(0))
	}
	return args, nil
}

// servePrivately serves the program that started this one, and leaves nothing
// running. However that program ends, the system closes its end of stdin.
func (a *app) servePrivately(ctx context.Context, flags *config.Server) error {
	dir, err := os.MkdirTemp("", privateDirPrefix)
	if err != nil {
		return err
	}
	flags.Access.Listen = cmp.Or(flags.Access.Listen, config.UnixScheme+filepath.Join(dir, "api.sock"))
	flags.Grace = 0
	cfg, err := a.privateConfig(flags, dir)
	if err != nil {
		return errors.Join(err, os.Remove(dir))
	}
	folder := newTempFolder(dir, cfg)
	defer a.startJanitor(folder)()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() { // a read of stdin cannot be interrupted, so this may last as long as the process
		_, _ = io.Copy(io.Discard, a.stdin)
		cancel()
	}()
	if err = a.serve(ctx, flags, cfg, dir); cfg.SharedState { // that folder stays, and knows what is left to remove
		return errors.Join(err, os.RemoveAll(dir))
	}
	return errors.Join(err, folder.remove(context.WithoutCancel(ctx)))
}

// privateStateDir is the folder, within the default one, that --shared-state means.
const privateStateDir = "private"

// privateConfig has the workspaces in a shared folder, or else in tempDir.
func (a *app) privateConfig(flags *config.Server, tempDir string) (pool.ManagerConfig, error) {
	m := &flags.Manager
	var denied []string
	if flags.SharedState {
		if root, err := config.DefaultStateDir(a.getenv); err == nil {
			m.StateDir, denied = cmp.Or(m.StateDir, filepath.Join(root, privateStateDir)), []string{root}
		} else if m.StateDir == "" { // jobs must run all the same
			a.say("workspaces will be temporary, since %v", err)
		}
	}
	if m.SharedState = m.StateDir != ""; !m.SharedState {
		m.StateDir, m.Ephemeral = filepath.Join(tempDir, "state"), true
	}
	cfg, err := flags.ManagerConfig(a.getenv)
	for name, p := range cfg.Pools {
		p.Policy.DenyMounts = slices.Concat(p.Policy.DenyMounts, denied)
		cfg.Pools[name] = p
	}
	return cfg, err
}

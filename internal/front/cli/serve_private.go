package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/internal/front/config"
)

// readFlags parses one JSON array of strings as if it ended the command line,
// which every user can read. It does not wait for the end of r.
func readFlags(r io.Reader, flags *pflag.FlagSet) error {
	var args []string
	if err := json.UnmarshalDecode(jsontext.NewDecoder(r), &args); err != nil {
		return fmt.Errorf("--stdin-flags: want a JSON array of strings: %w", err)
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("--stdin-flags: %.40q is not a flag", flags.Arg(0))
	}
	return nil
}

// servePrivately serves the program that started this one, and leaves nothing
// running. However that program ends, the system closes its end of stdin.
func (a *app) servePrivately(ctx context.Context, flags *config.Server) error {
	dir, err := os.MkdirTemp("", "warmpool-")
	if err != nil {
		return err
	}
	flags.Access.Listen = cmp.Or(flags.Access.Listen, config.UnixScheme+filepath.Join(dir, "api.sock"))
	if flags.Manager.StateDir == "" {
		flags.Manager.StateDir, flags.Manager.Ephemeral = filepath.Join(dir, "state"), true
	}
	flags.Grace = 0

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() { // a read of stdin cannot be interrupted, so this may last as long as the process
		_, _ = io.Copy(io.Discard, a.stdin)
		cancel()
	}()
	return errors.Join(a.serve(ctx, flags), os.RemoveAll(dir))
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// servePrivately serves the program that started this one, and leaves nothing
// running. However that program ends, the system closes its end of stdin.
func (a *app) servePrivately(ctx context.Context, flags *serveFlags) error {
	dir, err := os.MkdirTemp("", "warmpool-")
	if err != nil {
		return err
	}
	flags.access.listen = cmp.Or(flags.access.listen, unixScheme+filepath.Join(dir, "api.sock"))
	if flags.manager.StateDir == "" {
		flags.manager.StateDir, flags.manager.Ephemeral = filepath.Join(dir, "state"), true
	}
	flags.grace = 0

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() { // a read of stdin cannot be interrupted, so this may last as long as the process
		_, _ = io.Copy(io.Discard, a.stdin)
		cancel()
	}()
	return errors.Join(a.serve(ctx, flags), os.RemoveAll(dir))
}

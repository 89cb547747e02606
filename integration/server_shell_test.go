package integration

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// cancelOnOutput ends a call once its command has printed.
type cancelOnOutput context.CancelFunc

func (cancel cancelOnOutput) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

func TestACancelledShellsFolderIsRecordedForTheNextServer(t *testing.T) {
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{})
	w := takeWorkspace(t, openManager(t, config), "w")
	records, err := filepath.Glob(filepath.Join(config.StateDir, "workspaces", "*", "record.json"))
	check(t, err)
	for i := range 8 { // a select that heeds the context would miss one in two
		dir := fmt.Sprint("/tmp/", i)
		ctx, cancel := context.WithCancel(t.Context())
		cmd := container.Shell("mkdir " + dir + "; cd " + dir + "; sh -c 'echo there; exec sleep 900'")
		cmd.Stdout = cancelOnOutput(cancel)
		_, err := w.ExecShell(ctx, cmd)
		wantErrorNaming(t, err, context.Canceled.Error())
		wantCLIText(t, readHostFile(t, records[0]), dir)
	}
}

package integration

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/internal/workspace/store"
	"github.com/warmpool/warmpool/pool"
)

// The engines of this file are private, so that no other test's prune changes a count.

func (e *privateEngine) managerConfig(t *testing.T) pool.ManagerConfig {
	return managerConfig(t, pool.ManagerConfig{MaxSize: 2, QuietTime: noAutosave, Pools: busyboxPool(pool.Config{Engine: docker.Engine{Host: e.host}})})
}

// wantWorkspacesPruned calls Prune, and checks the workspaces that it removes and those that it reports.
func (e *privateEngine) wantWorkspacesPruned(t *testing.T, removed int, orphans map[string]int, deletedStateDirs ...string) {
	t.Helper()
	pruned, err := pool.Prune(t.Context(), docker.Engine{Host: e.host}, deletedStateDirs...)
	check(t, err)
	if pruned.Workspaces != removed || !maps.Equal(pruned.Orphans, orphans) {
		t.Errorf("Prune(%q) gave %+v, want %d workspaces and the orphans %v", deletedStateDirs, pruned, removed, orphans)
	}
}

func TestPruneRemovesADeletedFoldersWorkspacesOnlyOnRequest(t *testing.T) {
	t.Parallel()
	e := newPrivateEngine(t, "busybox")
	config := e.managerConfig(t)
	dir := config.StateDir
	abandon := func(names ...string) {
		m := openManager(t, config)
		for _, name := range names {
			takeWorkspace(t, m, name)
		}
		check(t, m.Close())
		e.wantWorkspacesPruned(t, 0, nil, dir) // no process has the folder, but it is still there
		check(t, os.RemoveAll(dir))
	}

	abandon("running", "dead")
	for _, c := range e.containers(t) {
		if c.State == "running" {
			check(t, e.api.ContainerKill(t.Context(), c.ID, "KILL"))
			break
		}
	}
	e.wantWorkspacesPruned(t, 0, map[string]int{store.Resolve(dir): 2})
	e.wantWorkspacesPruned(t, 0, map[string]int{store.Resolve(dir): 2}, t.TempDir())
	e.wantWorkspacesPruned(t, 2, nil, dir)
	e.wantEmpty(t)

	// A new folder at the same path has a workspace of the same name.
	abandon("w")
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	writeUnsaved(t, w)
	id := w.Info().ContainerID
	e.wantWorkspacesPruned(t, 0, map[string]int{store.Resolve(dir): 1})
	e.wantWorkspacesPruned(t, 1, nil, dir)
	wantText(t, "the live folder's files", wsh(t, w, readBoth), bothUnsaved)
	wantText(t, "its container", w.Info().ContainerID, id)
	check(t, errors.Join(w.Delete(t.Context()), m.Close()))
	e.wantEmpty(t)
}

// These variables make the test's own binary play the process that dies.
const doomedStateDir, doomedHost = "WARMPOOL_TEST_DOOMED_STATE_DIR", "WARMPOOL_TEST_DOOMED_HOST"

func TestPruneRemovesOnlyTheTemporaryWorkspacesOfADeadProcess(t *testing.T) {
	t.Parallel()
	if dir := os.Getenv(doomedStateDir); dir != "" {
		holdWorkspacesUntilKilled(t, dir)
		return
	}
	e := newPrivateEngine(t, "busybox")
	config := e.managerConfig(t)
	self, err := os.Executable()
	check(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.run", "^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), doomedStateDir+"="+config.StateDir, doomedHost+"="+e.host, "TMPDIR="+t.TempDir())
	doomed := startLiveCLI(t, cmd)
	doomed.stdout.await(t, "both are running", 1)
	e.wantWorkspacesPruned(t, 0, nil)

	check(t, doomed.Process.Kill())
	doomed.finish(t, -1)
	e.wantWorkspacesPruned(t, 1, nil)
	if left := claimsOf(t, e.api, config.StateDir); len(left.records) != 1 {
		t.Errorf("the claims are %+v, want only the lasting one's", left)
	}

	m := openManager(t, config)
	wantText(t, "the next manager's workspaces", workspaceNames(m), "lasting")
	w := takeWorkspace(t, m, "lasting")
	wantText(t, "its files", wsh(t, w, readBoth), bothUnsaved)
	check(t, w.Delete(t.Context()))
	workspaceWith(t, m, "temporary", pool.WorkspaceOptions{Temporary: true})
	check(t, m.Close())
	e.wantEmpty(t)
}

func holdWorkspacesUntilKilled(t *testing.T, stateDir string) {
	m := openManager(t, pool.ManagerConfig{StateDir: stateDir, MaxSize: 2, QuietTime: noAutosave, Pools: busyboxPool(pool.Config{
		Engine: docker.Engine{Host: os.Getenv(doomedHost)}, Spec: container.Spec{Pull: container.PullNever},
	})})
	writeUnsaved(t, takeWorkspace(t, m, "lasting"))
	writeUnsaved(t, workspaceWith(t, m, "temporary", pool.WorkspaceOptions{Temporary: true}))
	fmt.Println("both are running")
	_, _ = io.Copy(io.Discard, os.Stdin) // it ends with the parent
}

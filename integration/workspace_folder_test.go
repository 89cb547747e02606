package integration

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/warmpool/warmpool/pool"
)

// This file is about a state folder that is copied, moved or shared.

func TestACopiedFolderStartsFromItsSavesAndLeavesTheOriginalAlone(t *testing.T) {
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{QuietTime: noAutosave, Pools: busyboxPool(pool.Config{})})
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	writeUnsaved(t, w)
	startProcess(t, w, sleeper)
	id := w.Info().ContainerID

	copyFolder := func(t *testing.T) pool.ManagerConfig {
		copied := config
		copied.StateDir = newStateDir(t)
		check(t, os.CopyFS(copied.StateDir, os.DirFS(config.StateDir)))
		return copied
	}
	editAndDelete := func(t *testing.T, copied pool.ManagerConfig, want string) {
		w := lookupWorkspace(t, openManager(t, copied), "w")
		wantState(t, w, pool.StateStopped)
		wantText(t, "the copy's files", wsh(t, w, readBoth+"; echo copy | tee f > ~/f"), want)
		check(t, w.Delete(t.Context()))
		wantText(t, "the original's file", execOutside(t, id, `printf %s "$(cat /workspace/f)"`), "unsaved")
	}

	t.Run("of a live one", func(t *testing.T) { editAndDelete(t, copyFolder(t), bothSaved) })
	t.Run("of a live one that is out of sight", func(t *testing.T) {
		copied, hidden := copyFolder(t), filepath.Join(t.TempDir(), "hidden")
		check(t, os.Rename(config.StateDir, hidden))
		defer func() { check(t, os.Rename(hidden, config.StateDir)) }()
		editAndDelete(t, copied, bothSaved)
	})
	check(t, m.Close())
	t.Run("of one that no process has", func(t *testing.T) { editAndDelete(t, copyFolder(t), bothUnsaved) })

	w = takeWorkspace(t, openManager(t, config), "w")
	wantText(t, "the original's container", w.Info().ContainerID, id)
	wantText(t, "its files", wsh(t, w, readBoth), bothUnsaved)
	wantProcesses(t, w, "running")
}

func TestAMovedFolderStillHasItsContainers(t *testing.T) {
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{Pools: busyboxPool(pool.Config{})})
	moved := config
	moved.StateDir = newStateDir(t)
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	startProcess(t, w, sleeper)
	id := w.Info().ContainerID
	check(t, m.Close())
	execOutside(t, id, "echo unsaved > /workspace/f")
	check(t, errors.Join(os.Remove(moved.StateDir), os.Rename(config.StateDir, moved.StateDir)))

	w = takeWorkspace(t, openManager(t, moved), "w")
	wantText(t, "its container", w.Info().ContainerID, id)
	wantText(t, "its file", wsh(t, w, "cat f"), "unsaved")
	wantProcesses(t, w, "running")
	if old := claimsOf(t, engine, config.StateDir); !old.empty() {
		t.Errorf("a prune of the old path would find %+v", old)
	}
}

func TestManagersShareAFolderButNoWorkspace(t *testing.T) {
	notOnCluster(t, "a long test that no engine can affect")
	t.Parallel()
	config, ctx := managerConfig(t, pool.ManagerConfig{SharedState: true, Pools: busyboxPool(pool.Config{})}), t.Context()
	first, second := openManager(t, config), openManager(t, config)
	a, b := takeWorkspace(t, first, "a"), takeWorkspace(t, second, "b")
	wsh(t, a, "echo a > f")
	wsh(t, b, "echo b > f")
	workspaceWith(t, first, "temporary", pool.WorkspaceOptions{Temporary: true})
	wantText(t, "the second's list", workspaceNames(second), "a b temporary")

	_, err := second.Workspace(ctx, "a", pool.WorkspaceOptions{})
	wantError(t, "the other's workspace", err, pool.ErrInUse)
	wantError(t, "deleting it", lookupWorkspace(t, second, "a").Delete(ctx), pool.ErrInUse)
	alone := config
	alone.SharedState = false
	_, err = pool.NewManager(ctx, alone)
	wantError(t, "a manager that does not share", err, pool.ErrInUse)

	id := a.Info().ContainerID
	check(t, first.Close())
	if exists(t, id) {
		t.Error("a container outlasts the manager that shared its folder")
	}
	wantText(t, "the list after a Close", workspaceNames(second), "a b")
	wantText(t, "the workspace that it let go", wsh(t, takeWorkspace(t, second, "a"), "cat f"), "a")
	wantText(t, "the second's own", wsh(t, b, "cat f"), "b")
}

package integration

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/workspace/store"
	"github.com/warmpool/warmpool/pool"
)

// No engine can affect the outcome of this file's tests, so hack/other-engines skips them.

const sameOnEveryEngine = "it is the same on every engine"

func TestCreatingAWorkspaceAgainMergesItsOptions(t *testing.T) {
	notOnCluster(t, sameOnEveryEngine)
	t.Parallel()
	config, ctx := managerConfig(t, pool.ManagerConfig{Pools: busyboxPool(pool.Config{})}), t.Context()
	m := openManager(t, config)
	plain := takeWorkspace(t, m, "plain")
	for _, name := range []string{"one", "two"} {
		wsh(t, plain, "echo "+name+" > f")
		_, err := plain.Snapshot(ctx, name)
		check(t, err)
	}

	w := workspaceWith(t, m, "w", pool.WorkspaceOptions{From: "one", Env: map[string]string{"A": "old", "B": "old"}, MaxLifetime: 5 * time.Hour})
	wsh(t, w, "echo edited >> f")
	workspaceWith(t, m, "w", pool.WorkspaceOptions{From: "one", Env: map[string]string{"B": "new", "C": "new"}, IdleTimeout: time.Hour})
	workspaceWith(t, m, "w", pool.WorkspaceOptions{})
	for _, name := range []string{"w", "plain"} {
		_, err := m.Workspace(ctx, name, pool.WorkspaceOptions{From: "two", Env: map[string]string{"A": "refused"}, IdleTimeout: time.Minute})
		wantError(t, "another snapshot for "+name, err, pool.ErrExists)
	}

	wantMerged := func(w *pool.Workspace) {
		t.Helper()
		wantText(t, "its file and variables", wsh(t, w, "cat f; echo $A $B $C"), "one\nedited\nold new new")
		if info := w.Info(); info.IdleTimeout != time.Hour || info.MaxLifetime != 5*time.Hour {
			t.Errorf("got %+v, want the new idle timeout and the old lifetime", info)
		}
	}
	wantMerged(w)
	check(t, m.Close())
	m = openManager(t, config)
	wantMerged(workspaceWith(t, m, "w", pool.WorkspaceOptions{From: "one"}))

	check(t, m.DeleteSnapshot("one"))
	_, err := lookupWorkspace(t, m, "plain").Snapshot(ctx, "one")
	check(t, err)
	_, err = m.Workspace(ctx, "w", pool.WorkspaceOptions{From: "one"})
	wantError(t, "another snapshot of the same name", err, pool.ErrExists)
}

// ageWorkspaces moves the last use of each one back, in a folder that is not open.
func ageWorkspaces(t *testing.T, stateDir string, by time.Duration) {
	t.Helper()
	s, err := store.Open(stateDir)
	check(t, err)
	defer s.Close()
	records, err := s.List(store.Workspaces)
	check(t, err)
	for entry, record := range records {
		record.UsedAt = record.UsedAt.Add(-by)
		check(t, entry.Write(record))
	}
}

func TestAForkOrASnapshotIsAUse(t *testing.T) {
	notOnCluster(t, sameOnEveryEngine)
	t.Parallel()
	config, ctx := managerConfig(t, pool.ManagerConfig{Retention: 36 * time.Hour, Pools: busyboxPool(pool.Config{})}), t.Context()
	m := openManager(t, config)
	for _, name := range []string{"forked", "snapshotted", "unused"} {
		check(t, takeWorkspace(t, m, name).Stop(ctx))
	}
	nextDay := func() {
		check(t, m.Close())
		ageWorkspaces(t, config.StateDir, 24*time.Hour)
		m = openManager(t, config)
	}

	nextDay()
	fork, err := lookupWorkspace(t, m, "forked").Fork(ctx, "fork")
	check(t, err)
	_, err = lookupWorkspace(t, m, "snapshotted").Snapshot(ctx, "snapshot")
	check(t, errors.Join(err, fork.Delete(ctx)))

	nextDay()
	eventually(t, "the unused one is removed", func() bool { _, err := m.Lookup("unused"); return errors.Is(err, pool.ErrNotFound) })
	check(t, m.Close())
	wantText(t, "what is left", workspaceNames(m), "forked snapshotted")
}

func TestRetentionRemovesOnlyStoppedWorkspaces(t *testing.T) {
	notOnCluster(t, sameOnEveryEngine)
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{Retention: time.Second})
	running, stopped := takeWorkspace(t, m, "running"), takeWorkspace(t, m, "stopped")
	check(t, stopped.Stop(t.Context()))
	eventually(t, "the stopped one is removed", func() bool { return len(m.Workspaces()) == 1 })
	check(t, running.KeepAlive(t.Context()))
}

func TestTheAutosaveStillComesAfterACancelledCheckpoint(t *testing.T) {
	notOnCluster(t, sameOnEveryEngine)
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{QuietTime: 3 * time.Second, CheckpointInterval: noAutosave, Pools: busyboxPool(pool.Config{})})
	w := takeWorkspace(t, openManager(t, config), "w")
	const size = 64 << 20
	_, err := w.Exec(t.Context(), container.Command("dd", "if=/dev/urandom", "of=big", "bs=1M", "count=64"))
	check(t, err)
	throttle(t, w.Info().ContainerID, 1)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	saved := make(chan error, 1)
	go func() { saved <- w.Checkpoint(ctx) }()
	eventually(t, "the save has begun", func() bool { return folderSize(config.StateDir) > size/1024 })
	cancel()
	throttle(t, w.Info().ContainerID, 100)
	wantError(t, "the checkpoint", <-saved, context.Canceled)

	eventually(t, "the autosave has come", func() bool { return w.Info().SavedBytes >= size })
	check(t, w.Info().SaveErr)
}

package integration

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

func TestFailedSaveKeepsTheOnlyCopy(t *testing.T) {
	t.Parallel()
	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{MaxSavedBytes: 1 << 20}), "w")
	wsh(t, w, "echo precious > f; head -c 2000000 /dev/urandom > big")
	_, err := w.Start(t.Context(), container.Command("sleep", "300"))
	check(t, err)

	wantError(t, "Stop", w.Stop(t.Context()), pool.ErrLimit)
	if info := w.Info(); info.State != pool.StateRunning || info.SaveErr == nil || !strings.Contains(w.Notice(), "only copy") {
		t.Errorf("the failure is not reported: %+v", info)
	}
	processes, err := w.Processes(t.Context())
	check(t, err)
	wantText(t, "its process", string(processes[0].Status), "running")

	wsh(t, w, "rm big")
	check(t, w.Stop(t.Context()))
	wantText(t, "the file", wsh(t, w, "cat f"), "precious")
}

func TestDamagedSaveIsAnErrorNotAnEmptyWorkspace(t *testing.T) {
	notOnCluster(t, "a long test that no engine can affect")
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{})
	w := takeWorkspace(t, openManager(t, config), "w")
	wsh(t, w, "head -c 100000 /dev/urandom > f")
	check(t, w.Stop(t.Context()))
	saves, err := filepath.Glob(filepath.Join(config.StateDir, "workspaces", "*", "*.zst"))
	check(t, err)
	whole, err := os.ReadFile(saves[0])
	check(t, err)

	flipped := append([]byte(nil), whole...)
	flipped[len(flipped)/2]++
	for name, damage := range map[string]func() error{
		"a flipped bit": func() error { return os.WriteFile(saves[0], flipped, 0o600) },
		"a cut":         func() error { return os.WriteFile(saves[0], whole[:len(whole)/2], 0o600) },
		"an empty file": func() error { return os.WriteFile(saves[0], nil, 0o600) },
		"no file":       func() error { return os.Remove(saves[0]) },
	} {
		check(t, errors.Join(os.WriteFile(saves[0], whole, 0o600), damage()))
		want := pool.ErrSaveDamaged
		if name == "no file" {
			want = pool.ErrSaveMissing
		}
		if err := w.KeepAlive(t.Context()); !errors.Is(err, want) || errors.Is(err, os.ErrNotExist) || strings.Contains(err.Error(), config.StateDir) {
			t.Fatalf("%s: got %v, want %v", name, err, want)
		}
		_, err := w.Snapshot(t.Context(), "copy")
		wantError(t, "a snapshot with "+name, err, want)
		_, err = w.Fork(t.Context(), "copy")
		wantError(t, "a fork with "+name, err, want)
	}
	check(t, os.WriteFile(saves[0], whole, 0o600))
	wantText(t, "the mended save", wsh(t, w, "wc -c < f"), "100000")
}

// A container whose files are in memory is their only copy, so it alone keeps its slot.
func TestLifetimeEndsAWorkspaceThatCannotBeSaved(t *testing.T) {
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{MaxSize: 2, MaxSavedBytes: 1 << 20, Pools: busyboxPools(nil)})
	onEachStorage(t, func(t *testing.T, name string) {
		w := workspaceWith(t, m, name, pool.WorkspaceOptions{Pool: name})
		wsh(t, w, "echo precious > f; head -c 2000000 /dev/urandom > big")
		id, first := startProcess(t, w, sleeper), w.Info().ContainerID
		workspaceWith(t, m, name, pool.WorkspaceOptions{MaxLifetime: 4 * time.Second})
		eventually(t, "its process has ended", func() bool {
			list, err := w.Processes(t.Context())
			return err == nil && list[0].ID == id && list[0].Status != container.StatusRunning
		})
		if name == pool.DefaultPool && !onCluster {
			awaitState(t, w, pool.StateStopped)
			if exists(t, first) {
				t.Error("its container is still there")
			}
			runJob(t, defaultPool(t, m)) // the other workspace cannot be evicted
		}
		workspaceWith(t, m, name, pool.WorkspaceOptions{MaxLifetime: time.Hour})
		wantProcesses(t, w, "failed by lifetime")
		wantError(t, "SaveErr", w.Info().SaveErr, pool.ErrLimit)
		wantText(t, "its files", wsh(t, w, "cat f; wc -c < big"), "precious\n2000000")
	})
	for _, w := range m.Workspaces() {
		wsh(t, w, "rm big")
		check(t, w.Stop(t.Context()))
		wantText(t, "the saved file", wsh(t, w, "cat f"), "precious")
	}
}

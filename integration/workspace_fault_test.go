package integration

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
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

func TestWorkspaceResumesFromItsCheckpointAfterAnEngineRestart(t *testing.T) {
	t.Parallel()
	private := newPrivateEngine(t, "busybox")
	m := newManager(t, pool.ManagerConfig{QuietTime: time.Second, Pools: map[string]pool.Config{
		pool.DefaultPool: {Engine: docker.Engine{Host: private.host}, Spec: container.Spec{Image: busybox}},
	}})
	w := takeWorkspace(t, m, "w")
	wsh(t, w, "echo checkpointed > f")
	eventually(t, "the quiet workspace is saved", func() bool { return !w.Info().SavedAt.IsZero() })

	// A call in progress holds off the next checkpoint.
	ended := make(chan error, 1)
	go func() {
		_, err := w.Exec(t.Context(), container.Shell("echo later > f; touch g; sleep 300"))
		ended <- err
	}()
	eventually(t, "the command has started", func() bool { _, err := w.Stat(t.Context(), "g"); return err == nil })
	private.control(t, "restart")
	if err := <-ended; err != nil { // or else the engine's shutdown killed it first
		wantError(t, "the command", err, container.ErrUnknownOutcome)
	}

	if private.kind == "podman" { // its containers outlast its service, so nothing is lost
		wantText(t, "the file", wsh(t, w, "cat f"), "later")
		return
	}
	awaitState(t, w, pool.StateLost)
	_, err := w.ReadFile(t.Context(), "f")
	if lost, ok := errors.AsType[*pool.LostError](err); !ok || lost.SavedAt.IsZero() || !strings.Contains(err.Error(), "warmpool resume w") {
		t.Fatalf("the loss is not reported: %v", err)
	}
	check(t, w.Resume(t.Context()))
	wantText(t, "the file", wsh(t, w, "cat f"), "checkpointed")
}

func TestLossIsRememberedByTheNextManager(t *testing.T) {
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{Pools: map[string]pool.Config{pool.DefaultPool: {Spec: container.Spec{Storage: container.StorageMemory}}}})
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	wsh(t, w, "echo saved > f")
	check(t, m.Close())
	check(t, removeOutside(t.Context(), w.Info().ContainerID))

	m = openManager(t, config)
	_, err := m.Workspace(t.Context(), "w", pool.WorkspaceOptions{})
	wantError(t, "asking for it", err, container.ErrLost)
	w, err = m.Lookup("w")
	check(t, errors.Join(err, w.Resume(t.Context())))
	wantText(t, "the file", wsh(t, w, "cat f"), "saved")
}

func TestWithNoHostTheGuestEndsProcessesAndKeepsFiles(t *testing.T) {
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{IdleTimeout: 3 * time.Second})
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	_, err := w.Start(t.Context(), container.Shell(`trap 'echo last words > f; exit' TERM; sleep 300 & wait`))
	check(t, errors.Join(err, m.Close()))

	eventually(t, "the processes have ended", func() bool {
		return execOutside(t, w.Info().ContainerID, "test -s /workspace/f && ! pgrep sleep && printf none") == "none"
	})
	wantText(t, "what was written after the last save", wsh(t, takeWorkspace(t, openManager(t, config), "w"), "cat f"), "last words")
}

func TestDamagedSaveIsAnErrorNotAnEmptyWorkspace(t *testing.T) {
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{})
	w := takeWorkspace(t, openManager(t, config), "w")
	wsh(t, w, "head -c 100000 /dev/urandom > f")
	check(t, w.Stop(t.Context()))
	saves, err := filepath.Glob(filepath.Join(config.StateDir, "workspaces", "*", "files.tar.zst"))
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
	}
	check(t, os.WriteFile(saves[0], whole, 0o600))
	wantText(t, "the mended save", wsh(t, w, "wc -c < f"), "100000")
}

func TestRetentionRemovesOnlyStoppedWorkspaces(t *testing.T) {
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{Retention: time.Second})
	running, stopped := takeWorkspace(t, m, "running"), takeWorkspace(t, m, "stopped")
	check(t, stopped.Stop(t.Context()))
	eventually(t, "the stopped one is removed", func() bool { return len(m.Workspaces()) == 1 })
	check(t, running.KeepAlive(t.Context()))
}

package integration

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// managerConfig gives config a state folder, and a default pool as testConfig makes it.
func managerConfig(t testing.TB, config pool.ManagerConfig) pool.ManagerConfig {
	config.StateDir = t.TempDir()
	if config.Pools == nil {
		config.Pools = map[string]pool.Config{pool.DefaultPool: {}}
	}
	for name, p := range config.Pools {
		config.Pools[name] = testConfig(t, p)
	}
	return config
}

// openManager returns a manager that ends with the test. If it is still open by
// then, its workspaces are deleted.
func openManager(t testing.TB, config pool.ManagerConfig) *pool.Manager {
	t.Helper()
	m, err := pool.NewManager(t.Context(), config)
	check(t, err)
	t.Cleanup(func() {
		for _, w := range m.Workspaces() {
			if err := w.Delete(context.Background()); err != nil && !errors.Is(err, pool.ErrClosed) {
				t.Errorf("delete %s: %v", w.Name(), err)
			}
		}
		if err := m.Close(); err != nil {
			t.Errorf("close the manager: %v", err)
		}
	})
	return m
}

func newManager(t testing.TB, config pool.ManagerConfig) *pool.Manager {
	t.Helper()
	return openManager(t, managerConfig(t, config))
}

func takeWorkspace(t testing.TB, m *pool.Manager, name string) *pool.Workspace {
	t.Helper()
	w, err := m.Workspace(t.Context(), name, pool.WorkspaceOptions{})
	check(t, err)
	return w
}

// wsh is sh for a workspace.
func wsh(t testing.TB, w *pool.Workspace, script string) string {
	t.Helper()
	res, err := w.Exec(t.Context(), container.Shell(script))
	check(t, err)
	if res.Status != container.StatusOK {
		t.Fatalf("%s\nended %s with code %d: %s%s", script, res.Status, res.ExitCode, res.Stdout, res.Stderr)
	}
	return strings.TrimSpace(string(res.Stdout))
}

func awaitState(t testing.TB, w *pool.Workspace, state pool.State) {
	t.Helper()
	eventually(t, w.Name()+" is "+string(state), func() bool { return w.Info().State == state })
}

func wantText(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func wantError(t testing.TB, what string, err, class error) {
	t.Helper()
	if !errors.Is(err, class) {
		t.Errorf("%s: got the error %v, want one that matches %q", what, err, class)
	}
}

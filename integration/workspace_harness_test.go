package integration

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// inMemory names the second pool of busyboxPools.
const inMemory = "memory"

// noAutosave is a QuietTime and a CheckpointInterval that no test outlasts.
const noAutosave = time.Hour

// busyboxPool is the default pool alone, of the image that starts fastest.
func busyboxPool(config pool.Config) map[string]pool.Config {
	config.Spec.Image = busybox
	return map[string]pool.Config{pool.DefaultPool: config}
}

// busyboxPools adds a pool whose files die with their container. A nil engine is the suite's.
func busyboxPools(on container.Engine) map[string]pool.Config {
	pools := busyboxPool(pool.Config{Engine: on})
	pools[inMemory] = pool.Config{Engine: on, Spec: container.Spec{Image: busybox, Storage: container.StorageMemory}}
	return pools
}

// withDefaultPool returns a config for the next manager of the same folder.
func withDefaultPool(config pool.ManagerConfig, change func(*pool.Config)) pool.ManagerConfig {
	p := config.Pools[pool.DefaultPool]
	change(&p)
	config.Pools = maps.Clone(config.Pools)
	config.Pools[pool.DefaultPool] = p
	return config
}

// managerConfig gives config a state folder, and a default pool as testConfig makes it.
func managerConfig(t testing.TB, config pool.ManagerConfig) pool.ManagerConfig {
	config.StateDir = newStateDir(t)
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
	return workspaceWith(t, m, name, pool.WorkspaceOptions{})
}

func workspaceWith(t testing.TB, m *pool.Manager, name string, options pool.WorkspaceOptions) *pool.Workspace {
	t.Helper()
	w, err := m.Workspace(t.Context(), name, options)
	check(t, err)
	return w
}

// lookupWorkspace does not start it.
func lookupWorkspace(t testing.TB, m *pool.Manager, name string) *pool.Workspace {
	t.Helper()
	w, err := m.Lookup(name)
	check(t, err)
	return w
}

func workspaceNames(m *pool.Manager) string {
	var names []string
	for _, w := range m.Workspaces() {
		names = append(names, w.Name())
	}
	return strings.Join(names, " ")
}

func defaultPool(t testing.TB, m *pool.Manager) *pool.Pool {
	t.Helper()
	p, err := m.Pool(pool.DefaultPool)
	check(t, err)
	return p
}

// runJob runs a command that must succeed.
func runJob(t testing.TB, p *pool.Pool) {
	t.Helper()
	res, err := p.Run(t.Context(), container.Command("true"))
	check(t, err)
	wantText(t, "a job", string(res.Status), string(container.StatusOK))
}

// startProcess returns the id of a background script, once that has printed something.
func startProcess(t testing.TB, w *pool.Workspace, script string) int {
	t.Helper()
	p, err := w.Start(t.Context(), container.Shell(script))
	check(t, err)
	_, err = w.Output(t.Context(), p.ID, 0, true)
	check(t, err)
	return p.ID
}

// sleeper is a script that neither ends nor works.
const sleeper = "echo up; exec sleep 300"

// execSleeper returns once a call runs sleeper. The channel gets that call's error.
func execSleeper(ctx context.Context, t testing.TB, on pool.Sandbox) <-chan error {
	t.Helper()
	started, markStarted := context.WithCancel(t.Context())
	defer markStarted()
	cmd, ended := container.Shell(sleeper), make(chan error, 1)
	cmd.Stdout, cmd.Timeout = cancelOnOutput(markStarted), -1
	go func() {
		_, err := on.Exec(ctx, cmd)
		ended <- err
	}()
	select {
	case <-started.Done():
	case err := <-ended:
		t.Fatalf("the command did not start: %v", err)
	}
	return ended
}

// wantProcesses compares the list, as "STATUS" or "STATUS by ENDEDBY" with commas between.
func wantProcesses(t testing.TB, w *pool.Workspace, want string) {
	t.Helper()
	list, err := w.Processes(t.Context())
	check(t, err)
	var got []string
	for _, p := range list {
		got = append(got, strings.TrimSuffix(string(p.Status)+" by "+p.EndedBy, " by "))
	}
	wantText(t, "the processes of "+w.Name(), strings.Join(got, ", "), want)
}

func wantState(t testing.TB, w *pool.Workspace, state pool.State) {
	t.Helper()
	wantText(t, "the state of "+w.Name(), string(w.Info().State), string(state))
}

// wantNotice checks the news, and that it is told only once.
func wantNotice(t testing.TB, w *pool.Workspace, parts ...string) {
	t.Helper()
	notice := w.Notice()
	for _, part := range parts {
		if !strings.Contains(notice, part) {
			t.Errorf("the notice of %s is %q, want one with %q", w.Name(), notice, part)
		}
	}
	wantText(t, "a second notice", w.Notice(), "")
}

// onEachStorage runs a subtest for each of busyboxPools, at once. Unlike parallel
// subtests, they wait on the engine in one of the suite's turns.
func onEachStorage(t *testing.T, test func(t *testing.T, poolName string)) {
	var subtests sync.WaitGroup
	for _, name := range []string{pool.DefaultPool, inMemory} {
		subtests.Go(func() { t.Run(name, func(t *testing.T) { test(t, name) }) })
	}
	subtests.Wait()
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

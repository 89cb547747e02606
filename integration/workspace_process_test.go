package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// This file is about what becomes of a workspace's processes and commands when it stops.

func TestAWorkspaceIsIdleOnlyIfNoProcessComputesOrPrints(t *testing.T) {
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{MaxSize: 4, IdleTimeout: 3 * time.Second})
	cases := map[string]struct{ script, ended, output string }{
		"computes": {`echo up; exec python3 -c 'import time; end = time.time() + 8
while time.time() < end: pass
print("built")'`, "ok", "built"},
		"prints": {`for i in $(seq 16); do echo step $i; sleep 0.5; done`, "ok", "step 16"},
		"python": {`exec python3 -u -m http.server --bind 127.0.0.1`, "failed by idle", "Serving HTTP"},
		"node": {
			`exec node -e 'require("http").createServer().listen(8000, "127.0.0.1", () => console.log("listening"))'`,
			"failed by idle", "listening",
		},
	}
	ids := map[string]int{}
	for name, tt := range cases {
		ids[name] = startProcess(t, takeWorkspace(t, m, name), tt.script)
	}
	for name, tt := range cases {
		w := lookupWorkspace(t, m, name)
		awaitState(t, w, pool.StateStopped)
		wantProcesses(t, w, tt.ended)
		if out, err := w.Output(t.Context(), ids[name], 0, false); err != nil || !strings.Contains(string(out.Data), tt.output) {
			t.Errorf("%s printed %q (%v), want %q", name, out.Data, err, tt.output)
		}
	}
}

func TestEndedProcessesAreStillListedWithTheirOutput(t *testing.T) {
	t.Parallel()
	config, ctx := managerConfig(t, pool.ManagerConfig{Pools: busyboxPool(pool.Config{})}), t.Context()
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	_, err := w.Wait(ctx, startProcess(t, w, "echo broken; exit 3"))
	check(t, err)
	startProcess(t, w, "trap 'echo bye; exit 0' TERM; echo up; sleep 300 & wait")
	startProcess(t, w, sleeper)
	check(t, w.Stop(ctx))

	wantRemembered := func(w *pool.Workspace) {
		t.Helper()
		wantProcesses(t, w, "failed, ok by stop, failed by stop")
		for i, want := range []string{`3 "" "broken\n"`, `0 "" "up\nbye\n"`, `143 "SIGTERM" "up\n"`} {
			p, waitErr := w.Wait(ctx, i+1)
			out, err := w.Output(ctx, i+1, 0, true)
			check(t, errors.Join(waitErr, err))
			wantText(t, "its code, signal and output", fmt.Sprintf("%d %q %q", p.ExitCode, p.Signal, out.Data), want)
			if !out.Done {
				t.Errorf("the output of %d is said to go on", p.ID)
			}
		}
	}
	wantRemembered(w)
	wantState(t, w, pool.StateStopped)
	check(t, m.Close())

	w = lookupWorkspace(t, openManager(t, config), "w")
	wantRemembered(w)
	wantState(t, w, pool.StateStopped)
	check(t, w.KeepAlive(ctx))
	wantRemembered(w)
}

func TestAWorkspaceNeverReusesAProcessID(t *testing.T) {
	t.Parallel()
	config, ctx := managerConfig(t, pool.ManagerConfig{Pools: busyboxPool(pool.Config{})}), t.Context()
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	ids := []int{startProcess(t, w, sleeper)}
	startNext := func(after string) {
		t.Helper()
		id := startProcess(t, w, sleeper)
		if slices.Contains(ids, id) {
			t.Fatalf("after %s, the id %d was used again", after, id)
		}
		for _, old := range ids {
			check(t, w.Signal(ctx, old, "KILL"))
		}
		ids = append(ids, id)
	}

	workspaceWith(t, m, "w", pool.WorkspaceOptions{IdleTimeout: 2 * time.Second})
	awaitState(t, w, pool.StateStopped)
	workspaceWith(t, m, "w", pool.WorkspaceOptions{IdleTimeout: time.Hour})
	startNext("an idle stop")
	wantProcesses(t, w, "failed by idle, running")

	check(t, removeOutside(ctx, w.Info().ContainerID))
	eventually(t, "the loss is seen", func() bool { state := w.Info().State; return state == pool.StateStopped || state == pool.StateLost })
	check(t, w.Resume(ctx))
	startNext("the loss of its container")

	check(t, errors.Join(w.Stop(ctx), m.Close()))
	w = takeWorkspace(t, openManager(t, config), "w")
	startNext("a restart")
	wantProcesses(t, w, "failed by idle, unknown by container_lost, failed by stop, running")
}

func TestACommandThatIsCutShortSaysWhetherItMayHaveRun(t *testing.T) {
	t.Parallel()
	config, ctx := managerConfig(t, pool.ManagerConfig{MaxSize: 2, Pools: busyboxPool(pool.Config{})}), t.Context()
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	call := execSleeper(ctx, t, w)
	check(t, w.Stop(ctx))
	wantErrorIs(t, "during Stop", <-call, pool.ErrStopped, container.ErrUnknownOutcome)

	// Short commands meet a stop at every stage, and the file shows which of them ran.
	var succeeded, unknown atomic.Int64
	var callers sync.WaitGroup
	looping, stopLooping := context.WithCancel(ctx)
	defer callers.Wait()
	defer stopLooping()
	for range 4 {
		callers.Go(func() {
			for looping.Err() == nil {
				res, err := w.Exec(ctx, container.Shell("echo >> ran"))
				switch mayHaveRun := errors.Is(err, container.ErrUnknownOutcome); {
				case err == nil && res.Status == container.StatusOK:
					succeeded.Add(1)
				case !errors.Is(err, pool.ErrStopped) || mayHaveRun == errors.Is(err, container.ErrNotRun):
					t.Errorf("got %q and %v, want ErrStopped with either ErrNotRun or ErrUnknownOutcome", res.Status, err)
					return
				case mayHaveRun:
					unknown.Add(1)
				}
			}
		})
	}
	for range 2 {
		before := succeeded.Load()
		eventually(t, "commands run", func() bool { return succeeded.Load() > before+4 })
		check(t, w.Stop(ctx))
	}
	stopLooping()
	callers.Wait()
	if ran, _ := strconv.ParseInt(wsh(t, w, "wc -l < ran"), 10, 64); ran < succeeded.Load() || ran > succeeded.Load()+unknown.Load() {
		t.Errorf("%d commands ran, though %d succeeded and %d more may have run", ran, succeeded.Load(), unknown.Load())
	}

	lease := acquire(t, defaultPool(t, m))
	call, leased := execSleeper(ctx, t, w), execSleeper(ctx, t, lease)
	check(t, m.Close())
	wantErrorIs(t, "during Close", <-call, pool.ErrStopped, container.ErrUnknownOutcome)
	wantErrorIs(t, "a lease's, during Close", <-leased, pool.ErrClosed, container.ErrUnknownOutcome)
	for _, on := range []pool.Sandbox{w, lease} {
		_, err := on.Exec(ctx, container.Command("true"))
		wantErrorIs(t, "after Close", err, pool.ErrClosed, container.ErrNotRun)
	}

	w = takeWorkspace(t, openManager(t, config), "w")
	call = execSleeper(ctx, t, w)
	check(t, w.Delete(ctx))
	wantErrorIs(t, "during Delete", <-call, pool.ErrStopped, container.ErrUnknownOutcome)
}

func TestWithNoHostTheGuestEndsProcessesAndKeepsFiles(t *testing.T) {
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{IdleTimeout: 3 * time.Second})
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	_, err := w.Start(t.Context(), container.Shell(`trap 'echo last words > f; exit 3' TERM; sleep 300 & wait`))
	check(t, errors.Join(err, m.Close()))

	eventually(t, "the processes have ended", func() bool {
		return execOutside(t, w.Info().ContainerID, "test -s /workspace/f && ! pgrep sleep && printf none") == "none"
	})
	w = takeWorkspace(t, openManager(t, config), "w")
	wantProcesses(t, w, "failed by idle")
	wantText(t, "what was written after the last save", wsh(t, w, "cat f"), "last words")
}

package integration

import (
	"context"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// This file is about a container that is paused, silent or behind an outage, and so is not dead.

func wantSize(t *testing.T, m *pool.Manager, want int) {
	t.Helper()
	if got, _ := m.Size(); got != want {
		t.Errorf("the manager counts %d containers, want %d", got, want)
	}
}

func TestResumeRecoversAPausedContainer(t *testing.T) {
	notOnCluster(t, "a pause")
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{MaxSize: 2, QuietTime: noAutosave, Pools: busyboxPools(nil)})
	onEachStorage(t, func(t *testing.T, name string) {
		w := workspaceWith(t, m, name, pool.WorkspaceOptions{Pool: name})
		writeUnsaved(t, w)
		startProcess(t, w, sleeper)
		id := w.Info().ContainerID
		check(t, engine.ContainerPause(t.Context(), id))

		_, err := w.ReadFile(t.Context(), "f")
		wantError(t, "a call", err, pool.ErrUnreachable)
		wantErrorNaming(t, err, "`warmpool resume "+name+"`")
		wantError(t, "Stop", w.Stop(t.Context()), pool.ErrUnreachable)
		wantState(t, w, pool.StateUnreachable)

		check(t, w.Resume(t.Context()))
		wantText(t, "the files", wsh(t, w, readBoth), bothUnsaved)
		wantText(t, "its container", w.Info().ContainerID, id)
		wantProcesses(t, w, "running")
	})
}

func TestOnlyForceResumeGivesUpASilentContainer(t *testing.T) {
	notOnCluster(t, "a signal to PID 1")
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{MaxSize: 4, Pools: busyboxPools(nil)})
	m := openManager(t, config)
	for name := range config.Pools {
		wsh(t, workspaceWith(t, m, name, pool.WorkspaceOptions{Pool: name}), "echo saved > f")
	}
	check(t, m.Close())
	for _, w := range m.Workspaces() {
		execOutside(t, w.Info().ContainerID, "echo unsaved > /workspace/f")
		check(t, engine.ContainerKill(t.Context(), w.Info().ContainerID, "STOP"))
	}

	config.SharedState = true // so that it does not wait for them as it opens
	m = openManager(t, config)
	onEachStorage(t, func(t *testing.T, name string) {
		w := lookupWorkspace(t, m, name)
		id := w.Info().ContainerID
		err := w.Resume(t.Context())
		wantError(t, "Resume", err, pool.ErrUnreachable)
		wantErrorNaming(t, err, "warmpool resume --force "+name)
		wantState(t, w, pool.StateUnreachable)
		if !exists(t, id) {
			t.Fatal("Resume removed the container")
		}

		check(t, w.ForceResume(t.Context()))
		wantText(t, "the file", wsh(t, w, "cat f"), map[string]string{pool.DefaultPool: "unsaved", inMemory: "saved"}[name])
		if exists(t, id) {
			t.Error("the container that was given up is still there")
		}
	})
}

func TestACallThatFailedInAnOutageHasNoLaterEffect(t *testing.T) {
	t.Parallel()
	proxy, ctx := newFaultProxy(t), t.Context()
	config := managerConfig(t, pool.ManagerConfig{MaxSize: 4, QuietTime: noAutosave, Pools: busyboxPools(proxy.engine)})
	m, ids := openManager(t, config), map[string]string{}
	for name := range config.Pools {
		w := workspaceWith(t, m, name, pool.WorkspaceOptions{Pool: name})
		writeUnsaved(t, w)
		startProcess(t, w, sleeper)
		ids[name] = w.Info().ContainerID
	}

	proxy.cut(true)
	for _, w := range m.Workspaces() {
		for name, call := range map[string]func(context.Context) error{"Delete": w.Delete, "ForceResume": w.ForceResume, "Resume": w.Resume, "Stop": w.Stop} {
			wantError(t, name, call(ctx), container.ErrUnavailable)
		}
	}
	proxy.cut(false)

	for name := range ids {
		w := takeWorkspace(t, m, name)
		wantText(t, "the files", wsh(t, w, readBoth+"; echo later > g"), bothUnsaved)
		check(t, workspaceWith(t, m, "other", pool.WorkspaceOptions{Pool: name}).Delete(ctx))
	}
	runJob(t, defaultPool(t, m))
	check(t, m.Close()) // the last chance of any removal that is queued

	m = openManager(t, config)
	for name, id := range ids {
		w := takeWorkspace(t, m, name)
		wantText(t, "its container", w.Info().ContainerID, id)
		wantText(t, "the later file", wsh(t, w, "cat g"), "later")
		wantProcesses(t, w, "running")
	}
}

func TestWorkspacesReconnectByThemselvesAndCountMeanwhile(t *testing.T) {
	t.Parallel()
	proxy := newFaultProxy(t)
	m := newManager(t, pool.ManagerConfig{
		MaxSize: 2, QuietTime: 200 * time.Millisecond, Pools: busyboxPool(pool.Config{Engine: proxy.engine, AcquireTimeout: waitTimeout}),
	})
	p, changed, idle := defaultPool(t, m), takeWorkspace(t, m, "changed"), takeWorkspace(t, m, "idle")
	for _, w := range m.Workspaces() {
		startProcess(t, w, sleeper) // so that only a timer frees a slot
	}
	call := execSleeper(t.Context(), t, idle)
	workspaceWith(t, m, "idle", pool.WorkspaceOptions{IdleTimeout: 2 * time.Second})

	proxy.cut(true)
	wantErrorIs(t, "the command", <-call, pool.ErrUnreachable, container.ErrUnknownOutcome)
	awaitState(t, changed, pool.StateUnreachable)
	wantSize(t, m, 2)
	before := changed.Info()
	execOutside(t, before.ContainerID, "head -c 100000 /dev/urandom > /workspace/f")
	job := make(chan error, 1)
	go func() {
		_, err := p.Run(t.Context(), container.Command("true"))
		job <- err
	}()
	eventually(t, "the job waits", func() bool { return p.Stats().Waiting == 1 })
	proxy.cut(false)

	most := 0
	eventually(t, "the job has run", func() bool {
		most = max(most, len(marked(t, markOf(p))))
		return len(job) > 0
	})
	check(t, <-job)
	if most > 2 {
		t.Errorf("the engine had %d containers at once, want at most 2", most)
	}
	wantState(t, idle, pool.StateStopped)
	wantProcesses(t, idle, "failed by idle")
	eventually(t, "the change is saved", func() bool { return changed.Info().SavedBytes >= 100000 })
	wantState(t, changed, pool.StateRunning)
	wantText(t, "its container", changed.Info().ContainerID, before.ContainerID)
}

func TestARemovalGoesOnWithoutItsCaller(t *testing.T) {
	t.Parallel()
	proxy := newFaultProxy(t)
	config := managerConfig(t, pool.ManagerConfig{MaxSize: 1, Pools: busyboxPool(pool.Config{Engine: proxy.engine})})
	m := openManager(t, config)
	for name, outage := range map[string]bool{"a slow engine": false, "an outage that begins midway": true} {
		w := takeWorkspace(t, m, "w")
		wantText(t, "a new workspace's files", wsh(t, w, "ls; touch f"), "")
		id := w.Info().ContainerID
		caller, leave := context.WithCancel(t.Context())
		held, letGo := context.WithCancel(t.Context())
		proxy.before(id+"?force", func() {
			if outage {
				proxy.cut(true)
			}
			leave()
			<-held.Done()
		})

		err := w.Delete(caller)
		if err != nil || !exists(t, id) {
			t.Errorf("%s: Delete gave %v, want it to succeed while the engine has yet to act", name, err)
		}
		wantText(t, "the list", workspaceNames(m), "")
		wantSize(t, m, 1)
		if letGo(); outage {
			proxy.cut(false)
		}
		eventually(t, "all of it is removed", func() bool { return !exists(t, id) && claimsOf(t, engine, config.StateDir).empty() })
		wantSize(t, m, 0)
	}
}

package integration

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// This file is about the limit that a Manager's pools and workspaces share. No
// engine can affect the outcome of its tests, so hack/other-engines skips them.

func TestABusyPoolStarvesNoOther(t *testing.T) {
	notOnCluster(t, sameOnEveryEngine)
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{MaxSize: 2, Pools: busyboxPools(nil)})
	busy, other := defaultPool(t, m), m.Pools()[inMemory]
	var callers sync.WaitGroup
	looping, stopLooping := context.WithCancel(t.Context())
	defer callers.Wait()
	defer stopLooping()
	for range 6 {
		callers.Go(func() {
			for looping.Err() == nil {
				if _, err := busy.Run(t.Context(), container.Command("sleep", "0.01")); err != nil {
					t.Errorf("a job of the busy pool: %v", err)
					return
				}
			}
		})
	}
	for range 2 {
		eventually(t, "the busy pool has both slots", func() bool { return busy.Stats().Leased == 2 })
		runJob(t, other)
	}
}

func TestOnlyAWaiterWhoStaysEvictsAWorkspace(t *testing.T) {
	notOnCluster(t, sameOnEveryEngine)
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{MaxSize: 1, QuietTime: 2 * time.Second, AllowImages: []string{debian}, Pools: busyboxPool(pool.Config{})})
	p, w := defaultPool(t, m), takeWorkspace(t, m, "w")
	id := w.Info().ContainerID
	for range 3 {
		check(t, p.Ping(t.Context()))
	}

	// These leave while a call holds the workspace.
	calling, endCall := context.WithCancel(t.Context())
	defer endCall()
	call := execSleeper(calling, t, w)
	for name, wait := range map[string]func(context.Context) error{
		"a job":         func(ctx context.Context) error { _, err := p.Run(ctx, container.Command("true")); return err },
		"another image": func(ctx context.Context) error { _, err := m.PoolFor(ctx, debian); return err },
		"a workspace": func(ctx context.Context) error {
			_, err := m.Workspace(ctx, "new", pool.WorkspaceOptions{})
			return err
		},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		wantError(t, name, wait(ctx), context.DeadlineExceeded)
		cancel()
	}
	check(t, w.WriteFile(t.Context(), "f", noiseBytes(100000), 0o644))
	endCall()
	wantError(t, "the call", <-call, context.Canceled)
	_, err := p.Acquire(calling)
	wantError(t, "a caller who has left already", err, context.Canceled)

	eventually(t, "it has been quiet for long enough to be saved", func() bool { return w.Info().SavedBytes >= 100000 })
	check(t, w.KeepAlive(t.Context()))
	wantText(t, "its container", w.Info().ContainerID, id)

	runJob(t, p)
	wantState(t, w, pool.StateStopped)
}

func TestCreateAndForkOnAFullPoolLeaveNothing(t *testing.T) {
	notOnCluster(t, sameOnEveryEngine)
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{MaxSize: 1, Pools: busyboxPool(pool.Config{AcquireTimeout: 200 * time.Millisecond})})
	m, ctx := openManager(t, config), t.Context()
	w := takeWorkspace(t, m, "origin")
	startProcess(t, w, sleeper)
	_, err := w.Snapshot(ctx, "snapshot")
	check(t, err)

	_, err = m.Workspace(ctx, "new", pool.WorkspaceOptions{})
	wantError(t, "a new one", err, pool.ErrExhausted)
	_, err = m.Workspace(ctx, "restored", pool.WorkspaceOptions{From: "snapshot"})
	wantError(t, "one from a snapshot", err, pool.ErrExhausted)
	_, err = w.Fork(ctx, "fork")
	wantError(t, "a fork", err, pool.ErrExhausted)
	wantText(t, "the list", workspaceNames(m), "origin")
	wantProcesses(t, w, "running")

	check(t, errors.Join(w.Delete(ctx), m.Close()))
	wantText(t, "the next manager's list", workspaceNames(openManager(t, config)), "")
}

func TestPoolsOfUnusedImagesAreForgotten(t *testing.T) {
	notOnCluster(t, sameOnEveryEngine)
	t.Parallel()
	images := make([]string, 65)
	for i := range images {
		images[i], _ = tagBusybox(t)
	}
	m := newManager(t, pool.ManagerConfig{
		MaxSize: 4, AllowImages: images, Pools: busyboxPool(pool.Config{Spec: container.Spec{Storage: container.StorageMemory}}),
	})
	first, err := m.PoolFor(t.Context(), images[0])
	check(t, err)
	var jobs errgroup.Group
	jobs.SetLimit(2)
	for _, image := range images[1:] {
		jobs.Go(func() error {
			p, err := m.PoolFor(t.Context(), image)
			if err == nil {
				_, err = p.Run(t.Context(), container.Command("true"))
			}
			return err
		})
	}
	check(t, jobs.Wait())
	if m.Pools()[images[0]] != nil {
		t.Error("the pool that has been unused longest is still there")
	}
	runJob(t, first)
}

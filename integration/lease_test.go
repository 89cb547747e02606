package integration

import (
	"io"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// wantLeaseEnded checks that every kind of call fails with why.
func wantLeaseEnded(t *testing.T, lease *pool.Lease, why error) {
	t.Helper()
	if lease.Alive() {
		t.Error("the lease says that it is alive")
	}
	ctx := t.Context()
	_, err := lease.Exec(ctx, container.Command("touch", "stale"))
	wantErrorIs(t, "Exec", err, why, container.ErrNotRun)
	_, readErr := lease.ReadFile(ctx, "mine")
	_, statErr := lease.Stat(ctx, "mine")
	_, listErr := lease.ReadDir(ctx, ".")
	for call, err := range map[string]error{
		"ReadFile": readErr, "Stat": statErr, "ReadDir": listErr,
		"ReadTo":    lease.ReadTo(ctx, "mine", io.Discard),
		"WriteFile": lease.WriteFile(ctx, "stale", nil, 0),
		"MkdirAll":  lease.MkdirAll(ctx, "stale", 0o755),
		"Remove":    lease.Remove(ctx, "mine"),
		"RemoveAll": lease.RemoveAll(ctx, "mine"),
		"CopyIn":    lease.CopyIn(ctx, "stale", t.TempDir()),
		"CopyOut":   lease.CopyOut(ctx, ".", t.TempDir()),
	} {
		wantErrorIs(t, call, err, why)
	}
}

func TestReleasedLeaseCannotReachItsContainer(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 1})
	old := acquire(t, p)
	old.Release()
	next := acquire(t, p)
	if next.ID() != old.ID() {
		t.Fatal("the container was not reused")
	}
	sh(t, next, "touch mine")

	wantLeaseEnded(t, old, pool.ErrReleased)
	old.Release()
	old.Discard()
	if got := sh(t, next, "ls"); got != "mine" || !next.Alive() || p.Stats().Leased != 1 {
		t.Errorf("the next lease has files %q, alive %v, in a pool with %+v", got, next.Alive(), p.Stats())
	}
}

func TestReleaseDuringACallCostsTheContainer(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{})
	lease := acquire(t, p)
	running := execSleeper(t.Context(), t, lease)
	lease.Release()
	wantErrorIs(t, "the running command", <-running, pool.ErrReleased, container.ErrUnknownOutcome)
	awaitDestroyed(t, p, lease.ID(), pool.CauseDirty, 1)
}

func TestLeaseIdleTimeoutCountsOnlyTimeBetweenCalls(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{LeaseIdleTimeout: time.Second})
	lease := acquire(t, p)
	sh(t, lease, "sleep 1.5")
	sh(t, lease, "sleep 300 &")
	awaitDestroyed(t, p, lease.ID(), pool.CauseLeaseIdle, 1)
	wantLeaseEnded(t, lease, pool.ErrExpired)
}

func TestLeaseLifetimeEndsACallInProgress(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{LeaseLifetime: 2 * time.Second})
	lease := acquire(t, p)
	wantErrorIs(t, "the running command", <-execSleeper(t.Context(), t, lease), pool.ErrExpired, container.ErrUnknownOutcome)
	awaitDestroyed(t, p, lease.ID(), pool.CauseLeaseLifetime, 1)
	wantLeaseEnded(t, lease, pool.ErrExpired)
}

func TestCommandTimeoutIsOnlyADefault(t *testing.T) {
	t.Parallel()
	lease := acquire(t, newPool(t, pool.Config{CommandTimeout: 50 * time.Millisecond}))
	if res := execute(t, lease, container.Command("sleep", "30")); res.Status != container.StatusTimeout {
		t.Errorf("with the pool's timeout: %s", res.Status)
	}
	if res := execute(t, lease, container.Cmd{Args: []string{"sleep", "0.2"}, Timeout: -1}); res.Status != container.StatusOK {
		t.Errorf("with no timeout: %s", res.Status)
	}
}

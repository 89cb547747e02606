package integration

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// awaitDestroyed waits until cause has cost count containers, and checks that
// the engine no longer has the container id.
func awaitDestroyed(t *testing.T, p *pool.Pool, id string, cause pool.Cause, count int64) {
	t.Helper()
	eventually(t, "a container is destroyed as "+string(cause), func() bool { return p.Stats().Destroyed[cause] >= count })
	if exists(t, id) {
		t.Errorf("the engine still has the destroyed container %s", id)
	}
}

func wantErrorIs(t *testing.T, what string, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("%s: got error %v, want %q", what, err, target)
		}
	}
}

// acquireLater calls Acquire in the background, and returns once that waits.
func acquireLater(t *testing.T, p *pool.Pool, then func(*pool.Lease, error)) {
	t.Helper()
	before := p.Stats().Waiting
	caller := make(chan string, 1)
	go func() {
		name, _, _ := strings.Cut(string(debug.Stack()), "[")
		caller <- name
		then(p.Acquire(t.Context()))
	}()
	// Waiting counts a caller just before it joins the queue. Only its goroutine shows that it has.
	queued := <-caller + "[select"
	eventually(t, "the caller waits", func() bool {
		var goroutines strings.Builder
		check(t, pprof.Lookup("goroutine").WriteTo(&goroutines, 2))
		return p.Stats().Waiting > before && strings.Contains(goroutines.String(), queued)
	})
}

func TestPoolRetiresAContainerThatIsBack(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		config pool.Config
		uses   int
		cause  pool.Cause
	}{
		"IdleTimeout": {pool.Config{IdleTimeout: 300 * time.Millisecond}, 1, pool.CauseIdle},
		"MaxLifetime": {pool.Config{MaxLifetime: time.Second, MinIdle: 1}, 1, pool.CauseLifetime},
		"MaxUses":     {pool.Config{MaxUses: 3}, 3, pool.CauseUses},
		"ReuseNever":  {pool.Config{Reuse: pool.ReuseNever}, 1, pool.CauseUses},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tt.config.MaxSize = 1
			p := newPool(t, tt.config)
			var id string
			var before int64
			for use := range tt.uses {
				lease := acquire(t, p)
				if use > 0 && lease.ID() != id {
					t.Fatalf("the container was replaced after %d uses", use)
				}
				id, before = lease.ID(), p.Stats().Destroyed[tt.cause]
				lease.Release()
			}
			awaitDestroyed(t, p, id, tt.cause, before+1)
			sh(t, acquire(t, p), "true")
		})
	}
}

func TestMaxLifetimeSparesALentContainer(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{MaxLifetime: 500 * time.Millisecond, MaxSize: 1})
	lease := acquire(t, p)
	sh(t, lease, "sleep 0.7")
	before := p.Stats().Destroyed[pool.CauseLifetime]
	lease.Release()
	awaitDestroyed(t, p, lease.ID(), pool.CauseLifetime, before+1)
}

func TestMinIdleIsRefilledAndOutlastsIdleTimeout(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{MinIdle: 2, MaxSize: 3, IdleTimeout: 100 * time.Millisecond})
	twoWarm := func() bool { return p.Stats().Idle == 2 }
	eventually(t, "two are warm", twoWarm)
	lease := acquire(t, p)
	eventually(t, "the lent one is replaced", twoWarm)
	lease.Release()
	eventually(t, "the spare one is gone", func() bool { return p.Stats().Size == 2 })
	if s, n := p.Stats(), len(marked(t, markOf(p))); n != 2 || s.Created != 3 || s.Destroyed[pool.CauseIdle] != 1 {
		t.Errorf("%d containers on the engine, %+v; want 2 left of 3", n, s)
	}
}

func TestMaxSizeCountsContainersBeingRemoved(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 2, Reuse: pool.ReuseNever, AcquireTimeout: -1})
	var jobs sync.WaitGroup
	for range 5 {
		jobs.Go(func() {
			if res, err := p.Run(t.Context(), container.Command("true")); err != nil || res.Status != container.StatusOK {
				t.Errorf("a job ended %q, %v", res.Status, err)
			}
		})
	}
	most := 0
	eventually(t, "every job's container is gone", func() bool {
		most = max(most, len(marked(t, markOf(p))))
		return p.Stats().Destroyed[pool.CauseUses] == 5
	})
	jobs.Wait()
	if most > 2 {
		t.Errorf("the engine had %d containers at once, want at most 2", most)
	}
}

func TestWaitersAreServedInArrivalOrder(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 1})
	holder := acquire(t, p)
	served := make(chan int, 4)
	for i := range cap(served) {
		acquireLater(t, p, func(lease *pool.Lease, err error) {
			if err != nil {
				served <- -1
				return
			}
			served <- i
			lease.Release()
		})
	}
	holder.Release()
	for want := range cap(served) {
		if got := <-served; got != want {
			t.Errorf("turn %d went to waiter %d", want, got)
		}
	}
}

func TestFullPoolIsExhaustedYetReady(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 1, AcquireTimeout: 50 * time.Millisecond})
	holder := acquire(t, p)
	_, err := p.Run(t.Context(), container.Command("true"))
	wantErrorIs(t, "Run", err, pool.ErrExhausted, container.ErrNotRun)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = p.Acquire(ended)
	wantErrorIs(t, "Acquire", err, context.Canceled)
	check(t, p.Ping(t.Context()))

	want := pool.Stats{Size: 1, Leased: 1, MaxSize: 1, Acquired: 1, Created: 1, Destroyed: map[pool.Cause]int64{}, Refused: 1}
	got := p.Stats()
	if want.WaitTime = max(got.WaitTime, 50*time.Millisecond); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}

	// A start takes longer than this AcquireTimeout, which does not cover it.
	holder.Discard()
	awaitDestroyed(t, p, holder.ID(), pool.CauseDiscarded, 1)
	eventually(t, "the slot is free", func() bool { return p.Stats().Size == 0 })
	check(t, p.Ping(t.Context()))
	if s := p.Stats(); s.Idle != 1 || s.Created != 2 {
		t.Errorf("after a Ping of an empty pool: %+v, want one new idle container", s)
	}
}

func TestCloseEndsLeasesAndWaiters(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 1})
	lease := acquire(t, p)
	running, waiting := execSleeper(t.Context(), t, lease), make(chan error, 1)
	acquireLater(t, p, func(_ *pool.Lease, err error) { waiting <- err })

	check(t, p.Close())
	awaitDestroyed(t, p, lease.ID(), pool.CauseClosed, 1)
	wantErrorIs(t, "the running command", <-running, pool.ErrClosed, container.ErrUnknownOutcome)
	wantErrorIs(t, "the waiter", <-waiting, pool.ErrClosed)
	wantErrorIs(t, "Ping", p.Ping(t.Context()), pool.ErrClosed)
	wantLeaseEnded(t, lease, pool.ErrClosed)
	check(t, p.Close())
	check(t, p.Shutdown(t.Context()))
}

func TestShutdownWaitsForLeases(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{})
	lease := acquire(t, p)
	done := make(chan error, 1)
	go func() { done <- p.Shutdown(t.Context()) }()
	eventually(t, "the pool stops lending", func() bool { return errors.Is(p.Ping(t.Context()), pool.ErrClosed) })
	sh(t, lease, "true")
	lease.Release()
	check(t, <-done)
	awaitDestroyed(t, p, lease.ID(), pool.CauseClosed, 1)
}

func TestShutdownLetsProcessesActOnTERM(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.Chmod(dir, 0o777))
	p := newPool(t, pool.Config{Spec: container.Spec{Mounts: []container.Mount{{Source: dir, Target: "/out", Writable: true}}}})
	sh(t, acquire(t, p), `mkfifo ready
		(trap 'sleep 0.2; touch /out/saved; exit' TERM; echo > ready; while :; do sleep 1; done) &
		cat ready`)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	wantErrorIs(t, "Shutdown", p.Shutdown(ended), context.Canceled)
	_, err := os.Stat(filepath.Join(dir, "saved"))
	check(t, err)
}

func TestPoolOutlivesTheContextOfNew(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	p, err := pool.New(ctx, testConfig(t, pool.Config{Reuse: pool.ReuseNever}))
	cancel()
	check(t, err)
	t.Cleanup(func() { check(t, p.Close()) })
	sh(t, acquire(t, p), "true")
	if size, cpus := p.Stats().MaxSize, p.Info().CPUs; size < 1 || size > cmp.Or(2*cpus, 8) {
		t.Errorf("the default MaxSize is %d with %d CPUs", size, cpus)
	}
}

func TestNewRefusesBadSettings(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]pool.Config{
		"min idle -1":      {MinIdle: -1},
		"above max size 2": {MinIdle: 3, MaxSize: 2},
		`"sometimes"`:      {Reuse: "sometimes"},
	} {
		if _, err := pool.New(t.Context(), testConfig(t, config)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

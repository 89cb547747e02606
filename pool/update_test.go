package pool

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool/pooltest"
	"github.com/warmpool/warmpool/security"
)

func TestUpdatesUnderLoadFailNoCallerAndStayWithinMaxSize(t *testing.T) {
	t.Parallel()
	e := memoryEngine()
	e.OnStart = func(context.Context, string) error {
		if n := len(e.Containers()); n >= 3 {
			t.Errorf("a container starts beside %d", n)
		}
		time.Sleep(2 * time.Millisecond)
		return nil
	}
	p := open(t, onImage(e, "v0", Config{MaxSize: 3}))
	var version atomic.Int32
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for range 63 {
		callers.Go(func() {
			for ctx.Err() == nil {
				oldest := fmt.Sprint("v", version.Load())
				lease, err := p.Acquire(t.Context())
				if err != nil {
					t.Error(err)
					return
				}
				if res, err := lease.Exec(t.Context(), container.Command("image")); err != nil || string(res.Stdout) < oldest {
					t.Errorf("after %s: ran in %q, %v", oldest, res.Stdout, err)
				}
				lease.Release()
			}
		})
	}
	for v := 1; v <= 5; v++ {
		await(t, p, "more jobs have run", func(s Stats) bool { return s.Acquired > int64(v*100) })
		must(t, p.Update(t.Context(), onImage(e, fmt.Sprint("v", v), Config{MaxSize: 2 + v%2, MinIdle: 1})))
		version.Store(int32(v))
	}
	stop()
	callers.Wait()
	await(t, p, "only one template is open", func(Stats) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return len(p.generations) == 1
	})
}

func TestALeaseFinishesOnItsOldContainerEvenInAFullPool(t *testing.T) {
	t.Parallel()
	e := memoryEngine()
	p := open(t, onImage(e, "old", Config{MaxSize: 1}))
	lease := take(t, p)
	must(t, p.Update(t.Context(), onImage(e, "new", Config{MaxSize: 1})))
	await(t, p, "the trial is gone", func(s Stats) bool { return s.Size == 1 })
	if got := e.Containers(); !slices.Equal(got, []string{lease.ID()}) || lease.Info().Spec.Image != "old" || p.Info().Spec.Image != "new" {
		t.Errorf("got %v, with %s lent and %s to come", got, lease.Info().Spec.Image, p.Info().Spec.Image)
	}
	wantImage(t, lease.Exec, "old")
	lease.Release()
	wantImage(t, p.Run, "new")
	if got := p.Stats().Destroyed[CauseUpdated]; got != 1 {
		t.Errorf("%d were replaced", got)
	}
}

func TestABadUpdateChangesNothing(t *testing.T) {
	t.Parallel()
	e := memoryEngine()
	p := open(t, onImage(e, "old", Config{MaxSize: 2}))
	before := e.Containers()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	wantClass(t, p.Update(t.Context(), onImage(e, "bad", Config{MaxSize: 9})), errBadImage)
	wantClass(t, p.Update(t.Context(), onImage(e, "new", Config{Policy: security.Policy{AllowImages: []string{"other"}}})), security.ErrRefused)
	wantClass(t, p.Update(cancelled, onImage(e, "new", Config{})), context.Canceled)
	if err := p.Update(t.Context(), onImage(e, "new", Config{MinIdle: 3, MaxSize: 2})); err == nil {
		t.Error("a minimum above the maximum was taken")
	}
	wantImage(t, p.Run, "old")
	if s := p.Stats(); s.MaxSize != 2 || s.Size != 1 || s.CreateErr != nil || !slices.Equal(e.Containers(), before) {
		t.Errorf("got %+v with %v", s, e.Containers())
	}
	must(t, p.Close())
	wantClass(t, p.Update(t.Context(), onImage(e, "new", Config{})), ErrClosed)
}

func TestAnUpdateOfTheSizeKeepsTheContainers(t *testing.T) {
	t.Parallel()
	e := memoryEngine()
	p := open(t, onImage(e, "same", Config{MaxSize: 1}))
	first, waited := take(t, p), make(chan *Lease)
	go func() { waited <- take(t, p) }()
	await(t, p, "a caller waits", func(s Stats) bool { return s.Waiting == 1 })
	must(t, p.Update(t.Context(), onImage(e, "same", Config{MaxSize: 2})))
	second := <-waited
	must(t, p.Update(t.Context(), onImage(e, "same", Config{MaxSize: 1})))
	first.Release()
	second.Release()
	await(t, p, "one is gone", func(s Stats) bool { return s.Size == 1 })
	if got := e.Containers(); !slices.Equal(got, []string{second.ID()}) {
		t.Errorf("got %v", got)
	}
}

func TestCloseEndsAnUpdate(t *testing.T) {
	t.Parallel()
	var p *Pool
	e := &pooltest.Engine{OnStart: func(ctx context.Context, image string) error {
		if image == "slow" {
			go p.Close()
			<-ctx.Done()
		}
		return ctx.Err()
	}}
	p = open(t, onImage(e, "old", Config{}))
	wantClass(t, p.Update(t.Context(), onImage(e, "slow", Config{})), ErrClosed)
}

func TestAManagerUpdatesAllItsPoolsOrNone(t *testing.T) {
	t.Parallel()
	e := memoryEngine()
	config := func(allow string, images ...string) ManagerConfig {
		c := ManagerConfig{Pools: map[string]Config{}, AllowImages: []string{allow}, MaxSize: 8}
		for pair := range slices.Chunk(images, 2) {
			c.Pools[pair[0]] = onImage(e, pair[1], Config{})
		}
		return c
	}
	m, err := NewManager(t.Context(), config("asked", DefaultPool, "d1", "gone", "g1"))
	must(t, err)
	closeWithTest(t, m, e)
	pools := m.Pools()
	asked, err := m.PoolFor(t.Context(), "asked")
	must(t, err)
	lease := take(t, pools["gone"])

	wantClass(t, m.Update(t.Context(), config("asked", "added", "a1", DefaultPool, "d2", "last", "bad")), errBadImage)
	wantImage(t, pools[DefaultPool].Run, "d1")
	_, err = m.Pool("added")
	wantClass(t, err, ErrNotFound)
	wantClass(t, m.Update(t.Context(), ManagerConfig{StateDir: "elsewhere"}), ErrInvalid)

	must(t, m.Update(t.Context(), config("asked", "added", "a1", DefaultPool, "d2")))
	wantImage(t, pools[DefaultPool].Run, "d2")
	wantImage(t, m.Pools()["added"].Run, "a1")
	wantImage(t, asked.Run, "asked")
	wantImage(t, lease.Exec, "g1")
	lease.Release()
	_, err = pools["gone"].Acquire(t.Context())
	wantClass(t, err, ErrNotFound)

	must(t, pools[DefaultPool].Update(t.Context(), onImage(e, "d3", Config{})))
	wantImage(t, pools[DefaultPool].Run, "d3")
	wantImage(t, asked.Run, "asked")
	must(t, m.Update(t.Context(), config("other", DefaultPool, "d3")))
	_, err = asked.Acquire(t.Context())
	wantClass(t, err, security.ErrRefused)

	await(t, pools[DefaultPool], "the retired pools are empty", func(Stats) bool { return len(e.Containers()) == 1 })
}

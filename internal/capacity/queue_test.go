package capacity

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	startTime, removalTime = 250 * time.Millisecond, 60 * time.Millisecond
	timeout                = 30 * time.Second
)

var errStart = errors.New("the start failed")

// engine stands for the containers themselves, of which it must never have too many.
type engine struct {
	*Queue
	work sync.WaitGroup

	mu               sync.Mutex
	containers, peak int
	failStarts       bool
	evictable        []*Slot
	lastResorts      int
}

func newEngine(limit int) *engine {
	e := new(engine)
	e.Queue = New(limit, e.evict)
	return e
}

func (e *engine) locked(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f()
}

func (e *engine) count(by int) {
	e.locked(func() {
		e.containers += by
		e.peak = max(e.peak, e.containers)
	})
}

// evict stops an idle workspace, which takes a second and can be called off.
func (e *engine) evict(ctx context.Context) bool {
	var slot *Slot
	e.locked(func() {
		if len(e.evictable) > 0 {
			slot, e.evictable = e.evictable[0], e.evictable[1:]
		}
	})
	if slot == nil {
		return false
	}
	select {
	case <-ctx.Done():
		e.locked(func() { e.evictable = append(e.evictable, slot) })
		return false
	case <-time.After(time.Second):
	}
	e.locked(func() { e.lastResorts++ })
	e.count(-1)
	slot.Release()
	return true
}

func (e *engine) addIdleWorkspace() {
	e.count(1)
	slot := e.Adopt()
	e.locked(func() { e.evictable = append(e.evictable, slot) })
}

type testPool struct {
	*Group
	engine *engine
	jobs   atomic.Int64
}

func (e *engine) newPool(limit int) *testPool {
	p := &testPool{engine: e}
	p.Group = e.NewGroup(limit, Hooks{Start: func() { e.work.Go(p.start) }, Evict: func() { e.work.Go(p.remove) }})
	return p
}

func (p *testPool) start() {
	p.engine.count(1)
	time.Sleep(startTime)
	var err error
	p.engine.locked(func() {
		if p.engine.failStarts {
			err = errStart
			p.engine.containers--
		}
	})
	p.Started(startTime, err)
}

func (p *testPool) remove() {
	time.Sleep(removalTime)
	p.engine.count(-1)
	p.Removed(removalTime)
}

func (p *testPool) take(ctx context.Context) error { return p.Acquire(ctx, time.Now(), timeout) }

// loop has callers run jobs of the given length until ctx ends.
func (p *testPool) loop(ctx context.Context, t *testing.T, callers int, job time.Duration) {
	for range callers {
		p.engine.work.Go(func() {
			for {
				if err := p.take(ctx); err != nil {
					if ctx.Err() == nil {
						t.Errorf("a looping caller: %v", err)
					}
					return
				}
				time.Sleep(job)
				p.jobs.Add(1)
				p.Put()
			}
		})
	}
}

// bubble runs a test on a fake clock. Its context ends before the engine's work is waited for.
func bubble(t *testing.T, limit int, test func(context.Context, *testing.T, *engine)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		e := newEngine(limit)
		ctx, cancel := context.WithCancel(t.Context())
		defer e.Close(context.Canceled)
		defer e.work.Wait()
		defer cancel()
		test(ctx, t, e)
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestABusyPoolDoesNotStarveAnother(t *testing.T) {
	bubble(t, 2, func(ctx context.Context, t *testing.T, e *engine) {
		busy, other := e.newPool(2), e.newPool(2)
		busy.loop(ctx, t, 6, time.Millisecond)
		time.Sleep(time.Second)
		begun := time.Now()
		must(t, other.take(ctx))
		if waited := time.Since(begun); waited > 4*startTime {
			t.Errorf("waited %v, where a start takes %v", waited, startTime)
		}
		if e.peak > 2 {
			t.Errorf("there were %d containers", e.peak)
		}
	})
}

func TestBusyPoolsAtTheLimitKeepHalfTheRateOfOne(t *testing.T) {
	rate := func(limit, pools, callers int, job time.Duration) (total, least int64) {
		bubble(t, limit, func(ctx context.Context, t *testing.T, e *engine) {
			var all []*testPool
			for range pools {
				all = append(all, e.newPool(limit))
				all[len(all)-1].loop(ctx, t, callers, job)
				time.Sleep(time.Second) // so that the first one has every slot
			}
			for _, p := range all {
				p.jobs.Store(0)
			}
			time.Sleep(20 * time.Second)
			least = all[0].jobs.Load()
			for _, p := range all {
				total, least = total+p.jobs.Load(), min(least, p.jobs.Load())
			}
		})
		return total, least
	}
	for _, c := range []struct {
		limit, pools, callers int
		job                   time.Duration
	}{
		{1, 2, 1, 10 * time.Millisecond}, {1, 2, 6, 10 * time.Millisecond}, {2, 2, 6, 10 * time.Millisecond},
		{2, 2, 6, 100 * time.Millisecond}, {2, 2, 6, time.Second}, {2, 3, 6, 10 * time.Millisecond}, {8, 2, 50, 100 * time.Millisecond},
	} {
		alone, _ := rate(c.limit, 1, c.callers, c.job)
		total, least := rate(c.limit, c.pools, c.callers, c.job)
		if total < alone/2 || least < total/int64(3*c.pools) {
			t.Errorf("%+v: %d jobs, of which one pool had %d; alone, %d", c, total, least, alone)
		}
	}
}

func TestAnUnusedContainerIsEvictedBeforeAWorkspace(t *testing.T) {
	bubble(t, 2, func(ctx context.Context, t *testing.T, e *engine) {
		e.addIdleWorkspace()
		spare, other := e.newPool(0), e.newPool(0)
		must(t, spare.take(ctx))
		spare.Put()
		must(t, other.take(ctx))
		if spare.Stats().Size != 0 || e.lastResorts != 0 {
			t.Errorf("the spare's pool has %+v, and %d workspaces were stopped", spare.Stats(), e.lastResorts)
		}
		must(t, other.take(ctx))
		if e.lastResorts != 1 || e.peak > 2 {
			t.Errorf("%d workspaces were stopped, and there were %d containers", e.lastResorts, e.peak)
		}
	})
}

func TestShortJobsTakeTurnsRatherThanStopAWorkspace(t *testing.T) {
	bubble(t, 2, func(ctx context.Context, t *testing.T, e *engine) {
		e.addIdleWorkspace()
		p := e.newPool(0)
		must(t, p.take(ctx))
		p.Put()
		p.loop(ctx, t, 6, time.Millisecond)
		time.Sleep(5 * time.Second)
		if e.Used() != 2 || p.Stats().Size != 1 {
			t.Errorf("%d slots are used, and the pool has %+v", e.Used(), p.Stats())
		}
	})
}

func TestAWaiterWhoLeavesEvictsNothing(t *testing.T) {
	bubble(t, 1, func(ctx context.Context, t *testing.T, e *engine) {
		e.addIdleWorkspace()
		brief, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		p := e.newPool(0)
		if err := p.take(brief); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		time.Sleep(time.Minute)
		if p.Grow() || e.TryReserve() != nil || e.lastResorts != 0 {
			t.Errorf("the workspace lost its slot")
		}
	})
}

func TestTheTimeoutCoversTheWaitButNotTheStart(t *testing.T) {
	bubble(t, 2, func(ctx context.Context, t *testing.T, e *engine) {
		e.addIdleWorkspace()
		p := e.newPool(0)
		for range 2 { // a start, and then an eviction and a start
			must(t, p.Acquire(ctx, time.Now(), 100*time.Millisecond))
		}
		begun := time.Now()
		err := p.Acquire(ctx, begun.Add(-20*time.Second), timeout) // as after a container that turned out dead
		if !errors.Is(err, ErrTimeout) || time.Since(begun) != 10*time.Second {
			t.Errorf("got %v after %v, want a timeout after the rest of it", err, time.Since(begun))
		}
	})
}

func TestAFailedStartFailsOneWaiterAndFreesItsSlot(t *testing.T) {
	bubble(t, 1, func(ctx context.Context, t *testing.T, e *engine) {
		p := e.newPool(0)
		e.failStarts = true
		first := make(chan error, 1)
		go func() {
			err := p.take(ctx)
			e.locked(func() { e.failStarts = false })
			first <- err
		}()
		time.Sleep(time.Millisecond)
		must(t, p.take(ctx))
		if err := <-first; !errors.Is(err, errStart) {
			t.Errorf("the first got %v", err)
		}
	})
}

func TestAdoptedContainersPushOutSpares(t *testing.T) {
	bubble(t, 2, func(ctx context.Context, t *testing.T, e *engine) {
		p := e.newPool(0)
		must(t, p.take(ctx))
		p.Put()
		slots := []*Slot{e.Adopt(), e.Adopt(), e.Adopt()}
		time.Sleep(time.Second)
		slots[0].Release()
		slots[0].Release()
		if e.Used() != 2 || p.Grow() {
			t.Errorf("%d slots are used, and the pool has %+v", e.Used(), p.Stats())
		}
	})
}

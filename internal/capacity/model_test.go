package capacity

import (
	"context"
	"errors"
	"flag"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// model drives a queue one step at a time, and knows what each caller holds.
type model struct {
	engine  *engine
	limit   int
	pools   []*testPool
	limits  []int
	waiting []*caller
	held    []*caller
}

type caller struct {
	pool   *testPool // nil for a caller of Reserve
	cancel context.CancelFunc
	done   chan error
	slot   *Slot
}

func TestQueueKeepsItsInvariants(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		must(t, seed.Value.Set("1"))
	}
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := &model{limit: rapid.IntRange(1, 4).Draw(t, "limit")}
			m.engine = newEngine(m.limit)
			m.limits = rapid.SliceOfN(rapid.IntRange(1, 4), 1, 3).Draw(t, "pools")
			for _, limit := range m.limits {
				m.pools = append(m.pools, m.engine.newPool(limit))
			}
			defer m.close()
			t.Repeat(map[string]func(*rapid.T){
				"": m.check, "acquire": m.acquire, "acquire again": m.acquire, "cancel": m.cancel, "end": m.end,
				"grow": m.grow, "fail starts": m.failStarts, "pause": m.pause, "settle": m.settle,
			})
		})
	})
}

func pick[T any](t *rapid.T, from []T) int {
	if len(from) == 0 {
		t.Skip("nothing to pick")
	}
	return rapid.IntRange(0, len(from)-1).Draw(t, "which")
}

func (m *model) acquire(t *rapid.T) {
	pool := rapid.SampledFrom([]int{-1, 0, 1 % len(m.pools), 2 % len(m.pools)}).Draw(t, "pool")
	timeout := rapid.SampledFrom([]time.Duration{-1, 10 * time.Millisecond, time.Second}).Draw(t, "timeout")
	ctx, cancel := context.WithCancel(context.Background())
	c := &caller{cancel: cancel, done: make(chan error, 1)}
	if pool >= 0 {
		c.pool = m.pools[pool]
	}
	m.waiting = append(m.waiting, c)
	go func() {
		defer cancel()
		if c.pool != nil {
			c.done <- c.pool.Acquire(ctx, time.Now(), timeout)
			return
		}
		var err error
		if c.slot, err = m.engine.Reserve(ctx, timeout); err == nil {
			m.engine.count(1)
		}
		c.done <- err
	}()
}

// cancel may race with a container's return, which the caller must then hand on.
func (m *model) cancel(t *rapid.T) {
	c := m.waiting[pick(t, m.waiting)]
	race := len(m.held) > 0 && rapid.Bool().Draw(t, "race")
	if c.cancel(); race {
		m.end(t)
	}
}

func (m *model) end(t *rapid.T) {
	i := pick(t, m.held)
	c, how := m.held[i], rapid.SampledFrom([]string{"put", "discard", "transfer"}).Draw(t, "how")
	m.held = slices.Delete(m.held, i, i+1)
	switch {
	case c.pool == nil:
		m.engine.count(-1)
		c.slot.Release()
	case how == "put":
		c.pool.Put()
	case how == "discard":
		c.pool.Discard()
		m.engine.work.Go(c.pool.remove)
	default:
		slot := c.pool.Transfer()
		m.engine.locked(func() { m.engine.evictable = append(m.engine.evictable, slot) })
	}
}

func (m *model) grow(t *rapid.T) {
	if p := m.pools[pick(t, m.pools)]; p.Grow() {
		m.engine.work.Go(p.start)
	}
}

func (m *model) failStarts(t *rapid.T) {
	fail := rapid.Bool().Draw(t, "fail")
	m.engine.locked(func() { m.engine.failStarts = fail })
}

func (m *model) pause(t *rapid.T) {
	time.Sleep(time.Duration(rapid.IntRange(1, 400).Draw(t, "ms")) * time.Millisecond)
}

// settle checks that no slot is lost: in time, a caller waits only for what others hold.
func (m *model) settle(t *rapid.T) {
	m.engine.locked(func() { m.engine.failStarts = false })
	time.Sleep(8 * time.Second)
	m.check(t)
	for _, c := range m.waiting {
		own := 0
		for _, other := range m.held {
			if other.pool == c.pool {
				own++
			}
		}
		if len(m.held) < m.limit && (c.pool == nil || own < c.pool.limit) {
			t.Fatalf("a caller waits, while %d of %d slots are held, %d by its own pool", len(m.held), m.limit, own)
		}
	}
}

func (m *model) check(t *rapid.T) {
	synctest.Wait()
	m.waiting = slices.DeleteFunc(m.waiting, func(c *caller) bool {
		select {
		case err := <-c.done:
			if err == nil {
				m.held = append(m.held, c)
			} else if !errors.Is(err, context.Canceled) && !errors.Is(err, ErrTimeout) && !errors.Is(err, errStart) {
				t.Fatalf("a caller got %v", err)
			}
			return true
		default:
			return false
		}
	})
	used := m.engine.Used()
	m.engine.locked(func() {
		if m.engine.peak > m.limit || m.engine.containers != used {
			t.Fatalf("the engine has %d containers and had %d, for %d slots of %d", m.engine.containers, m.engine.peak, used, m.limit)
		}
	})
	for i, p := range m.pools {
		if s := p.Stats(); s.Size > m.limits[i] || s.Idle > 0 && s.Waiting > 0 {
			t.Fatalf("a pool of %d has %+v", m.limits[i], s)
		}
	}
}

func (m *model) close() {
	for _, p := range m.pools {
		p.Close(context.Canceled)
	}
	m.engine.Close(context.Canceled)
	m.engine.work.Wait()
}

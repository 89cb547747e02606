package pool

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// model drives a pool one step at a time. Callers, refills and removals go on
// in the background, so the steps also race with those.
type model struct {
	engine *fakeEngine
	pool   *Pool

	callers     []*caller // in Acquire, or not yet collected
	held, ended []*Lease
	killed      map[string]bool
	acquired    int64
	closing     chan error // nil until Close is called
}

type caller struct {
	cancel context.CancelFunc
	done   chan struct{}
	lease  *Lease
	err    error
}

func TestPoolKeepsItsInvariants(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		must(t, seed.Value.Set("1"))
	}
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 4).Draw(t, "MaxSize")
		m := &model{engine: newFakeEngine(), killed: map[string]bool{}}
		var err error
		m.pool, err = m.engine.newPool(Config{
			MaxSize: size, AcquireTimeout: -1,
			MinIdle: rapid.IntRange(0, size).Draw(t, "MinIdle"),
			MaxUses: rapid.IntRange(0, 4).Draw(t, "MaxUses"),
		})
		must(t, err)
		defer func() { // for a run that fails
			m.engine.set(faults{})
			_ = m.pool.Close()
		}()
		t.Repeat(map[string]func(*rapid.T){
			"":        m.check,
			"acquire": m.acquire, "wait": m.wait, "cancel": m.cancel,
			"release": func(t *rapid.T) { m.end(t, (*Lease).Release) },
			"discard": func(t *rapid.T) { m.end(t, (*Lease).Discard) },
			"misuse":  m.misuse, "kill": m.kill, "faults": m.faults, "close": m.close,
		})
		m.finish(t)
	})
}

func pick[T any](t *rapid.T, from []T) int {
	if len(from) == 0 {
		t.Skip("nothing to pick")
	}
	return rapid.IntRange(0, len(from)-1).Draw(t, "which")
}

func (m *model) acquire(*rapid.T) {
	ctx, cancel := context.WithCancel(context.Background())
	c := &caller{cancel: cancel, done: make(chan struct{})}
	m.callers = append(m.callers, c)
	go func() {
		defer close(c.done)
		defer cancel()
		c.lease, c.err = m.pool.Acquire(ctx)
	}()
}

// wait checks that no slot is lost: on a sound engine, callers get all that are not lent.
func (m *model) wait(t *rapid.T) {
	m.engine.set(faults{})
	m.acquire(t)
	await(t, m.pool, "callers are served", func(s Stats) bool {
		m.collect(t)
		return len(m.callers) == 0 || m.closing == nil && len(m.held) == s.MaxSize
	})
}

func (m *model) cancel(t *rapid.T) {
	c := m.callers[pick(t, m.callers)]
	c.cancel()
	<-c.done
}

func (m *model) end(t *rapid.T, end func(*Lease)) {
	i := pick(t, m.held)
	end(m.held[i])
	m.ended = append(m.ended, m.held[i])
	m.held = slices.Delete(m.held, i, i+1)
}

// misuse calls an ended lease, whose container may be another's by now.
func (m *model) misuse(t *rapid.T) {
	l := m.ended[pick(t, m.ended)]
	for _, err := range []error{runAs(l, endedLease), l.Remove(context.Background(), "file")} {
		if !errors.Is(err, ErrReleased) && !errors.Is(err, ErrClosed) {
			t.Fatalf("a call of an ended lease: got %v", err)
		}
	}
	l.Release()
	l.Discard()
}

func (m *model) kill(t *rapid.T) {
	id := fmt.Sprint(rapid.IntRange(1, 8).Draw(t, "container"))
	m.killed[id] = true
	m.engine.kill(id)
}

func (m *model) faults(t *rapid.T) {
	m.engine.set(faults{
		failCreates:  rapid.Bool().Draw(t, "failCreates"),
		failResets:   rapid.Bool().Draw(t, "failResets"),
		holdRemovals: rapid.Bool().Draw(t, "holdRemovals"),
	})
}

func (m *model) close(t *rapid.T) {
	if rapid.IntRange(0, 9).Draw(t, "odds") == 5 { // rarely, since little can follow it
		m.startClosing()
	}
}

func (m *model) startClosing() {
	if m.closing == nil {
		m.closing = make(chan error, 1)
		go func() { m.closing <- m.pool.Close() }()
	}
}

// collect takes the outcome of every caller that has one.
func (m *model) collect(t *rapid.T) {
	m.callers = slices.DeleteFunc(m.callers, func(c *caller) bool {
		select {
		case <-c.done:
		default:
			return false
		}
		switch {
		case c.err == nil:
			m.held = append(m.held, c.lease)
			m.acquired++
		case errors.Is(c.err, context.Canceled), errors.Is(c.err, errNoRoom):
		case errors.Is(c.err, ErrClosed) && m.closing != nil:
		case errors.Is(c.err, driver.ErrStopped) && len(m.killed) > 0: // while it started
		default:
			t.Fatalf("Acquire: %v", c.err)
		}
		return true
	})
}

func (m *model) check(t *rapid.T) {
	m.collect(t)
	lent := map[string]bool{}
	for _, l := range m.held {
		if lent[l.ID()] {
			t.Fatalf("container %s is lent twice", l.ID())
		}
		lent[l.ID()] = true
		err := runAs(l, fmt.Sprintf("%p", l))
		lost := errors.Is(err, container.ErrLost) && m.killed[l.ID()]
		if closed := errors.Is(err, ErrClosed) && m.closing != nil; !lost && !closed {
			must(t, err)
		}
	}
	s := m.pool.Stats()
	if s.Size > s.MaxSize || s.Idle > s.Size || s.Leased > len(m.held)+len(m.callers) || m.closing == nil && s.Leased < len(m.held) {
		t.Fatalf("%d leases and %d callers, but %+v", len(m.held), len(m.callers), s)
	}
	m.engine.locked(func() {
		if m.engine.peak > s.MaxSize {
			t.Fatalf("the engine had %d containers, above MaxSize", m.engine.peak)
		}
		if len(m.engine.breaches) > 0 {
			t.Fatalf("%s", strings.Join(m.engine.breaches, "\n"))
		}
	})
}

func (m *model) finish(t *rapid.T) {
	m.startClosing()
	for _, c := range m.callers {
		<-c.done // even while removals hang
	}
	m.engine.set(faults{})
	must(t, <-m.closing)
	if left := m.engine.ids(); len(left) > 0 {
		t.Fatalf("Close left containers %v", left)
	}
	m.check(t)
	await(t, m.pool, "puddle has freed the last slot", func(s Stats) bool { return s.Size == 0 })
	s := m.pool.Stats()
	var destroyed int64
	for _, n := range s.Destroyed {
		destroyed += n
	}
	if s.Idle+s.Leased+s.Waiting != 0 || s.Created != destroyed || s.Acquired != m.acquired {
		t.Fatalf("after %d leases and Close: %+v", m.acquired, s)
	}
}

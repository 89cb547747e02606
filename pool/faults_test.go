package pool

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

func TestRefillBacksOffAndShowsItsError(t *testing.T) {
	e := newFakeEngine()
	p := e.start(t, Config{MinIdle: 1, MaxSize: 1, IdleTimeout: 40 * time.Millisecond}) // which makes the pool look often
	e.set(faults{failCreates: true})
	e.kill(e.ids()[0])
	await(t, p, "four refills have failed", func(s Stats) bool { return s.CreateFailures >= 4 })
	if err := p.Stats().CreateErr; !errors.Is(err, errNoRoom) {
		t.Errorf("CreateErr is %v, want the engine's error", err)
	}
	e.locked(func() {
		refills := e.attempts[1:]
		for i := range 3 {
			if pause := refills[i+1].Sub(refills[i]); pause < minBackoff<<i {
				t.Errorf("pause %d was %v, want at least %v", i, pause, minBackoff<<i)
			}
		}
	})
	e.set(faults{})
	await(t, p, "the pool has recovered", func(s Stats) bool { return s.Idle == 1 && s.CreateErr == nil })
}

func TestBoundaryGapIsNamedUnlessWaived(t *testing.T) {
	e := newFakeEngine()
	e.set(faults{noPidsLimit: true})
	_, err := e.newPool(Config{Spec: container.Spec{AllowMissing: []string{"memory"}}})
	if _, ok := errors.AsType[*security.BoundaryError](err); !ok || !strings.Contains(err.Error(), "pids") {
		t.Errorf("got %v, want an error that names pids", err)
	}
	if left := e.ids(); len(left) > 0 {
		t.Errorf("the refusal left containers %v", left)
	}
	p := e.start(t, Config{Spec: container.Spec{AllowMissing: []string{"pids"}}})
	if gaps := p.Gaps(); len(gaps) != 1 || gaps[0].Name != "pids" {
		t.Errorf("gaps are %v, want pids alone", gaps)
	}
}

func TestLaterContainersAreHeldToTheBoundary(t *testing.T) {
	e := newFakeEngine()
	p := e.start(t, Config{MaxSize: 2})
	_, err := p.Acquire(t.Context())
	must(t, err)
	e.set(faults{noPidsLimit: true})
	_, err = p.Acquire(t.Context())
	if _, ok := errors.AsType[*security.BoundaryError](err); !ok {
		t.Errorf("got %v, want a boundary error", err)
	}
}

func TestGarbageCostsOneContainerAndBoundedMemory(t *testing.T) {
	// The header of a yamux data frame on the first stream, less its length.
	const data = "\x00\x00\x00\x00\x00\x00\x00\x01"
	for name, start := range map[string]string{
		"text":              "Segmentation fault\n",
		"a huge mux frame":  data + "\xff\xff\xff\xff",
		"a huge reply":      data + "\x00\x00\x00\x05" + "\x06\xff\xff\xff\xff",
		"huge output":       data + "\x00\x00\x00\x05" + "\x04\xff\xff\xff\xff",
		"a huge CBOR map":   data + "\x00\x00\x00\x0a" + "\x06\x00\x00\x00\x05" + "\xba\xff\xff\xff\xff",
		"a reply of no use": data + "\x00\x00\x00\x06" + "\x06\x00\x00\x00\x01" + "\xa0",
	} {
		t.Run(name, func(t *testing.T) {
			e := newFakeEngine()
			p := e.start(t, Config{MaxSize: 2})
			victim, err := p.Acquire(t.Context())
			must(t, err)
			bystander, err := p.Acquire(t.Context())
			must(t, err)

			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			e.set(faults{garbage: func(w io.Writer) { _, _ = io.WriteString(w, start) }})
			if err := runAs(victim, "victim"); !errors.Is(err, container.ErrUnknownOutcome) || !errors.Is(err, wire.ErrViolation) {
				t.Errorf("got %v, want an unknown outcome from a violation", err)
			}
			runtime.ReadMemStats(&after)
			if spent := after.TotalAlloc - before.TotalAlloc; spent > 4<<20 {
				t.Errorf("the host allocated %d bytes", spent)
			}

			e.set(faults{})
			victim.Release()
			must(t, runAs(bystander, "bystander"))
			_, err = p.Run(t.Context(), container.Command("next"))
			must(t, err)
			if s := p.Stats(); s.Created != 3 || s.Destroyed[CauseLost] != 1 {
				t.Errorf("want one container lost and replaced: %+v", s)
			}
		})
	}
}

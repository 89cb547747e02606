package pool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errNoRoom = errors.New("the engine has no room")

// fakeEngine shows the faults that a real engine cannot be made to. Its guests
// speak the real protocol, and take a command's one argument for the name of
// the lease that sent it.
type fakeEngine struct {
	mu sync.Mutex
	faults
	guests   map[string]*fakeGuest // from the start of Create to the end of Remove
	attempts []time.Time           // of Create
	peak     int                   // of len(guests)
	breaches []string
}

type faults struct {
	failCreates, failResets, holdRemovals bool
	noPidsLimit                           bool
	// garbage, if set, goes on the stream in place of a command's reply.
	garbage func(stream io.Writer)
}

type fakeGuest struct {
	plan   *driver.Plan
	stream net.Conn
	dead   bool
	usedBy string // since the last reset that passed
}

func newFakeEngine() *fakeEngine { return &fakeEngine{guests: map[string]*fakeGuest{}} }

func (e *fakeEngine) locked(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f()
}

func (e *fakeEngine) set(f faults) { e.locked(func() { e.faults = f }) }

func (e *fakeEngine) ids() (ids []string) {
	e.locked(func() { ids = slices.Sorted(maps.Keys(e.guests)) })
	return ids
}

func (e *fakeEngine) kill(id string) {
	e.locked(func() {
		if g := e.guests[id]; g != nil {
			if g.dead = true; g.stream != nil {
				g.stream.Close()
			}
		}
	})
}

func (e *fakeEngine) Open(context.Context) (driver.Driver, error)  { return e, nil }
func (e *fakeEngine) Info() driver.Info                            { return driver.Info{Name: "fake", CPUs: 2} }
func (e *fakeEngine) Prune(context.Context) (driver.Pruned, error) { return driver.Pruned{}, nil }
func (e *fakeEngine) Ping(context.Context) error                   { return nil }
func (e *fakeEngine) Close() error                                 { return nil }

func (e *fakeEngine) Prepare(context.Context, driver.ImageRequest) (driver.Image, error) {
	return driver.Image{ID: "image", OS: "linux", Arch: "amd64"}, nil
}

func (e *fakeEngine) Create(_ context.Context, plan *driver.Plan) (string, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.attempts = append(e.attempts, time.Now())
	if e.failCreates {
		return "", errNoRoom
	}
	id := strconv.Itoa(len(e.attempts))
	e.guests[id] = &fakeGuest{plan: plan}
	e.peak = max(e.peak, len(e.guests))
	return id, nil
}

func (e *fakeEngine) Dial(_ context.Context, id, _ string) (io.ReadWriteCloser, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	g := e.guests[id]
	if g == nil || g.dead {
		return nil, driver.ErrStopped
	}
	host, guest := net.Pipe()
	g.stream = guest
	go func() {
		_ = wire.Serve(guest, func(_ context.Context, req *wire.Request, _ wire.IO) *wire.Reply { return e.answer(g, req) })
	}()
	return host, nil
}

func (e *fakeEngine) answer(g *fakeGuest, req *wire.Request) *wire.Reply {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch req.Op {
	case wire.OpSetup:
		report := &wire.Report{
			UID: g.plan.UID, GID: g.plan.GID, NoNewPrivileges: true, Seccomp: true, ReadOnlyRoot: true,
			Memory: g.plan.Memory, CPUs: g.plan.CPUs, Pids: g.plan.Pids,
		}
		if e.noPidsLimit {
			report.Pids = 0
		}
		return &wire.Reply{Report: report}
	case wire.OpReset:
		if e.failResets {
			return wire.Fail(errors.New("something is left"))
		}
		g.usedBy = ""
		return &wire.Reply{}
	case wire.OpExec:
		if e.garbage != nil {
			e.garbage(g.stream)
		}
		lease := req.Exec.Args[0]
		if lease == endedLease || g.usedBy != "" && g.usedBy != lease {
			e.breaches = append(e.breaches, fmt.Sprintf("lease %q reached a container last used by %q", lease, g.usedBy))
		}
		g.usedBy = lease
		return &wire.Reply{Exit: &wire.Exit{}}
	default:
		e.breaches = append(e.breaches, fmt.Sprintf("an unexpected %s reached a container", req.Op))
		return &wire.Reply{}
	}
}

// endedLease is the command that must never arrive.
const endedLease = "ended"

func (e *fakeEngine) Check(_ context.Context, id string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if g := e.guests[id]; g == nil || g.dead {
		return driver.ErrStopped
	}
	return nil
}

func (e *fakeEngine) Remove(ctx context.Context, id string) error {
	e.kill(id)
	for held := true; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		e.locked(func() { held = e.holdRemovals })
		if !held {
			e.locked(func() { delete(e.guests, id) })
			return nil
		}
	}
	return ctx.Err()
}

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// await polls, because Stats announces no change.
func await(t failer, p *Pool, what string, done func(Stats) bool) {
	t.Helper()
	for begun := time.Now(); !done(p.Stats()); time.Sleep(200 * time.Microsecond) {
		if time.Since(begun) > 20*time.Second {
			t.Fatalf("gave up waiting until %s: %+v", what, p.Stats())
		}
	}
}

func (e *fakeEngine) newPool(config Config) (*Pool, error) {
	config.Engine = e
	return New(context.Background(), config)
}

// start returns a pool that is closed with the test.
func (e *fakeEngine) start(t *testing.T, config Config) *Pool {
	t.Helper()
	p, err := e.newPool(config)
	must(t, err)
	t.Cleanup(func() {
		e.set(faults{})
		must(t, p.Close())
	})
	return p
}

func runAs(l *Lease, name string) error {
	_, err := l.Exec(context.Background(), container.Command(name))
	return err
}

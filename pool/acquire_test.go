package pool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/container"
)

func TestTryAcquireWaitsForAnythingButALease(t *testing.T) {
	t.Parallel()
	e := memoryEngine()
	e.OnStart = func(context.Context, string) error { time.Sleep(time.Millisecond); return nil }
	p := open(t, onImage(e, "a", Config{MaxSize: 2, Reuse: ReuseNever, AcquireTimeout: time.Nanosecond}))
	for range 20 { // each finds a container that is being replaced
		first, err := p.TryAcquire(t.Context())
		must(t, err)
		second, err := p.TryAcquire(t.Context())
		must(t, err)
		_, err = p.TryAcquire(t.Context())
		wantClass(t, err, ErrExhausted)
		first.Release()
		second.Release()
	}
	if s := p.Stats(); s.Refused != 20 || s.Acquired != 40 || s.WaitTime < 39*time.Millisecond {
		t.Errorf("got %+v", s)
	}
}

func TestTryAcquireCountsTheLeasesOfOtherPools(t *testing.T) {
	t.Parallel()
	e := memoryEngine()
	m, err := NewManager(t.Context(), ManagerConfig{MaxSize: 2, Pools: map[string]Config{DefaultPool: onImage(e, "a", Config{}), "b": onImage(e, "b", Config{})}})
	must(t, err)
	closeWithTest(t, m, e)
	a, b := m.Pools()[DefaultPool], m.Pools()["b"]
	take(t, a)
	second := take(t, a)
	_, err = b.TryAcquire(t.Context())
	wantClass(t, err, ErrExhausted)
	second.Release()
	_, err = b.TryAcquire(t.Context())
	must(t, err)
}

func TestMaxWaitingBoundsThoseWhoWaitForALease(t *testing.T) {
	t.Parallel()
	p := open(t, onImage(memoryEngine(), "a", Config{MaxSize: 3, MaxWaiting: 2}))
	var callers sync.WaitGroup
	finish := make(chan struct{})
	for range 10 {
		callers.Go(func() {
			if lease, err := p.Acquire(t.Context()); err == nil {
				<-finish
				lease.Release()
			}
		})
	}
	await(t, p, "all have come", func(s Stats) bool { return s.Refused+s.Acquired+int64(s.Waiting) == 10 })
	close(finish)
	callers.Wait()
	if s := p.Stats(); s.Acquired != 5 || s.Refused != 5 {
		t.Errorf("got %+v", s)
	}
}

func TestWaitReady(t *testing.T) {
	t.Parallel()
	e, starts := memoryEngine(), make(chan error)
	e.OnStart = func(ctx context.Context, _ string) error {
		select {
		case err := <-starts:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	go func() { starts <- nil }()
	p := open(t, onImage(e, "a", Config{MinIdle: 3, MaxSize: 3}))
	soon, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	wantClass(t, p.WaitReady(soon), context.DeadlineExceeded)
	ready := make(chan error)
	go func() { ready <- p.WaitReady(t.Context()) }()
	for failed := false; !failed; {
		select {
		case starts <- errNoRoom:
		case err := <-ready:
			wantClass(t, err, errNoRoom)
			failed = true
		}
	}
	close(starts)
	await(t, p, "one has started", func(s Stats) bool { return s.CreateErr == nil })
	if must(t, p.WaitReady(t.Context())); p.Stats().Idle != 3 {
		t.Errorf("got %+v", p.Stats())
	}
	take(t, p)
	must(t, p.WaitReady(t.Context())) // no more fit
	must(t, p.Close())
	wantClass(t, p.WaitReady(t.Context()), ErrClosed)
}

type spanKey struct{}

// spanList notes each end with the path of spans that its context has.
type spanList []string

func (*spanList) push(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, spanKey{}, fmt.Sprint(ctx.Value(spanKey{}), "/", name))
}

func (s *spanList) TraceAcquireStart(ctx context.Context) context.Context {
	return s.push(ctx, "acquire")
}

func (s *spanList) TraceExecStart(ctx context.Context, data TraceExecStartData) context.Context {
	return s.push(ctx, data.Cmd.Args[0])
}

func (s *spanList) TraceAcquireEnd(ctx context.Context, data TraceAcquireEndData) {
	*s = append(*s, fmt.Sprintf("%s %s %t", ctx.Value(spanKey{}), data.ContainerID, errors.Is(data.Err, ErrExhausted)))
}

func (s *spanList) TraceExecEnd(ctx context.Context, data TraceExecEndData) {
	*s = append(*s, fmt.Sprintf("%s %s", ctx.Value(spanKey{}), data.Result.Status))
}

func TestTheCallersContextReachesTheTracerAndTheLog(t *testing.T) {
	var spans spanList
	var log bytes.Buffer
	p := open(t, onImage(memoryEngine(), "a", Config{MaxSize: 1, Tracer: &spans}))
	ctx := zerolog.New(&log).With().Str("request", "r7").Logger().WithContext(context.WithValue(t.Context(), spanKey{}, "r7"))
	_, err := p.Run(ctx, container.Command("missing", "a secret"))
	must(t, err)
	take(t, p)
	_, err = p.TryAcquire(ctx)
	wantClass(t, err, ErrExhausted)
	if got, want := strings.Join(spans, ", "), "r7/acquire pooltest-1 false, r7/missing failed, <nil>/acquire pooltest-1 false, r7/acquire  true"; got != want {
		t.Errorf("got %s", got)
	}
	if strings.Count(log.String(), `"request":"r7"`) != 3 || strings.Contains(log.String(), "secret") {
		t.Errorf("got %s", &log)
	}
}

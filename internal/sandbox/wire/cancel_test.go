package wire

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

// onFakeClock keeps yamux's pooled timers from crossing the bubble's edge: two
// collections empty a sync.Pool.
func onFakeClock(t *testing.T, test func(*testing.T)) {
	t.Helper()
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	synctest.Test(t, test)
}

// lateBy ignores a cancellation for as long as delay, except in a reset.
func lateBy(delay time.Duration) Handler {
	return func(ctx context.Context, req *Request, ends IO) *Reply {
		if req.Op == OpReset || req.Exec != nil {
			return &Reply{Clean: true}
		}
		<-ctx.Done()
		time.Sleep(delay)
		_, _ = ends.Stdout.Write(make([]byte, 3*muxWindow))
		return &Reply{}
	}
}

func callForASecond(t *testing.T, client *Client, ends IO, limit time.Duration) (*Reply, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	return client.Call(ctx, &Request{Op: OpRemoveAll}, ends, limit)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestALateGuestCostsNoSessionButIsNotReset(t *testing.T) {
	for name, in := range map[string]io.Reader{"no input": nil, "unread input": strings.NewReader(strings.Repeat("x", 3*muxWindow))} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T) {
				client, begun := serve(t, false, lateBy(10*time.Minute)), time.Now()
				out := writerFunc(func(p []byte) (int, error) {
					t.Error("output was written after the call had returned")
					return len(p), nil
				})
				reply, err := callForASecond(t, client, IO{In: in, Stdout: out}, 0)
				if took := time.Since(begun); reply != nil || !errors.Is(err, context.DeadlineExceeded) || took != time.Second+Backstop {
					t.Fatalf("got %+v, %v after %v", reply, err, took)
				}
				for _, quiet := range []bool{false, true} {
					time.Sleep(9 * time.Minute)
					for _, req := range []*Request{{Op: OpReset}, {Op: OpExec, Exec: &Exec{Reset: true}}} {
						if reply, err := client.Call(t.Context(), req, IO{}, 0); err != nil || reply.Clean != quiet {
							t.Errorf("%s after %v: got %+v, %v", req.Op, time.Since(begun), reply, err)
						}
					}
				}
			})
		})
	}
}

func TestAnAbandonedCallStillHasItsLimit(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		client, begun := serve(t, false, lateBy(time.Hour)), time.Now()
		if _, err := callForASecond(t, client, IO{}, time.Minute); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		<-client.Done()
		if took := time.Since(begun); !errors.Is(client.Err(), ErrViolation) || took != time.Minute+Backstop || !client.Abandoned() {
			t.Errorf("the session ended after %v: %v", took, client.Err())
		}
	})
}

func TestTheBackstopEndsAGuestThatIgnoresItsTimeout(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		client := serve(t, false, untilCancelled)
		if _, err := client.Call(t.Context(), &Request{Op: OpExec}, IO{}, 1); !errors.Is(err, ErrViolation) {
			t.Errorf("got %v", err)
		}
	})
}

func TestASilentGuestEndsTheSessionOfACancelledCall(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		host, guest := net.Pipe()
		go func() {
			go io.WriteString(guest, "warmpool 3\n") //nolint:errcheck // Connect would fail
			_, _ = io.Copy(io.Discard, guest)
		}()
		client, err := Connect(t.Context(), host, false)
		if err != nil {
			t.Fatal(err)
		}
		begun := time.Now()
		if _, err := callForASecond(t, client, IO{}, 0); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		<-client.Done()
		if took := time.Since(begun); !errors.Is(client.Err(), errSilent) || took != time.Second+MaxSilence {
			t.Errorf("the session ended after %v: %v", took, client.Err())
		}
	})
}

func TestAGuestThatFloodsACancelledCallIsAbandoned(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		client := serve(t, false, func(_ context.Context, _ *Request, ends IO) *Reply {
			for range 60 {
				_, _ = ends.Stdout.Write(make([]byte, ChunkSize))
				time.Sleep(time.Second)
			}
			return &Reply{}
		})
		broken := errors.New("broken")
		reply, err := client.Call(t.Context(), &Request{Op: OpRead}, IO{Stdout: writerFunc(func([]byte) (int, error) { return 0, broken })}, 0)
		time.Sleep(time.Minute)
		if reply != nil || !errors.Is(err, broken) || client.Err() != nil || client.Abandoned() {
			t.Errorf("got %+v, %v, and the session's error is %v", reply, err, client.Err())
		}
	})
}

func TestDroppedCallsLeaveNoStream(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		var calls atomic.Int32
		client := serve(t, false, func(ctx context.Context, req *Request, ends IO) *Reply {
			return lateBy(time.Duration(calls.Add(1)%2)*2*Backstop)(ctx, req, ends)
		})
		for range 4 * maxIdleStreams {
			in := io.MultiReader(strings.NewReader("part"), iotest.ErrReader(io.ErrClosedPipe))
			if _, err := client.Call(t.Context(), &Request{Op: OpWrite}, IO{In: in}, 0); !errors.Is(err, io.ErrClosedPipe) {
				t.Fatalf("got %v", err)
			}
		}
		time.Sleep(2 * Backstop)
		if open := client.session.NumStreams(); open != len(client.idle) || client.Abandoned() {
			t.Errorf("%d streams are open, of which %d are idle", open, len(client.idle))
		}
	})
}

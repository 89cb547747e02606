package wire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serve connects a client to a handler in memory.
func serve(t *testing.T, escape bool, handle Handler) *Client {
	t.Helper()
	host, guest := net.Pipe()
	served := make(chan error)
	go func() { served <- Serve(guest, handle) }()
	client, err := Connect(t.Context(), host, escape)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		client.Fail(errClosed)
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return client
}

func echo(_ context.Context, _ *Request, ends IO) *Reply {
	if ends.In == nil {
		return &Reply{}
	}
	_, err := io.Copy(ends.Stdout, ends.In)
	return Fail(err)
}

func untilCancelled(ctx context.Context, _ *Request, _ IO) *Reply {
	<-ctx.Done()
	return &Reply{Stdout: []byte("so far")}
}

func TestBytesOfAnySizeArriveWhole(t *testing.T) {
	for _, escape := range []bool{false, true} {
		client := serve(t, escape, echo)
		for _, size := range []int{0, 1, ChunkSize, ChunkSize + 1, 3 << 20} {
			in := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{}).Read(in)
			var out bytes.Buffer
			reply, err := client.Call(t.Context(), &Request{Op: OpExec}, IO{In: bytes.NewReader(in), Stdout: &out}, 0)
			if err != nil || reply.Err != nil || !bytes.Equal(in, out.Bytes()) {
				t.Errorf("escape %v: sent %d bytes, got %d, %+v, %v", escape, size, out.Len(), reply, err)
			}
		}
	}
}

func TestTextNeedNotBeUTF8(t *testing.T) {
	want := &Exec{Args: []string{"\xff\xfe", ""}, Env: map[string]string{"A": "\x80"}}
	var got *Exec
	client := serve(t, false, func(_ context.Context, req *Request, _ IO) *Reply {
		got = req.Exec
		return Fail(&fs.PathError{Path: "\xff", Err: syscall.ENOENT})
	})
	reply, err := client.Call(t.Context(), &Request{Op: OpExec, Exec: want}, IO{}, 0)
	if err != nil || !errors.Is(reply.Err, fs.ErrNotExist) || reply.Err.Path != "\xff" {
		t.Errorf("got %+v, %v", reply, err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAFailedInputNeverLooksComplete(t *testing.T) {
	client := serve(t, false, echo)
	broken := errors.New("broken")
	in := io.MultiReader(strings.NewReader("part"), iotest.ErrReader(broken))
	reply, err := client.Call(t.Context(), &Request{Op: OpWrite}, IO{In: in}, 0)
	if !errors.Is(err, broken) || reply == nil || reply.Err == nil {
		t.Errorf("got %+v, %v; want the reader's error, and one in the guest", reply, err)
	}
}

func TestACancelledCallStillEndsWithItsReply(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client := serve(t, false, func(ctx context.Context, req *Request, ends IO) *Reply {
		cancel()
		return untilCancelled(ctx, req, ends)
	})
	var out bytes.Buffer
	_, err := client.Call(ctx, &Request{Op: OpExec}, IO{Stdout: &out}, 0)
	if !errors.Is(err, context.Canceled) || out.String() != "so far" || client.Err() != nil {
		t.Errorf("got %q, %v, and the session's error is %v", &out, err, client.Err())
	}
}

func TestTheWatchdogDoesNotBlameTheGuestForASlowWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var writing stopwatch
		begun, expired := time.Now(), make(chan struct{})
		defer startWatchdog(time.Minute, &writing, func() { close(expired) }).stop()
		writing.start()
		time.Sleep(time.Hour)
		writing.stop()
		<-expired
		if took := time.Since(begun); took != time.Hour+time.Minute {
			t.Errorf("expired after %v", took)
		}
	})
}

func TestACallAfterTheEndIsNotSent(t *testing.T) {
	client := serve(t, false, echo)
	cause := errors.New("gone")
	client.Fail(cause)
	_, err := client.Call(t.Context(), &Request{Op: OpExec}, IO{}, 0)
	if _, notSent := errors.AsType[*NotSentError](err); !notSent || !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}

func TestAnEnginesComplaintIsQuoted(t *testing.T) {
	conn := muxConn{strings.NewReader("OCI runtime exec failed\r\n"), io.Discard, io.NopCloser(nil)}
	if _, err := Connect(t.Context(), conn, false); err == nil || !strings.Contains(err.Error(), "OCI runtime exec failed") {
		t.Errorf("got %v", err)
	}
}

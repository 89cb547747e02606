package batch

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

// service stands in for containers. It gets a job's shell command, which also
// becomes the job's stdout.
type service func(ctx context.Context, script string) error

func (s service) Run(ctx context.Context, job api.Job, _ api.Streams) (api.Result, error) {
	script := job.Cmd[len(job.Cmd)-1]
	if err := s(ctx, script); err != nil {
		return api.Result{}, err
	}
	return api.NewResult(job, api.Verdict(container.Result{Status: container.StatusOK, Stdout: []byte(script)})), nil
}

var succeed = service(func(context.Context, string) error { return nil })

func jobs(scripts ...string) io.Reader {
	return strings.NewReader(`{"cmd":"` + strings.Join(scripts, "\"}\n{\"cmd\":\"") + "\"}\n")
}

// brief returns each result as "id=stdout", or "id=error".
func brief(t *testing.T, lines []byte) (results []string) {
	t.Helper()
	for line := range bytes.Lines(lines) {
		var r struct {
			ID            json.RawMessage
			Stdout, Error string
		}
		if err := json.Unmarshal(line, &r); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		results = append(results, string(r.ID)+"="+r.Stdout+r.Error)
	}
	return results
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestABadLineIsAResultAndTheOthersGoOn(t *testing.T) {
	var out bytes.Buffer
	summary, err := Run(t.Context(), succeed, strings.NewReader("\n{\"id\":\"x\"}\n{\"cmd\":\"a\"}"), NewStream(&out, false), Options{})
	got := brief(t, out.Bytes())
	if err != nil || summary.Errors != 1 || summary.OK != 1 || !strings.HasPrefix(got[0], `"x"=line 2: cmd: missing`) || got[1] != "3=a" {
		t.Errorf("%q, %+v, %v", got, summary, err)
	}
}

func TestAJobFromAPipeStartsWithoutMoreInput(t *testing.T) {
	for _, text := range []string{jobB + "\n", "[" + jobB} {
		synctest.Test(t, func(t *testing.T) {
			in, feed := io.Pipe()
			results, out := io.Pipe()
			defer feed.Close()
			go Run(t.Context(), succeed, in, NewStream(out, true), Options{Jobs: 4}) //nolint:errcheck // It is cut short.
			_, _ = io.WriteString(feed, text)
			line, _ := bufio.NewReader(results).ReadBytes('\n')
			expect(t, brief(t, line), "1=b")
		})
	}
}

func TestResultsBehindASlowJobWaitOnDiskAndSurviveAnInterrupt(t *testing.T) {
	for _, interrupt := range []bool{false, true} {
		scripts := append([]string{"slow"}, slices.Repeat([]string{"x"}, 6000)...)
		var want []string
		for i, script := range scripts {
			want = append(want, strconv.Itoa(i+1)+"="+script)
		}
		var buf bytes.Buffer
		out := NewStream(&buf, true)
		ctx, cancel := context.WithCancel(t.Context())
		othersDone := make(chan struct{})
		slow := service(func(ctx context.Context, script string) error {
			if script == "slow" {
				<-othersDone
			}
			return ctx.Err()
		})
		_, err := Run(ctx, slow, jobs(scripts...), out, Options{Jobs: 3, OnProgress: func(s Summary) {
			if s.Done() != len(scripts)-1 {
				return
			}
			if o := out.(*ordered); o.heldBytes > maxHeldBytes || o.spilled.size == 0 {
				t.Errorf("%d bytes in memory, %d on disk", o.heldBytes, o.spilled.size)
			}
			if interrupt {
				cancel()
				want = want[1:]
			}
			close(othersDone)
		}})
		cancel()
		if closeErr := out.Close(); closeErr != nil || (err != nil) != interrupt {
			t.Fatal(err, closeErr)
		}
		expect(t, brief(t, buf.Bytes()), want...)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestAFailedWriteEndsTheBatch(t *testing.T) {
	ran := 0
	count := service(func(context.Context, string) error { ran++; return nil })
	summary, err := Run(t.Context(), count, jobs("a", "b", "c"), NewStream(fullDisk{}, false), Options{})
	if !errors.Is(err, syscall.ENOSPC) || summary.Done() != 0 || ran != 1 {
		t.Errorf("ran %d, %+v, %v", ran, summary, err)
	}
}

func TestTheBatchWaitsOnceForAnAbsentEngine(t *testing.T) {
	for name, c := range map[string]struct {
		away, longest time.Duration
		kind          api.ErrorKind
		ok            int
	}{
		"it comes back":        {time.Minute, time.Minute + 2*time.Second, api.KindNotRun, 5},
		"it stays away":        {time.Hour, 2 * time.Minute, api.KindNotRun, 0},
		"the job may have run": {time.Minute, 0, api.KindUnknown, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			var ran atomic.Int32
			absent := service(func(context.Context, string) error {
				if time.Since(began) < c.away {
					return &api.Error{Kind: c.kind, Err: api.ErrUnavailable}
				}
				ran.Add(1)
				return nil
			})
			s, err := Run(t.Context(), absent, jobs("a", "b", "c", "d", "e"), NewStream(io.Discard, false), Options{Jobs: 2, EngineWait: 2 * time.Minute})
			if err != nil || s.Done() != 5 || s.OK != c.ok || int(ran.Load()) != c.ok || time.Since(began) > c.longest {
				t.Errorf("%s: %+v after %v: %v", name, s, time.Since(began), err)
			}
		})
	}
}

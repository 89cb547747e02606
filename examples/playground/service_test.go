package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/pool/pooltest"
)

// running is a service on a port of its own. It is drained with the test.
type running struct {
	*service
	url   string
	spans *tracetest.SpanRecorder
	drain func() error
}

func start(t *testing.T, config pool.Config) *running {
	t.Helper()
	spans := tracetest.NewSpanRecorder()
	s, err := newService(t.Context(), config, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- s.serve(ctx, listener) }()
	r := &running{s, "http://" + listener.Addr().String(), spans, sync.OnceValue(func() error { stop(); return <-served })}
	t.Cleanup(func() {
		if err := r.drain(); err != nil {
			t.Error(err)
		}
	})
	return r
}

// text returns an answer's status and body, or its error.
func text(response *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

func (r *running) post(program string) string {
	return text(http.Post(r.url+"/run", "text/plain", strings.NewReader(program)))
}

func want(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("got %s\nwant %s", got, part)
		}
	}
}

// scripted has a Python that does what its program's one word says.
func scripted(finish <-chan struct{}) *pooltest.Engine {
	e := &pooltest.Engine{OnStart: func(_ context.Context, image string) error {
		if image == "broken" {
			return errors.New("it does not start")
		}
		return nil
	}}
	e.Handle("python3", func(ctx context.Context, cmd *pooltest.Command) pooltest.Exit {
		switch program, _ := cmd.ReadFile("main.py"); string(program) {
		case "hog":
			return pooltest.OOM
		case "crash":
			return pooltest.Lost
		case "wait":
			<-finish
		}
		return pooltest.Reply(cmd.Image, 0)(ctx, cmd)
	})
	return e
}

func TestVerdictsAndLossesAreAnsweredAndMeasured(t *testing.T) {
	r := start(t, pool.Config{Engine: scripted(nil), Spec: container.Spec{Image: "v1"}})
	want(t, r.post("hog"), `200 {"status":"oom"`)
	want(t, r.post("crash"), "502")
	want(t, r.post("print"), `200 {"status":"ok","output":"v1"}`)
	want(t, r.post(strings.Repeat("x", maxProgram+1)), "400")
	want(t, text(http.Get(r.url+"/metrics")), `playground_run_seconds_count{status="oom"} 1`, "playground_refused_total 0")
	if spans := r.spans.Ended(); spans[0].Name() != "acquire" || spans[1].Name() != "exec" || !spans[1].Parent().Equal(spans[0].Parent()) || !spans[1].Parent().IsValid() {
		t.Errorf("got %s, then %s", spans[0].Name(), spans[1].Name())
	}
}

func TestOneCallerTooManyIsTurnedAwayAndADrainServesTheOthers(t *testing.T) {
	finish := make(chan struct{})
	r := start(t, pool.Config{Engine: scripted(finish), MaxSize: 1, MaxWaiting: 1})
	answers := make(chan string)
	for range 3 {
		go func() { answers <- r.post("wait") }()
	}
	want(t, <-answers, "503")

	go func() { _ = r.drain() }()                   // the clean-up checks it
	for strings.HasPrefix(r.post("print"), "503") { // until the port is closed
		time.Sleep(time.Millisecond)
	}
	close(finish)
	want(t, <-answers, "200")
	want(t, <-answers, "200")
}

func TestARolloverToABrokenImageLeavesTheOldOne(t *testing.T) {
	r := start(t, pool.Config{Engine: scripted(nil), Spec: container.Spec{Image: "v1"}})
	want(t, fmt.Sprint(r.rollOver(t.Context(), "broken")), "does not start")
	want(t, r.post("print"), "v1")
	want(t, fmt.Sprint(r.rollOver(t.Context(), "v2")), "<nil>")
	want(t, r.post("print"), "v2")
}

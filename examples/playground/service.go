package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/trace"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

const (
	maxProgram = 64 << 10
	runTimeout = 10 * time.Second
	drainTime  = 30 * time.Second
)

type service struct {
	pool      *pool.Pool
	telemetry *telemetry
}

// newService returns once the pool is warm.
func newService(ctx context.Context, config pool.Config, spans trace.TracerProvider) (*service, error) {
	t := newTelemetry(spans)
	config.Tracer = t
	p, err := pool.New(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := p.WaitReady(ctx); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	t.watch(p)
	return &service{p, t}, nil
}

// rollOver leaves the old image in service if the new one does not start.
func (s *service) rollOver(ctx context.Context, image string) error {
	config := s.pool.Config()
	config.Spec.Image = image
	return s.pool.Update(ctx, config)
}

// serve answers until ctx ends, and then drains: first the requests, since those that
// wait for a container would fail if the pool went first.
func (s *service) serve(ctx context.Context, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /run", s.run)
	mux.Handle("GET /metrics", s.telemetry.handler())
	server := &http.Server{Handler: mux, ReadTimeout: runTimeout}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	drained := make(chan error, 1)
	context.AfterFunc(ctx, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
		defer cancel()
		drained <- errors.Join(server.Shutdown(ctx), s.pool.Shutdown(ctx))
	})
	err := server.Serve(listener)
	if stop(); errors.Is(err, http.ErrServerClosed) {
		err = nil
	}
	return errors.Join(err, <-drained)
}

type answer struct {
	Status container.Status `json:"status"`
	Output string           `json:"output"`
}

func (s *service) run(w http.ResponseWriter, r *http.Request) {
	program, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxProgram))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ctx, span := s.telemetry.spans.Start(r.Context(), "POST /run")
	defer span.End()
	// The pool's own lines about this request then carry its id.
	ctx = s.pool.Config().Logger.With().Stringer("trace", span.SpanContext().TraceID()).Logger().WithContext(ctx)

	res, err := s.pool.Run(ctx, container.Cmd{
		Args: []string{"python3", "main.py"}, Files: []container.File{{Name: "main.py", Data: program}},
		Timeout: runTimeout, MergeStderr: true, MaxOutput: maxProgram,
	})
	switch {
	case err == nil: // a failure, a timeout and an OOM kill are verdicts too
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer{res.Status, string(res.Stdout)}) // fails only if the caller has gone
	case errors.Is(err, container.ErrNotRun):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "the program did not run: try again", http.StatusServiceUnavailable)
	default:
		zerolog.Ctx(ctx).Err(err).Msg("no verdict")
		http.Error(w, "the program has no verdict", http.StatusBadGateway)
	}
}

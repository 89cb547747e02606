package main

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/warmpool/warmpool/pool"
)

// telemetry is a [pool.Tracer] for OpenTelemetry and Prometheus.
type telemetry struct {
	spans    trace.Tracer
	registry *prometheus.Registry
	runs     *prometheus.HistogramVec
}

func newTelemetry(spans trace.TracerProvider) *telemetry {
	t := &telemetry{spans: spans.Tracer("playground"), registry: prometheus.NewRegistry()}
	t.runs = promauto.With(t.registry).NewHistogramVec(
		prometheus.HistogramOpts{Name: "playground_run_seconds", Help: "How long programs ran, by verdict."}, []string{"status"})
	return t
}

// watch reads the pool's own counts at each scrape.
func (t *telemetry) watch(p *pool.Pool) {
	metrics := promauto.With(t.registry)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "playground_waiting", Help: "Callers who wait for a container."},
		func() float64 { return float64(p.Stats().Waiting) })
	metrics.NewCounterFunc(prometheus.CounterOpts{Name: "playground_refused_total", Help: "Callers who were turned away."},
		func() float64 { return float64(p.Stats().Refused) })
	metrics.NewCounterFunc(prometheus.CounterOpts{Name: "playground_wait_seconds_total", Help: "Time spent on getting containers."},
		func() float64 { return p.Stats().WaitTime.Seconds() })
}

func (t *telemetry) handler() http.Handler {
	return promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{})
}

func (t *telemetry) TraceAcquireStart(ctx context.Context) context.Context {
	ctx, _ = t.spans.Start(ctx, "acquire")
	return ctx
}

func (t *telemetry) TraceAcquireEnd(ctx context.Context, data pool.TraceAcquireEndData) {
	endSpan(ctx, data.Err, attribute.String("container.id", data.ContainerID))
}

func (t *telemetry) TraceExecStart(ctx context.Context, _ pool.TraceExecStartData) context.Context {
	ctx, _ = t.spans.Start(ctx, "exec")
	return ctx
}

func (t *telemetry) TraceExecEnd(ctx context.Context, data pool.TraceExecEndData) {
	if data.Err == nil {
		t.runs.WithLabelValues(string(data.Result.Status)).Observe(data.Result.Duration.Seconds())
	}
	endSpan(ctx, data.Err, attribute.Int("process.exit.code", data.Result.ExitCode))
}

func endSpan(ctx context.Context, err error, detail attribute.KeyValue) {
	span := trace.SpanFromContext(ctx)
	if span.SetAttributes(detail); err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}

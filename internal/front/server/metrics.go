package server

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/warmpool/warmpool/internal/service/api"
)

// metrics has labels only from the code and the operator's config: a client
// cannot make new series.
type metrics struct {
	handler   http.Handler
	inFlight  prometheus.Gauge
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

func newMetrics(svc api.Workspaces) *metrics {
	m := &metrics{
		inFlight: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "warmpool_http_requests_in_flight", Help: "Requests being served, WebSockets included.",
		}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "warmpool_http_requests_total", Help: "Requests that have ended.",
		}, []string{"route", "status"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "warmpool_http_request_duration_seconds", Help: "How long requests took.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
		}, []string{"route"}),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.inFlight, m.requests, m.durations, statusCollector{svc},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	return m
}

func (m *metrics) observe(route string, status int, took time.Duration) {
	m.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
	m.durations.WithLabelValues(route).Observe(took.Seconds())
}

func (m *metrics) serve(c *call) error {
	c.status = http.StatusOK
	_ = c.control.SetWriteDeadline(time.Now().Add(c.stall))
	c.r.Header.Del("Accept") // the text format is the one in the document
	m.handler.ServeHTTP(c.w, c.r)
	return nil
}

// onDemand is the label of all pools that are named after a client's image. No
// named pool can have it.
const onDemand = "(on demand)"

// statusCollector reads the service's state at each scrape.
type statusCollector struct{ svc api.Workspaces }

// Describe sends nothing, which lets Collect send anything.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (s statusCollector) Collect(out chan<- prometheus.Metric) {
	// emit takes labels as pairs of a name and a value.
	emit := func(name, help string, value int64, labels ...string) {
		kind, fixed := prometheus.GaugeValue, prometheus.Labels{}
		if strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		for i := 0; i < len(labels); i += 2 {
			fixed[labels[i]] = labels[i+1]
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("warmpool_"+name, help, nil, fixed), kind, float64(value))
	}
	ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
	defer cancel()
	status, err := s.svc.Status(ctx)
	if err != nil {
		return // the gap shows, and the other metrics are still of use
	}
	emit("containers", "Containers of all pools and workspaces.", int64(status.Containers))
	emit("containers_max", "The limit on containers, or -1.", int64(status.MaxContainers))
	for _, state := range api.States {
		emit("workspaces", "Workspaces by state.", int64(status.Workspaces[string(state)]), "state", string(state))
	}
	for name, p := range byLabel(status.Pools) {
		emit("pool_size", "Containers of a pool.", int64(p.Size), "pool", name)
		emit("pool_idle", "Warm containers.", int64(p.Idle), "pool", name)
		emit("pool_leased", "Containers that are lent out.", int64(p.Leased), "pool", name)
		emit("pool_waiting", "Callers that wait for a container.", int64(p.Waiting), "pool", name)
		emit("pool_acquired_total", "Leases granted.", p.Acquired, "pool", name)
		emit("pool_refused_total", "Callers that got no container in time, or might not wait.", p.Refused, "pool", name)
		emit("pool_wait_milliseconds_total", "Time that callers have spent on getting a container.", p.WaitMS, "pool", name)
		emit("pool_created_total", "Containers started.", p.Created, "pool", name)
		emit("pool_create_failures_total", "Containers that failed to start.", p.CreateFailures, "pool", name)
		for cause, n := range p.Destroyed {
			emit("pool_destroyed_total", "Containers destroyed, by cause.", n, "pool", name, "cause", cause)
		}
	}
}

// byLabel adds up the pools that share a label.
func byLabel(pools []api.PoolStatus) map[string]*api.PoolStatus {
	sums := map[string]*api.PoolStatus{}
	for _, p := range pools {
		if p.Name == p.Image || strings.ContainsAny(p.Name, "/:") {
			p.Name = onDemand
		}
		sum := sums[p.Name]
		if sum == nil {
			sum = &api.PoolStatus{Destroyed: map[string]int64{}}
			sums[p.Name] = sum
		}
		sum.Size += p.Size
		sum.Idle += p.Idle
		sum.Leased += p.Leased
		sum.Waiting += p.Waiting
		sum.Acquired += p.Acquired
		sum.Refused += p.Refused
		sum.WaitMS += p.WaitMS
		sum.Created += p.Created
		sum.CreateFailures += p.CreateFailures
		for cause, n := range p.Destroyed {
			sum.Destroyed[cause] += n
		}
	}
	return sums
}

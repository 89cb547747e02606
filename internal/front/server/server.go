// Package server serves an [api.Workspaces] over HTTP. docs/reference/http.md is its manual.
//
// A route is one [route] value, from which come its handling, the checks on its
// parameters and its part of the OpenAPI document. Bodies are read by package
// api and not by huma, so that a job means the same here as in a batch.
package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/spool"
	"github.com/warmpool/warmpool/pool"
)

// The limits of a request.
const (
	maxSmallBody = 1 << 20         // JSON that holds no command
	maxLargeBody = api.MaxJobBytes // a job, a command, or input for one
	maxUpload    = 8 << 30         // a file or an archive
	maxCapture   = 64 << 20        // a stream that the server holds for a result
	// savedSizeLimit leaves an archive to the service's limit on saved files, so
	// that whatever was exported can be imported.
	savedSizeLimit = math.MaxInt64

	pingTimeout = 5 * time.Second // for Options.Ping

	defaultMaxBuffered = 1 << 30
)

// ErrShutdown is passed on to the client if it is the cause of a request's context.
var ErrShutdown = fmt.Errorf("the server has shut down, and ended the call: %w", pool.ErrClosed)

// Options configure a server.
type Options struct {
	// Token, if set, returns what must come as a bearer token with all requests but /healthz,
	// unless it is empty. It is asked for each request.
	Token func() string
	// Logger receives refusals and failures, and at debug level every request.
	Logger zerolog.Logger
	// Ping, if set, decides what /healthz answers.
	Ping func(context.Context) error
	// MaxBuffered bounds the memory of all requests and results: 1 GiB if it is
	// zero, and none if it is negative. What does not fit goes to files in SpillDir.
	MaxBuffered int64
	SpillDir    string
	// WaitInQueue gives every call the [api.HeaderQueueTimeout] of its pool's acquire timeout.
	WaitInQueue bool
	// SandboxFusion adds that program's POST /run_code.
	SandboxFusion bool
}

type server struct {
	Options
	svc     api.Workspaces
	metrics *metrics
	budget  *spool.Budget
	stall   time.Duration
	// document is the OpenAPI document, as JSON.
	document func() ([]byte, error)
	// unanswered holds a chan api.Answer for each call of a script, by its id.
	unanswered sync.Map
}

// New returns the handler of the whole API. It sets its own deadlines, so an
// [http.Server] must have no ReadTimeout or WriteTimeout.
func New(svc api.Workspaces, leases api.Leases, options Options) http.Handler {
	return newHandler(svc, leases, options, api.StallTimeout)
}

func newHandler(svc api.Workspaces, leases api.Leases, options Options, stall time.Duration) http.Handler {
	if options.Token == nil {
		options.Token = func() string { return "" }
	}
	s := &server{Options: options, svc: svc, metrics: newMetrics(svc), stall: stall}
	s.budget = spool.NewBudget(cmp.Or(options.MaxBuffered, defaultMaxBuffered), options.SpillDir)
	mux := http.NewServeMux()
	routes := slices.Concat(s.serviceRoutes(), s.jobRoutes(), s.scriptRoutes(),
		s.workspaceRoutes(), s.saveRoutes(), s.sandboxRoutes(&sandboxes{Sandboxes: svc, path: workspacePath}),
		leaseRoutes(leases), s.sandboxRoutes(&sandboxes{Sandboxes: leases, path: leasePath, suffix: "InLease"}))
	s.document = sync.OnceValues(func() ([]byte, error) { return json.Marshal(describe(routes, s.Token() != "")) })

	adapter := humago.NewAdapter(mux, "")
	allowed := map[string][]string{}
	served := slices.Clip(routes)
	if s.SandboxFusion {
		served = append(served, s.fusionRoute())
	}
	for _, rt := range served {
		method, pattern := rt.endpoint()
		allowed[pattern] = append(allowed[pattern], method)
		adapter.Handle(&huma.Operation{Method: method, Path: pattern}, func(ctx huma.Context) {
			r, w := humago.Unwrap(ctx)
			s.serve(rt, w, r)
		})
	}
	for pattern, methods := range allowed {
		allow := strings.Join(methods, ", ")
		mux.Handle(pattern, s.unrouted(func(c *call) error {
			c.w.Header().Set("Allow", allow)
			return invalid(api.ErrMethod, "use %s", allow)
		}))
	}
	notFound := s.unrouted(func(*call) error { return invalid(api.ErrNoRoute, "/openapi.json lists the routes") })
	mux.Handle("/", notFound)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The mux would redirect, and so turn a call on "a/../b" into one on "b".
		if p := r.URL.EscapedPath(); p != path.Clean(p) || !path.IsAbs(p) {
			notFound(w, r)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func (s *server) unrouted(handle func(*call) error) http.HandlerFunc {
	rt := route{id: "none", handle: handle}
	return func(w http.ResponseWriter, r *http.Request) { s.serve(rt, w, r) }
}

// serve takes a request from its admission to its line in the log.
func (s *server) serve(rt route, w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	s.metrics.inFlight.Inc()
	defer s.metrics.inFlight.Dec()
	c := newCall(w, r, s.stall, s.budget)
	defer c.close()

	err := s.admit(rt, c)
	if err == nil {
		err = c.setQueueTimeout(s.WaitInQueue)
	}
	if err == nil {
		err = rt.run(c)
	}
	var problem *api.Problem
	if err != nil {
		problem = api.NewProblem(c.explain(err))
		c.fail(problem)
	}
	s.record(rt, c, problem, time.Since(start))
	if c.broken {
		panic(http.ErrAbortHandler) // the one way to end a body as incomplete
	}
}

// statusClientGone is never sent. It is nginx's number for the same thing.
const statusClientGone = 499

func (s *server) record(rt route, c *call, problem *api.Problem, took time.Duration) {
	status, level, message := c.status, zerolog.DebugLevel, "request"
	switch {
	case problem == nil:
	case problem.Code == "internal" && (c.gone || c.r.Context().Err() != nil):
		status, problem = statusClientGone, nil
	case slices.Contains(refusals, problem.Code):
		status, level, message = problem.Status, zerolog.WarnLevel, "request refused"
	case problem.Status >= http.StatusInternalServerError || c.broken:
		status, level, message = problem.Status, zerolog.ErrorLevel, "request failed"
	default:
		status = problem.Status
	}
	s.metrics.observe(rt.id, status, took)

	line := s.Logger.WithLevel(level)
	if !line.Enabled() {
		return
	}
	line.Str("route", rt.id).Int("status", status).Str("client", c.r.RemoteAddr).Dur("took", took)
	if name := c.name(); name != "" {
		line.Str("name", fmt.Sprintf("%.128s", name))
	}
	if problem != nil {
		line.Str("code", problem.Code)
		// The complaint about a malformed body may quote it.
		if level != zerolog.DebugLevel && problem.Code != "bad_request" {
			line.Str("error", fmt.Sprintf("%.500s", problem.Detail))
		}
	}
	line.Msg(message)
}

var refusals = []string{"unauthorized", "cross_origin", "stalled", "body_too_large", "bad_request", "refused", "over_limit", "exhausted"}

// invalid returns the error for a request that is turned down unread.
func invalid(class error, format string, args ...any) error {
	return &api.Error{Kind: api.KindInvalid, Err: fmt.Errorf("%w: %w", class, fmt.Errorf(format, args...))}
}

type health struct {
	Status string `json:"status" enum:"ok"`
}

func (s *server) serviceRoutes() []route {
	return []route{
		route{id: "health", at: "GET /healthz", summary: "Say whether the server can run commands", public: true}.
			with(answer(s.health)),
		{
			id: "metrics", at: "GET /metrics", summary: "Get the metrics, for Prometheus",
			returns: content{"text/plain": nil}, handle: s.metrics.serve,
		},
		{
			id: "openapi", at: "GET /openapi.json", summary: "Get this document",
			returns: content{api.MediaJSON: typeOf[map[string]any]()},
			handle: func(c *call) error {
				document, err := s.document()
				if err != nil {
					return err
				}
				return c.send(http.StatusOK, api.MediaJSON, document)
			},
		},
		route{id: "status", at: "GET /v1/status", summary: "Describe the engine and the pools"}.
			with(answer(func(c *call) (api.Status, error) { return s.svc.Status(c.ctx()) })),
		route{id: "settings", at: "POST /v1/settings", summary: "Get the settings of a pool that can change a job's result"}.
			with(exchange(maxSmallBody, func(c *call, of api.LeaseOptions) (api.PoolSettings, error) { return s.svc.Settings(c.ctx(), of) })),
	}
}

func (s *server) health(c *call) (health, error) {
	if s.Ping != nil {
		ctx, cancel := context.WithTimeout(c.ctx(), pingTimeout)
		defer cancel()
		if err := s.Ping(ctx); err != nil {
			// Anyone may ask, so the cause goes only to the log.
			s.Logger.Warn().Err(err).Msg("health check failed")
			return health{}, fmt.Errorf("%w: see the server's log", api.ErrUnavailable)
		}
	}
	return health{Status: "ok"}, nil
}

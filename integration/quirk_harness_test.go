package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	dockerapi "github.com/docker/docker/api/types/container"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/pool"
)

// quirks make the real engine behave as one that cannot be had here, by
// changing what passes through its socket.
type quirks struct {
	// create may change a container that runs the guest, or return the engine's refusal.
	create func(*dockerapi.Config, *dockerapi.HostConfig) (refusal string)
	// securityOption is added to those that the engine reports.
	securityOption string
	// apiVersion replaces the one that it offers.
	apiVersion string
	// slowdown multiplies the time of each answer.
	slowdown int
	// answered is called before an answer is passed on, with the body of one that has created something.
	answered func(answer *http.Response, body []byte)
}

// engine returns the engine with these quirks, behind a Unix socket.
func (q quirks) engine(t *testing.T) docker.Engine {
	t.Helper()
	notOnCluster(t, "a proxy of Docker's socket")
	dir, err := os.MkdirTemp(scratch, "") // short, since it holds a socket
	check(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, "api.sock"))
	check(t, err)
	server := &http.Server{Handler: q}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	t.Cleanup(func() { server.Close() })
	return docker.Engine{Host: "unix://" + listener.Addr().String()}
}

// open returns a pool on that engine, which is closed with the test.
func (q quirks) open(t *testing.T, spec container.Spec) (*pool.Pool, error) {
	t.Helper()
	return tryPool(t, testConfig(t, pool.Config{Engine: q.engine(t), Spec: spec, MaxSize: 2}))
}

func (q quirks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if q.create != nil && strings.HasSuffix(r.URL.Path, "/containers/create") {
		if refusal := q.editCreate(r); refusal != "" {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			_ = json.NewEncoder(w).Encode(map[string]string{"message": refusal})
			return
		}
	}
	begun := time.Now()
	(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine" },
		Transport: &http.Transport{
			DisableKeepAlives: true,
			DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return engine.Dialer()(ctx) },
		},
		ModifyResponse: func(answer *http.Response) error {
			time.Sleep(time.Duration(q.slowdown-1) * min(time.Since(begun), idleAnswer))
			return q.editAnswer(answer)
		},
		ErrorLog: log.New(io.Discard, "", 0),
	}).ServeHTTP(w, r)
}

// idleAnswer is the most that an idle engine takes. Beyond it, the other tests are what is slow.
const idleAnswer = 400 * time.Millisecond

func (q quirks) editCreate(r *http.Request) (refusal string) {
	var body struct {
		*dockerapi.Config
		HostConfig  *dockerapi.HostConfig
		UnsetEnvAll bool
	}
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return err.Error()
	}
	if len(body.Entrypoint) > 1 && body.Entrypoint[0] == wire.GuestPath {
		refusal = q.create(body.Config, body.HostConfig)
	}
	text, _ := json.Marshal(body)
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(text)), int64(len(text))
	return refusal
}

func (q quirks) editAnswer(answer *http.Response) error {
	if q.answered != nil {
		var body []byte
		if answer.StatusCode == http.StatusCreated {
			body, _ = io.ReadAll(answer.Body)
			answer.Body = io.NopCloser(bytes.NewReader(body))
		}
		q.answered(answer, body)
	}
	if q.apiVersion != "" {
		answer.Header.Set("Api-Version", q.apiVersion)
	}
	if q.securityOption == "" || !strings.HasSuffix(answer.Request.URL.Path, "/info") {
		return nil
	}
	text, err := io.ReadAll(answer.Body)
	text = bytes.Replace(text, []byte(`"SecurityOptions":[`), []byte(`"SecurityOptions":["`+q.securityOption+`",`), 1)
	answer.Body = io.NopCloser(bytes.NewReader(text))
	answer.Header.Set("Content-Length", strconv.Itoa(len(text)))
	return err
}

// changing is the quirk of an engine that changes each container's settings.
func changing(change func(*dockerapi.HostConfig)) quirks {
	return quirks{create: func(_ *dockerapi.Config, host *dockerapi.HostConfig) string {
		change(host)
		return ""
	}}
}

// denying is the quirk of a security module that refuses a system call.
func denying(t *testing.T, call string) quirks {
	profile := `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["` + call + `"], "action": "SCMP_ACT_ERRNO"}]}`
	if engineKind(t) == "podman" { // it takes only a file
		name := filepath.Join(t.TempDir(), "profile.json")
		writeHostFile(t, name, profile, 0o644)
		profile = name
	}
	return changing(func(host *dockerapi.HostConfig) { host.SecurityOpt = append(host.SecurityOpt, "seccomp="+profile) })
}

// limiting is the quirk of an engine with other default ulimits.
func limiting(name string, soft, hard int64) quirks {
	return changing(func(host *dockerapi.HostConfig) {
		// With any ulimit, Podman 4 goes back to its own for these two, which it may have no right to set.
		limits := map[string]*dockerapi.Ulimit{"nproc": {Soft: 16384, Hard: 16384}, "nofile": {Soft: 4096, Hard: 4096}}
		limits[name] = &dockerapi.Ulimit{Soft: soft, Hard: hard}
		for name, limit := range limits {
			limit.Name, host.Ulimits = name, append(host.Ulimits, limit)
		}
	})
}

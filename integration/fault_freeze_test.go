package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	dockerapi "github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/pool"
)

// lateEngine hangs up on one create, and carries it out only after it has answered
// a removal of that container: the order in which a frozen engine may wake.
type lateEngine struct {
	// pick chooses the create.
	pick func(*dockerapi.Config, *dockerapi.HostConfig) bool

	mu      sync.Mutex
	name    string
	held    *http.Request
	created chan int // its status
}

func (e *lateEngine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.URL.Path, "/containers/create") && e.hold(r) {
		panic(http.ErrAbortHandler)
	}
	quirks{}.ServeHTTP(w, r)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.held != nil && r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, e.name) {
		answer := httptest.NewRecorder()
		quirks{}.ServeHTTP(answer, e.held)
		e.held = nil
		e.created <- answer.Code
	}
}

func (e *lateEngine) hold(r *http.Request) bool {
	text, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(text))
	var body struct {
		*dockerapi.Config
		HostConfig *dockerapi.HostConfig
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.name != "" || json.Unmarshal(text, &body) != nil || !e.pick(body.Config, body.HostConfig) {
		return false
	}
	e.name, e.held = r.URL.Query().Get("name"), r.Clone(context.Background())
	return true
}

func TestACreateThatTakesEffectLateIsUndone(t *testing.T) {
	t.Parallel()
	notOnCluster(t, "a proxy of Docker's socket")
	for name, pick := range map[string]func(*dockerapi.Config, *dockerapi.HostConfig) bool{
		"container": func(c *dockerapi.Config, _ *dockerapi.HostConfig) bool { return c.Labels[testLabel] != "" },
		"probe of its volumes": func(c *dockerapi.Config, host *dockerapi.HostConfig) bool {
			return c.Labels[driver.LabelOwner] == "probe" && len(host.Mounts) > 1
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name != "container" && engineKind(t) == "podman" {
				t.Skip("Podman needs none")
			}
			late := &lateEngine{pick: pick, created: make(chan int, 1)}
			server := httptest.NewServer(late)
			defer server.Close()
			spec := testConfig(t, pool.Config{Spec: container.Spec{Image: busybox, Storage: container.StorageDisk}}).Spec
			template, err := container.Prepare(t.Context(), docker.Engine{Host: "tcp://" + server.Listener.Addr().String()}, spec, container.Options{})
			check(t, err)
			_, err = template.Start(t.Context())
			wantErrorIs(t, "Start", err, container.ErrUnavailable)
			if status := <-late.created; status != http.StatusCreated {
				t.Errorf("the late create got the status %d", status)
			}
			check(t, template.Close())

			if exists(t, late.name) {
				t.Errorf("%s was left", late.name)
			}
			left, err := engine.VolumeList(t.Context(), volume.ListOptions{Filters: filters.NewArgs(filters.Arg("label", testLabel+"="+spec.Labels[testLabel]))})
			check(t, err)
			if len(left.Volumes) > 0 {
				t.Errorf("%d volumes were left", len(left.Volumes))
			}
		})
	}
}

package docker

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	clicontext "github.com/docker/cli/cli/context"
	"github.com/docker/cli/cli/context/store"
	"github.com/docker/docker/api"
	"github.com/docker/docker/api/types/versions"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// emptyHome hides the user's own settings, and returns the folder that stands for them.
func emptyHome(t *testing.T) string {
	for _, name := range []string{
		"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH", "DOCKER_API_VERSION",
		"DOCKER_AUTH_CONFIG", "CONTAINER_HOST", "REGISTRY_AUTH_FILE", "XDG_CONFIG_HOME",
	} {
		t.Setenv(name, "")
	}
	home := t.TempDir()
	for _, name := range []string{"HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "PATH"} {
		t.Setenv(name, home)
	}
	return home
}

func putFile(t *testing.T, name, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o700)); err != nil {
		t.Fatal(err)
	}
}

func wantMention(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

// versionServer answers an engine's ping and version requests.
type versionServer struct {
	host     string
	requests atomic.Int32
}

func serveVersions(t *testing.T, product, oldest, newest string) *versionServer {
	dir, err := os.MkdirTemp("", "wp") // short, since it holds a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "api.sock"))
	if err != nil {
		t.Fatal(err)
	}
	s := &versionServer{host: "unix://" + listener.Addr().String()}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		w.Header().Set("Api-Version", newest)
		asked, ok := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, "/v"), "/version")
		if ok && versions.LessThan(asked, oldest) {
			http.Error(w, "client version is too old", http.StatusBadRequest)
		} else if ok {
			fmt.Fprintf(w, `{"Components": [{"Name": %q}]}`, product)
		}
	})}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	t.Cleanup(func() { server.Close() })
	return s
}

func TestTheEngineIsFoundInTheOrderOfItsOwnCommand(t *testing.T) {
	hosts := map[string]string{"gone": "unix://" + filepath.Join(t.TempDir(), "gone")}
	for name, product := range map[string]string{"d1": "Engine", "d2": "Engine", "p1": "Podman Engine", "p2": "Podman Engine"} {
		hosts[name] = serveVersions(t, product, "1.24", "1.41").host
	}
	for name, tt := range map[string]struct {
		host, dockerHost, containerHost, context, current string
		podman                                            bool
		dockerSocket, want                                string
	}{
		"Host first":                    {host: "d1", dockerHost: "d2", want: "d1"},
		"DOCKER_HOST before a context":  {dockerHost: "d1", context: "d2", want: "d1"},
		"DOCKER_CONTEXT before current": {context: "d1", current: "d2", want: "d1"},
		"current context before socket": {current: "d1", dockerSocket: "d2", want: "d1"},
		"the default context":           {context: "default", current: "d1", dockerSocket: "d2", want: "d2"},
		"Docker's socket, then Podman":  {dockerSocket: "d1", containerHost: "p1", want: "d1"},
		"Podman's socket last":          {want: "p2"},
		"a dead Host":                   {host: "gone", dockerHost: "d1"},
		"a dead DOCKER_HOST":            {dockerHost: "gone", dockerSocket: "d1"},
		"a dead context":                {current: "gone", dockerSocket: "d1"},
		"an unknown context":            {context: "typo", dockerSocket: "d1"},
		"Podman at CONTAINER_HOST":      {podman: true, containerHost: "p1", dockerHost: "p2", want: "p1"},
		"Podman at DOCKER_HOST":         {podman: true, dockerHost: "p1", want: "p1"},
		"Podman passes over Docker":     {podman: true, dockerHost: "d1", current: "p1", dockerSocket: "p1", want: "p2"},
		"Podman, dead CONTAINER_HOST":   {podman: true, containerHost: "gone", dockerHost: "p1"},
		"Podman, dead DOCKER_HOST":      {podman: true, dockerHost: "gone"},
		"Podman, but Host is Docker":    {podman: true, host: "d1"},
	} {
		t.Run(name, func(t *testing.T) {
			home := emptyHome(t)
			contexts := store.New(filepath.Join(home, "contexts"), store.NewConfig(nil))
			for name, host := range hosts {
				endpoints := map[string]any{"docker": clicontext.EndpointMetaBase{Host: host}}
				if err := contexts.CreateOrUpdate(store.Metadata{Name: name, Endpoints: endpoints}); err != nil {
					t.Fatal(err)
				}
			}
			putFile(t, filepath.Join(home, "config.json"), fmt.Sprintf(`{"currentContext": %q}`, tt.current))
			t.Setenv("DOCKER_HOST", hosts[tt.dockerHost])
			t.Setenv("CONTAINER_HOST", hosts[tt.containerHost])
			t.Setenv("DOCKER_CONTEXT", tt.context)
			known := sockets{docker: []string{hosts["gone"]}, podman: []string{hosts["gone"], hosts["p2"]}}
			if tt.dockerSocket != "" {
				known.docker = append(known.docker, hosts[tt.dockerSocket])
			}
			client, at, err := connect(t.Context(), hosts[tt.host], tt.podman, known)
			if err == nil {
				client.Close()
			}
			if at.host != hosts[tt.want] || at.remote || (err != nil) != (tt.want == "") {
				t.Errorf("found %+v, %v; want %q", at, err, hosts[tt.want])
			}
		})
	}
}

func TestWithNoEngineTheErrorListsWhereItLooked(t *testing.T) {
	home := emptyHome(t)
	putFile(t, home+"/stale", "")
	_, _, err := connect(t.Context(), "", false, sockets{[]string{"unix://" + home + "/stale"}, []string{"unix://" + home + "/p"}})
	wantMention(t, err, home+"/stale: nothing is listening", home+"/p: no such socket", "DOCKER_HOST")
	if !errors.Is(err, driver.ErrUnavailable) {
		t.Errorf("%v is not ErrUnavailable", err)
	}
}

func TestADeniedSocketGetsItsRemedy(t *testing.T) {
	home := emptyHome(t)
	socket := strings.TrimPrefix(serveVersions(t, "Engine", "1.24", "1.41").host, "unix://")
	if err := os.Chmod(socket, 0); err != nil {
		t.Fatal(err)
	}
	_, _, err := connect(t.Context(), "unix://"+socket, false, sockets{})
	if os.Getuid() == 0 { // root is never denied
		err = errors.New(candidate{host: "unix://" + home}.diagnose(&net.OpError{Err: fs.ErrPermission}))
	}
	wantMention(t, err, "permission denied", "usermod -aG docker")
}

func TestBadSettingsAreNamed(t *testing.T) {
	home := emptyHome(t)
	t.Setenv("DOCKER_TLS_VERIFY", "1")
	for host, want := range map[string]string{
		home + "/api.sock":   "must start with unix://",
		"ftp://host.invalid": "must start with unix://",
		"ssh://":             "hostname is empty",
		"tcp://127.0.0.1:0":  "DOCKER_CERT_PATH",
	} {
		_, err := candidate{host: host, tls: tlsFromEnv}.newClient()
		wantMention(t, err, want)
	}
	putFile(t, home+"/config.json", "{")
	_, err := candidates("", false, sockets{})
	wantMention(t, err, home+"/config.json")
}

func TestTheAPIVersionIsNegotiated(t *testing.T) {
	for name, tt := range map[string]struct {
		oldest, newest, forced, want, refusal string
		requests                              int32
	}{
		"the oldest":      {oldest: "1.12", newest: "1.41", want: "1.41", requests: 1},
		"in between":      {oldest: "1.44", newest: "1.47", want: "1.47", requests: 1},
		"a newer engine":  {oldest: "1.44", newest: "1.99", want: api.DefaultVersion, requests: 2},
		"a forced one":    {oldest: "1.98", newest: "1.99", forced: "1.99", want: "1.99", requests: 1},
		"too old":         {oldest: "1.12", newest: "1.40", refusal: "is 1.40, and warmpool needs 1.41", requests: 1},
		"too new":         {oldest: "1.98", newest: "1.99", refusal: "set DOCKER_API_VERSION=1.99", requests: 2},
		"forced, too old": {oldest: "1.12", newest: "1.41", forced: "1.30", refusal: "DOCKER_API_VERSION is 1.30", requests: 1},
		"not an engine":   {refusal: "not a container engine", requests: 1},
	} {
		t.Run(name, func(t *testing.T) {
			emptyHome(t)
			t.Setenv("DOCKER_API_VERSION", tt.forced)
			server := serveVersions(t, "Engine", tt.oldest, tt.newest)
			client, _, err := connect(t.Context(), server.host, false, sockets{})
			if got := server.requests.Load(); got != tt.requests {
				t.Errorf("made %d requests, want %d", got, tt.requests)
			}
			if tt.refusal != "" {
				wantMention(t, err, tt.refusal)
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			if got := client.ClientVersion(); got != tt.want {
				t.Errorf("speaks %s, want %s", got, tt.want)
			}
		})
	}
}

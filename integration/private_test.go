package integration

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/docker/docker/client"
)

// privateEngine is an engine of one test's own, which it may stop and restart.
type privateEngine struct {
	host  string
	api   *client.Client
	kind  string // as engineKind gives it
	name  string // as hack/engine takes it
	state string
	flags string // for dockerd
}

// suiteEngine is the name of the private engine at DOCKER_HOST. It is empty for the user's own.
var suiteEngine = os.Getenv("WARMPOOL_DEV_ENGINE")

// onlyOn skips a test unless the suite runs on that private engine, as it does once in `make test`.
func onlyOn(t testing.TB, name string) {
	t.Helper()
	if suiteEngine != name || onCluster {
		t.Skip("only on " + name)
	}
}

// engineKind returns "docker", "podman" or "kubernetes".
func engineKind(t testing.TB) string {
	t.Helper()
	if onCluster {
		return "kubernetes"
	}
	version, err := engine.ServerVersion(t.Context())
	check(t, err)
	for _, component := range version.Components {
		if strings.HasPrefix(component.Name, "Podman") {
			return "podman"
		}
	}
	return "docker"
}

// newPrivateEngine starts one like the engine at DOCKER_HOST, with the named test images: "busybox", "debian".
func newPrivateEngine(t testing.TB, images ...string) *privateEngine {
	t.Helper()
	notOnCluster(t, "a Docker of its own")
	return startEngine(t, cmp.Or(suiteEngine, engineKind(t)), "", images...)
}

func startEngine(t testing.TB, name, dockerdFlags string, images ...string) *privateEngine {
	t.Helper()
	tool("install-engine", name)(t)
	state, err := os.MkdirTemp("/var/tmp", "wp") // short, since it holds sockets
	check(t, err)
	check(t, os.Chmod(state, 0o755)) // for engines that map uids
	e := &privateEngine{name: name, state: state, flags: dockerdFlags}
	e.kind, _, _ = strings.Cut(name, "-")
	t.Cleanup(func() {
		e.control(t, "purge")
		os.RemoveAll(state)
	})
	e.host = strings.TrimPrefix(e.control(t, "up"), "export DOCKER_HOST=")
	e.script(t, "load-images", images...)
	e.api, err = client.NewClientWithOpts(client.WithHost(e.host), client.WithAPIVersionNegotiation())
	check(t, err)
	t.Cleanup(func() { e.api.Close() })
	return e
}

// control runs a verb of hack/engine.
func (e *privateEngine) control(t testing.TB, verb string) string {
	t.Helper()
	return e.script(t, "engine", verb, e.name)
}

func (e *privateEngine) script(t testing.TB, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command("../hack/"+name, args...)
	cmd.Env = append(os.Environ(), "WARMPOOL_DEV_STATE="+e.state, "DOCKER_HOST="+e.host, "DOCKERD_FLAGS="+e.flags)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

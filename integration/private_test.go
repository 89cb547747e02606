package integration

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/docker/docker/client"
)

// privateEngine is an engine of one test's own, which it may stop and restart.
// It is of the same kind as the engine at DOCKER_HOST.
type privateEngine struct {
	host  string
	api   *client.Client
	state string
	kind  string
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

// newPrivateEngine starts one with the named test images: "busybox", "debian".
func newPrivateEngine(t testing.TB, images ...string) *privateEngine {
	t.Helper()
	notOnCluster(t, "a Docker of its own")
	state, err := os.MkdirTemp("/var/tmp", "wp") // short, since it holds sockets
	check(t, err)
	e := &privateEngine{state: state, kind: engineKind(t)}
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

// control runs a verb of scripts/engine.
func (e *privateEngine) control(t testing.TB, verb string) string {
	t.Helper()
	return e.script(t, "engine", verb, e.kind)
}

func (e *privateEngine) script(t testing.TB, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command("../scripts/"+name, args...)
	cmd.Env = append(os.Environ(), "WARMPOOL_DEV_STATE="+e.state, "DOCKER_HOST="+e.host)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

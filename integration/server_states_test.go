package integration

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/warmpool/warmpool/internal/service/api"
)

func (s *testServer) container(name string) string {
	s.t.Helper()
	w, err := s.Get(s.t.Context(), name)
	check(s.t, err)
	return w.Container
}

// wantProblem checks an error's status, its code and some of its causes.
func (s *testServer) wantProblem(status int, method, path, body, code string, causes ...string) {
	s.t.Helper()
	_, text := s.fetch(status, method, path, body)
	var p api.Problem
	check(s.t, json.Unmarshal([]byte(text), &p))
	if p.Code != code || slices.ContainsFunc(causes, func(c string) bool { return !slices.Contains(p.Causes, c) }) {
		s.t.Errorf("%s %s: got %s, want %s with %q", method, path, text, code, causes)
	}
}

func TestServerResumesAnUnreachableWorkspace(t *testing.T) {
	t.Parallel()
	notOnCluster(t, "a pause")
	s := startServer(t, "--image", busybox, "--min-idle", "0")
	s.create("w")
	s.sh("w", "echo unsaved >f")
	s.cli("exec", "-d", "w", "--", "sleep", "300")
	first := s.container("w")
	check(t, engine.ContainerPause(t.Context(), first))

	s.wantProblem(503, "POST", "/v1/workspaces/w/exec", `{"cmd":"true"}`, "workspace_unreachable", "container_lost")
	wantCLIText(t, s.cli("ls"), "unreachable")
	wantCLIText(t, s.cli("status"), "0 running, 0 stopped, 1 unreachable, 0 lost")
	_, metrics := s.fetch(200, "GET", "/metrics", "")
	wantCLIText(t, metrics, `warmpool_workspaces{state="unreachable"} 1`)
	s.wantProblem(400, "POST", "/v1/workspaces/w/resume", `{"forse":true}`, "bad_request")
	s.fetch(200, "POST", "/v1/workspaces/w/resume", "")
	s.cli("resume", "--force", "w")
	wantText(t, "a container that answers", s.container("w"), first)
	wantCLIText(t, s.cli("ps", "w"), "running")

	check(t, engine.ContainerKill(t.Context(), first, "KILL"))
	eventually(t, "its process is unknown", func() bool {
		out, _ := s.command("ps", "w").Output()
		return strings.Contains(string(out), "unknown  -     container_lost")
	})
	if list := s.cli("ps", "w", "--json"); strings.Contains(list, "exit_code") || !strings.Contains(list, `"ended_by":"container_lost"`) {
		t.Errorf("got %s", list)
	}
	s.cliFails("no exit code", "wait", "w", "1")
	wantText(t, "the file", s.sh("w", "cat f"), "unsaved")
}

func TestServerForceResumeGivesUpASilentContainer(t *testing.T) {
	t.Parallel()
	notOnCluster(t, "a proxy of Docker's socket")
	s, proxy := startProxiedServer(t)
	s.create("w")
	s.sh("w", "echo unsaved >f")
	first := s.container("w")
	// The engine answers, but each attempt to reconnect to this container is cut.
	var refuse func()
	refuse = func() {
		proxy.before(first+"/exec", refuse)
		proxy.cut(false)
	}
	refuse()
	s.cliFails("out of reach", "resume", "w") // while the host still dials
	wantCLIText(t, s.cli("ls"), "unreachable")
	wantText(t, "the container", s.container("w"), first)
	s.cli("resume", "--force", "w")
	if exists(t, first) {
		t.Error("the container is still there")
	}
	wantText(t, "the file", s.sh("w", "cat f"), "unsaved")
}

func startProxiedServer(t *testing.T) (*testServer, *faultProxy) {
	t.Helper()
	proxy := newFaultProxy(t)
	return startServerIn(t, []string{"DOCKER_HOST=" + proxy.engine.Host}, "--image", busybox, "--min-idle", "0"), proxy
}

func TestServerWithoutItsEngineAnswers503(t *testing.T) {
	t.Parallel()
	s, proxy := startProxiedServer(t)
	s.create("w")
	proxy.cut(true)
	s.wantProblem(503, "POST", "/v1/workspaces/w/exec", `{"cmd":"true"}`, "workspace_unreachable", "engine_unavailable", "container_lost")
	s.wantProblem(503, "PUT", "/v1/workspaces/new", "{}", "engine_unavailable")
	s.wantProblem(503, "DELETE", "/v1/workspaces/w", "", "engine_unavailable")
	proxy.cut(false)
	s.sh("w", "true")
	s.cliFails("not found", "status", "new")
}

// A create gets the same answer, but only after the minutes that a start may take.
func TestServerWithAFrozenEngineRemovesNothing(t *testing.T) {
	t.Parallel()
	s, proxy := startProxiedServer(t)
	s.create("w")
	frozen, thaw := context.WithCancel(t.Context())
	defer thaw()
	var hold func()
	hold = func() {
		if frozen.Err() == nil {
			proxy.before(" HTTP/1.1", hold)
		}
		<-frozen.Done()
	}
	proxy.before(" HTTP/1.1", hold)
	s.wantProblem(503, "DELETE", "/v1/workspaces/w", "", "engine_unavailable")
	thaw()
	s.sh("w", "true")
}

func TestServerEvictsNothingForAHealthCheckOrAClientThatLeft(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--image", busybox, "--max-size", "1", "--acquire-timeout", "none")
	s.create("stopped")
	s.create("w")
	first := s.container("w")
	s.fetch(200, "GET", "/healthz", "")
	wantText(t, "after a health check", s.container("w"), first)

	s.cli("exec", "-d", "w", "--", "sleep", "300") // so that the others must wait
	awaitWaiting := func(what string, n int) {
		t.Helper()
		eventually(t, what, func() bool {
			status, err := s.Status(t.Context())
			check(t, err)
			return status.Pools[0].Waiting == n
		})
	}
	const job = `{"cmd":"true"}`
	for _, call := range [][4]string{
		{"POST", "/v1/jobs", job, api.MediaJSON},
		{"POST", "/v1/jobs", job, api.MediaEvents},
		{"POST", "/v1/leases", "{}", api.MediaJSON},
		{"PUT", "/v1/workspaces/new", "{}", api.MediaJSON},
		{"POST", "/v1/workspaces/stopped/exec", job, api.MediaJSON},
		{"POST", "/v1/workspaces/stopped/exec", job, api.MediaEvents},
		{"POST", "/v1/workspaces/stopped/resume", "", api.MediaJSON},
	} {
		ctx, leave := context.WithCancel(t.Context())
		go func() {
			if response, err := s.request(ctx, call[0], call[1], call[2], "Accept", call[3]); err == nil {
				<-ctx.Done()
				response.Body.Close()
			}
		}()
		awaitWaiting(call[1]+" waits", 1)
		leave()
		awaitWaiting(call[1]+" waits no more", 0)
	}
	for _, args := range [][]string{{"run", "-i", "--", "cat"}, {"exec", "-i", "stopped", "--", "cat"}} { // WebSockets
		client := startLiveCLI(t, s.command(args...))
		awaitWaiting(args[0]+" waits", 1)
		check(t, client.Process.Kill())
		client.finish(t, -1)
		awaitWaiting(args[0]+" waits no more", 0)
	}

	s.cli("kill", "w", "1")
	wantText(t, "the exit code", s.cli("wait", "w", "1"), "143")
	s.fetch(200, "GET", "/healthz", "")
	s.sh("w", "true")
	wantText(t, "once it is idle", s.container("w"), first)
	s.wantProblem(http.StatusNotFound, "GET", "/v1/workspaces/new", "", "not_found")
}

func TestServerKeepsTheProcessesAndTheImageOfAStoppedWorkspace(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--allow-image", "warmpool-test/*", "--min-idle", "0")
	create := func(defaultImage string, args ...string) {
		cmd := s.command(append([]string{"create", "w"}, args...)...)
		cmd.Env = append(cmd.Env, "WARMPOOL_IMAGE="+defaultImage)
		cliOutput(t, cmd, "", 0)
	}
	create(busybox, "-e", "A=1")
	s.cli("exec", "-d", "w", "--", "sh", "-c", "echo begun; exec sleep 300")
	eventually(t, "it has begun", func() bool { return s.cli("logs", "w", "1") == "begun" })
	s.cli("stop", "w")
	wantCLIText(t, s.cli("ps", "w"), "ENDED BY", "143   stop")
	wantText(t, "its output", s.cli("logs", "-f", "w", "1"), "begun")
	wantText(t, "its exit code", s.cli("wait", "w", "1"), "143")
	s.cli("kill", "w", "1")
	wantText(t, "the container", s.container("w"), "")

	create(debian, "-e", "B=2")
	wantText(t, "its variables, and no Python", s.sh("w", "echo $A $B; ! command -v python3"), "1 2")
	s.cliFails("already exists", "create", "w", "--image", debian)
}

func TestCLIPrunesADeletedStateFolderOnRequest(t *testing.T) {
	t.Parallel()
	notOnCluster(t, "claims")
	s := startServer(t, "--image", busybox, "--min-idle", "0")
	s.create("w")
	id, volumes := s.container("w"), claimedVolumes(t, s.state)
	s.end(syscall.SIGTERM, 0)
	_, stderr := cliOutput(t, s.command("prune", "--state-dir", s.state), "", 0)
	wantCLIText(t, stderr, "looks at the local engine", "still exists")

	check(t, os.RemoveAll(s.state))
	wantCLIText(t, s.cli("prune"), "left 1 workspace", "warmpool prune --state-dir '"+s.state+"'")
	if !exists(t, id) {
		t.Fatal("the workspace was removed unasked")
	}
	wantCLIText(t, s.cli("prune", "--state-dir", t.TempDir(), "--state-dir", s.state), " too, with containers and volumes")
	wantNoVolumes(t, volumes)
}

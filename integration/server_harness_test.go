package integration

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/client"
)

// testServer is a `warmpool serve` that can be killed and started again. Its
// workspaces are removed with the test.
type testServer struct {
	*client.Client
	t                 *testing.T
	process           *liveCLI
	args, environ     []string
	state, host, mark string
}

const testToken = "not-a-secret"

func newTestServer(t *testing.T, args []string) *testServer {
	t.Helper()
	s := &testServer{t: t, mark: newMark(t)}
	s.args = slices.Concat([]string{"serve", "--pull", "never", "--image", debian, "--label", testLabel + "=" + s.mark}, clusterFlags(), args)
	return s
}

func startServer(t *testing.T, args ...string) *testServer {
	t.Helper()
	return startServerIn(t, nil, args...)
}

// startServerIn adds to the server's environment.
func startServerIn(t *testing.T, environ []string, args ...string) *testServer {
	t.Helper()
	state, err := os.MkdirTemp(scratch, "s") // short, since it holds the socket
	check(t, err)
	s := newTestServer(t, args)
	s.state, s.environ = state, environ
	s.start()
	t.Cleanup(func() {
		if s.process.ProcessState != nil {
			s.start()
		}
		list, err := s.List(context.Background())
		check(t, err)
		for _, w := range list {
			check(t, s.Delete(context.Background(), w.Name))
		}
		s.end(syscall.SIGTERM, 0)
	})
	return s
}

// startKillableServer saves only when told to. It keeps no spare, since one that
// is starting when its host is killed lingers for a while.
func startKillableServer(t *testing.T, args ...string) *testServer {
	t.Helper()
	return startServer(t, append(args, "--min-idle", "0", "--checkpoint-quiet", "none", "--checkpoint-interval", "none")...)
}

func (s *testServer) start() {
	s.t.Helper()
	cmd := exec.Command(cliBinary(s.t), s.args...)
	cmd.Env = slices.Concat(os.Environ(), s.environ, []string{"WARMPOOL_STATE_DIR=" + s.state, "WARMPOOL_TOKEN=" + testToken})
	s.process = startLiveCLI(s.t, cmd)
	s.process.stdout.await(s.t, "\n", 1)
	s.host = strings.TrimSpace(s.process.stdout.String())
	var err error
	s.Client, err = client.New(s.host, testToken)
	check(s.t, err)
}

func (s *testServer) end(sig os.Signal, code int) {
	s.t.Helper()
	s.Close()
	check(s.t, s.process.Process.Signal(sig))
	s.process.finish(s.t, code)
}

func (s *testServer) env() []string {
	return []string{"WARMPOOL_HOST=" + s.host, "WARMPOOL_TOKEN=" + testToken, "WARMPOOL_IMAGE="}
}

// command prepares a client's command line.
func (s *testServer) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), cliBinary(s.t), args...)
	cmd.Env = append(os.Environ(), s.env()...)
	return cmd
}

// cli returns the trimmed stdout of a command that must succeed.
func (s *testServer) cli(args ...string) string {
	s.t.Helper()
	stdout, _ := cliOutput(s.t, s.command(args...), "", 0)
	return strings.TrimSpace(stdout)
}

// cliFails checks that a command exits with 125, and names the cause.
func (s *testServer) cliFails(cause string, args ...string) {
	s.t.Helper()
	_, stderr := cliOutput(s.t, s.command(args...), "", 125)
	wantCLIText(s.t, stderr, cause)
}

func (s *testServer) create(name string) {
	s.t.Helper()
	_, err := s.Create(s.t.Context(), name, api.WorkspaceOptions{})
	check(s.t, err)
}

func shell(script string) api.Command { return api.Command{Cmd: container.Shell(script).Args} }

// sh returns the trimmed stdout of a script that must succeed.
func (s *testServer) sh(name, script string) string {
	s.t.Helper()
	res, err := s.Sandbox(name).Exec(s.t.Context(), api.Exec{Command: shell(script)}, api.Streams{})
	check(s.t, err)
	if res.Status != container.StatusOK {
		s.t.Fatalf("%s\nended %s: %s%s", script, res.Status, res.Stdout, res.Stderr)
	}
	return strings.TrimSpace(res.Stdout)
}

// request speaks plain HTTP, with the token unless header, in pairs, replaces it.
func (s *testServer) request(ctx context.Context, method, path, body string, header ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+testToken)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	network, address, _ := strings.Cut(strings.Replace(s.host, "http:", "tcp:", 1), "://")
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return net.Dial(network, address) },
	}
	return transport.RoundTrip(request)
}

// fetch returns the header and the body of an answer that must have this status.
func (s *testServer) fetch(status int, method, path, body string, header ...string) (http.Header, string) {
	s.t.Helper()
	response, err := s.request(s.t.Context(), method, path, body, header...)
	check(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(s.t, err)
	if response.StatusCode != status {
		s.t.Errorf("%s %.80s: got %s, want %d: %.300s", method, path, response.Status, status, text)
	}
	return response.Header, string(text)
}

func writeHostFile(t *testing.T, name, text string, mode os.FileMode) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(name), 0o755))
	check(t, os.WriteFile(name, []byte(text), mode))
}

func readHostFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	check(t, err)
	return string(text)
}

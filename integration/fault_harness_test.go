package integration

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	dockerapi "github.com/docker/docker/api/types/container"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/pool"
)

// faultProxy stands between a pool and the engine, on loopback.
type faultProxy struct {
	engine docker.Engine

	mu      sync.Mutex
	conns   []net.Conn
	down    bool
	trigger string
	action  func()
	// silenced counts the streams that are yet to end in place of their guest's greeting.
	silenced atomic.Int32
}

func newFaultProxy(t *testing.T) *faultProxy {
	t.Helper()
	notOnCluster(t, "a proxy of Docker's socket")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &faultProxy{engine: docker.Engine{Host: "tcp://" + listener.Addr().String()}}
	t.Cleanup(func() {
		listener.Close()
		p.cut(true)
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(conn)
		}
	}()
	return p
}

func (p *faultProxy) serve(front net.Conn) {
	defer front.Close()
	back, err := engine.Dialer()(context.Background())
	if err != nil {
		return
	}
	defer back.Close()
	p.mu.Lock()
	p.conns = append(p.conns, front, back)
	down := p.down
	p.mu.Unlock()
	if down {
		return
	}
	go func() {
		defer front.Close()
		_, _ = io.Copy(silencer{front, p}, back)
	}()
	_, _ = io.Copy(back, io.TeeReader(front, p))
}

// silencer passes on the engine's answers.
type silencer struct {
	io.Writer
	proxy *faultProxy
}

func (s silencer) Write(data []byte) (int, error) {
	if bytes.HasSuffix(data, fmt.Appendf(nil, "warmpool %d\n", wire.Version)) && s.proxy.silenced.Add(-1) >= 0 {
		return 0, io.EOF
	}
	return s.Writer.Write(data)
}

// Write sees what is on its way to the engine.
func (p *faultProxy) Write(data []byte) (int, error) {
	action := func() {}
	p.mu.Lock()
	if p.action != nil && bytes.Contains(data, []byte(p.trigger)) {
		action, p.action = p.action, nil
	}
	p.mu.Unlock()
	action()
	return len(data), nil
}

// before calls action once, before a request that holds trigger is passed on.
func (p *faultProxy) before(trigger string, action func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trigger, p.action = trigger, action
}

// cut closes every connection, and with stayDown each new one until the next cut.
func (p *faultProxy) cut(stayDown bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.conns, p.down = nil, stayDown
}

// containerFaults are the ways in which others take a container away.
var containerFaults = func() map[string]func(ctx context.Context, id string) error {
	faults := map[string]func(context.Context, string) error{"removed": removeOutside}
	if !onCluster {
		faults["killed"] = func(ctx context.Context, id string) error { return engine.ContainerKill(ctx, id, "KILL") }
		faults["paused"] = func(ctx context.Context, id string) error { return engine.ContainerPause(ctx, id) }
	}
	return faults
}()

func (e *privateEngine) newPool(t *testing.T, config pool.Config) *pool.Pool {
	t.Helper()
	config.Engine, config.Spec = docker.Engine{Host: e.host}, container.Spec{Image: busybox}
	return newPool(t, config)
}

func (e *privateEngine) cliCommand(t *testing.T, subcommand string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := cliCommand(t, subcommand, args...)
	cmd.Env = append(cmd.Env, "DOCKER_HOST="+e.host, "WARMPOOL_IMAGE="+busybox)
	return cmd
}

func (e *privateEngine) containers(t *testing.T) []dockerapi.Summary {
	t.Helper()
	found, err := e.api.ContainerList(t.Context(), dockerapi.ListOptions{All: true})
	check(t, err)
	return found
}

// liveCLI is a warmpool command that runs while the test goes on.
type liveCLI struct {
	*exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr liveText
}

func startLiveCLI(t *testing.T, cmd *exec.Cmd) *liveCLI {
	t.Helper()
	stdin, err := cmd.StdinPipe()
	check(t, err)
	c := &liveCLI{Cmd: cmd, stdin: stdin}
	cmd.Stdout, cmd.Stderr = &c.stdout, &c.stderr
	check(t, cmd.Start())
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("stdout: %.2000s\nstderr: %s", &c.stdout, &c.stderr)
		}
	})
	return c
}

func (c *liveCLI) submit(t *testing.T, scripts ...string) {
	t.Helper()
	for _, script := range scripts {
		_, err := io.WriteString(c.stdin, jobLines(t, map[string]any{"cmd": script}))
		check(t, err)
	}
}

// finish ends the input and waits for the exit code, which is -1 for a signal.
func (c *liveCLI) finish(t *testing.T, code int) {
	t.Helper()
	c.stdin.Close()
	if err := c.Wait(); c.ProcessState.ExitCode() != code {
		t.Fatalf("%v, want exit code %d", err, code)
	}
}

// liveText can be read while it is written.
type liveText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *liveText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *liveText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *liveText) await(t *testing.T, part string, count int) {
	t.Helper()
	eventually(t, "the output has "+part, func() bool { return strings.Count(l.String(), part) >= count })
}

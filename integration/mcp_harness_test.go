package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

var mcpVenv = tool("venv", "testdata/mcp/requirements.txt")

// mcpSetup describes a `warmpool mcp` that can be started many times.
type mcpSetup struct {
	state, mark string
	args, env   []string
	mode        string // how the client negotiates: "auto" or "legacy"
}

func newMCPSetup(t *testing.T, args ...string) mcpSetup {
	s := mcpSetup{state: t.TempDir(), mark: newMark(t), mode: "auto"}
	s.args = slices.Concat([]string{"--pull", "never", "--label", testLabel + "=" + s.mark}, clusterFlags(), args)
	s.env = []string{"WARMPOOL_IMAGE=" + debian, "WARMPOOL_HOST=", "WARMPOOL_STATE_DIR=" + s.state}
	return s
}

// mcpClient is the official Python client, with a server of its own.
type mcpClient struct {
	t       *testing.T
	cmd     *exec.Cmd
	calls   io.WriteCloser
	answers *json.Decoder
	stderr  liveText
	pidFile string
	tools   []mcpTool
}

type mcpTool struct {
	Name, Description string
	InputSchema       struct{ Required []string }
	Annotations       struct {
		ReadOnlyHint    bool
		DestructiveHint *bool
	}
}

type mcpResult struct {
	IsError  bool
	Progress int // how many reports came first
	Content  []struct {
		Text, MIMEType string
		Data           []byte
	}
}

func (r mcpResult) text() string {
	var parts []string
	for _, content := range r.Content {
		parts = append(parts, content.Text)
	}
	return strings.Join(parts, "\n")
}

func (s mcpSetup) start(t *testing.T, args ...string) *mcpClient {
	t.Helper()
	python := filepath.Join(mcpVenv(t), "bin", "python")
	c := &mcpClient{t: t, pidFile: filepath.Join(t.TempDir(), "pid")}
	server := []string{"/bin/sh", "-c", `echo $$ >"$0" && exec "$@"`, c.pidFile, cliBinary(t), "mcp"}
	c.cmd = exec.Command(python, slices.Concat([]string{"testdata/mcp/client.py", s.mode}, server, s.args, args)...)
	c.cmd.Env, c.cmd.Stderr = append(os.Environ(), s.env...), &c.stderr
	var err error
	c.calls, err = c.cmd.StdinPipe()
	check(t, err)
	stdout, err := c.cmd.StdoutPipe()
	check(t, err)
	c.answers = json.NewDecoder(stdout)
	check(t, c.cmd.Start())
	t.Cleanup(func() { c.end(syscall.SIGTERM) })

	var listed struct{ Tools []mcpTool }
	c.receive(&listed)
	c.tools = listed.Tools
	return c
}

func (c *mcpClient) description(tool string) string {
	return c.tools[slices.IndexFunc(c.tools, func(each mcpTool) bool { return each.Name == tool })].Description
}

// subtest lends the client, which is slow to start, to a test of its own.
func (c *mcpClient) subtest(name string, test func(*testing.T, *mcpClient)) {
	parent := c.t
	defer func() { c.t = parent }()
	parent.Run(name, func(t *testing.T) {
		c.t = t
		test(t, c)
	})
}

func (c *mcpClient) receive(into any) {
	c.t.Helper()
	defer time.AfterFunc(waitTimeout, func() { _ = c.cmd.Process.Kill() }).Stop()
	if err := c.answers.Decode(into); err != nil {
		c.t.Fatalf("no answer from the client: %v\n%s", err, &c.stderr)
	}
}

// call takes the tool's arguments as names and values in turn.
func (c *mcpClient) call(tool string, pairs ...any) (result mcpResult) {
	c.t.Helper()
	arguments := map[string]any{}
	for pair := range slices.Chunk(pairs, 2) {
		arguments[fmt.Sprint(pair[0])] = pair[1]
	}
	check(c.t, json.NewEncoder(c.calls).Encode(map[string]any{"name": tool, "arguments": arguments}))
	c.receive(&result)
	return result
}

// ok returns the text of a call that must succeed.
func (c *mcpClient) ok(tool string, pairs ...any) string {
	c.t.Helper()
	result := c.call(tool, pairs...)
	if result.IsError {
		c.t.Fatalf("%s %.200v: %s", tool, pairs, result.text())
	}
	return result.text()
}

// fails returns the text of a call that must be a tool error.
func (c *mcpClient) fails(tool string, pairs ...any) string {
	c.t.Helper()
	result := c.call(tool, pairs...)
	if !result.IsError {
		c.t.Fatalf("%s %.200v succeeded: %.200s", tool, pairs, result.text())
	}
	return result.text()
}

func (c *mcpClient) run(command string) string {
	c.t.Helper()
	return c.ok("run_command", "command", command)
}

// end signals the server, and waits until it and the client have gone. Unlike the
// client's own close, which soon turns to SIGKILL, it lets a slow machine finish.
func (c *mcpClient) end(sig os.Signal) {
	c.t.Helper()
	if c.cmd.ProcessState != nil {
		return
	}
	defer func() {
		c.calls.Close()
		_ = c.cmd.Wait() // it may complain that its server has gone
	}()
	text, err := os.ReadFile(c.pidFile)
	check(c.t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	check(c.t, err)
	server, err := os.FindProcess(pid)
	check(c.t, err)
	check(c.t, server.Signal(sig))
	eventually(c.t, "the server has gone", func() bool { return server.Signal(syscall.Signal(0)) != nil })
}

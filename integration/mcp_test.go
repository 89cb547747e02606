package integration

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestMCPTools(t *testing.T) {
	t.Parallel()
	checkMCPTools(t, newMCPSetup(t).start(t))
}

func checkMCPTools(t *testing.T, c *mcpClient) {
	for name, required := range map[string]string{"run_command": "command", "read_file": "path"} {
		i := slices.IndexFunc(c.tools, func(tool mcpTool) bool { return tool.Name == name })
		if i < 0 || !slices.Equal(c.tools[i].InputSchema.Required, []string{required}) {
			t.Errorf("%s must need only %s: %+v", name, required, c.tools)
		}
	}
	checkMCPCommands(t, c)
	wantText(t, "a script", c.ok("run_script", "language", "python", "input", []int{1, 2}, "source", "def main(x):\n print('hi')\n return sum(x)"), "hi\n[returned: 3]")
	checkMCPFiles(t, c)
	checkMCPProcesses(t, c)
}

func checkMCPCommands(t *testing.T, c *mcpClient) {
	wantText(t, "a failure", c.run("mkdir sub; cd sub; export K='a b'; echo out; echo err >&2; exit 3"), "out\nerr\n[exit code 3]")
	wantText(t, "shell state", c.run(`[[ -n $K ]] && echo "$PWD $K"; cd ..`), "/workspace/sub a b\n[exit code 0]")
	wantText(t, "odd bytes", c.run(`printf 'a\0\377é'`), `a\x00\xffé`+"\n[exit code 0]")
	wantCLIText(t, c.run("head -c 999 /dev/zero"), "999 bytes of binary data")
	wantCLIText(t, c.ok("run_command", "command", "sleep 300", "timeout_seconds", 0.1), "timed out after 100ms")
	long := c.run("seq 100000 | tee long")
	wantCLIText(t, long, "1\n2\n3\n", "[564319 bytes cut here.", "read_file", "99999\n100000\n[exit code 0]")
	if len(long) > 25_000 {
		t.Errorf("got %d bytes", len(long))
	}
	wantCLIText(t, c.fails("run_command"), "command")
	wantCLIText(t, c.fails("run_command", "command", " "), "empty")
	wantCLIText(t, c.fails("run_command", "command", "a\x00"), "NUL")
	wantCLIText(t, c.fails("run_command", "command", "true", "timeout_seconds", -1), "timeout_seconds")
}

func checkMCPFiles(t *testing.T, c *mcpClient) {
	const name = "new/it's $HOME.sh"
	c.ok("write_file", "path", name, "content", "one\ntwo 100%\none\n")
	c.run("chmod 755 new/*")
	wantCLIText(t, c.fails("edit_file", "path", name, "old_string", "one", "new_string", "1"), "more than once")
	wantCLIText(t, c.ok("edit_file", "path", name, "old_string", "two", "new_string", "zwölf"), "line 2")
	wantText(t, "the file", c.ok("read_file", "path", name), "one\nzwölf 100%\none\n")
	wantText(t, "the folder", c.ok("list_files", "path", "new"), "file 755 20 it's $HOME.sh\n")
	wantCLIText(t, c.fails("read_file", "path", "absent"), "absent", "no such file")
	wantCLIText(t, c.fails("read_file", "path", "/bin/true"), "not UTF-8 text")

	wantCLIText(t, c.ok("read_file", "path", "long"), "1\n2\n", "start_line 2680", "100000\n")
	c.run("seq 2000000 >huge")
	wantText(t, "a range", c.ok("read_file", "path", "huge", "start_line", 2680, "line_count", 2), "2680\n2681\n")
	wantCLIText(t, c.fails("edit_file", "path", "huge", "old_string", "2000000", "new_string", ""), "too large")

	c.run(`rm huge; printf '\211PNG\r\n\032\n\0\1' >plot`)
	if image := c.call("read_file", "path", "plot").Content[0]; image.MIMEType != "image/png" || !bytes.Equal(image.Data, []byte("\x89PNG\r\n\x1a\n\x00\x01")) {
		t.Errorf("got the image %+v", image)
	}
}

func checkMCPProcesses(t *testing.T, c *mcpClient) {
	wantText(t, "start", c.ok("start_process", "command", `while read -r line; do echo "$K: $line"; done; sleep 300`), "Started process 1.")
	wantText(t, "a wait in vain", c.ok("read_process", "id", 1, "wait_seconds", 0.05), "[no new output; process 1 is running]")
	for _, line := range []string{"x\n", "y\n"} {
		c.ok("write_process", "id", 1, "input", line, "close_stdin", line == "y\n")
		wantText(t, "new output", c.ok("read_process", "id", 1, "wait_seconds", 50), "a b: "+line+"[process 1 is running]")
	}
	wantCLIText(t, c.ok("list_processes"), "process 1 is running", "while read")
	wantCLIText(t, c.ok("stop_process", "id", 1), "has ended with exit code 143")
	wantCLIText(t, c.ok("read_process", "id", 1, "offset", 0), "a b: x\na b: y\n", "[process 1 has ended")
	wantCLIText(t, c.fails("read_process", "id", 9), "list_processes")

	c.ok("start_process", "command", "seq 300000")
	eventually(t, "it has ended", func() bool { return strings.Contains(c.ok("list_processes"), "process 2 has ended") })
	wantCLIText(t, c.ok("read_process", "id", 2), "[940319 earlier bytes are no longer kept]", "offset 952607", "300000\n")
}

func TestMCPNamedWorkspaceComesBack(t *testing.T) {
	t.Parallel()
	setup := newMCPSetup(t, "--name", "notes", "--image", busybox)
	setup.mode = "legacy"
	c := setup.start(t)
	c.run("echo kept >f; export K=v")

	twin := setup.start(t)
	wantCLIText(t, twin.fails("list_files"), "in use by another process", "--name notes")
	c.end(syscall.SIGTERM)
	if left := marked(t, setup.mark); len(left) > 0 {
		t.Errorf("%d containers are left", len(left))
	}
	wantCLIText(t, twin.ok("read_file", "path", "f"), "kept\n", "[notice: the workspace was restored")

	twin.ok("start_process", "command", "sleep 300")
	twin.end(syscall.SIGKILL)
	c = setup.start(t)
	wantText(t, "after SIGKILL", c.run("cat f"), "kept\n[exit code 0]")
	wantCLIText(t, c.ok("list_processes"), "process 1 is running")
}

func TestMCPTemporaryWorkspaceLeavesNothing(t *testing.T) {
	t.Parallel()
	setup := newMCPSetup(t, "--image", busybox)
	folders := func() []string {
		found, err := filepath.Glob(filepath.Join(setup.state, "mcp-tmp", "*"))
		check(t, err)
		return found
	}
	killed := setup.start(t)
	killed.run("touch mine")
	volumes := claimedVolumes(t, setup.state)
	other := setup.start(t)
	wantText(t, "another server's files", other.ok("list_files"), "[the folder is empty]")
	wantCLIText(t, other.description("run_command"), "is temporary")
	killed.end(syscall.SIGKILL)
	eventually(t, "its folder and container have gone", func() bool { return len(folders()) == 1 && len(marked(t, setup.mark)) == 1 })
	wantNoVolumes(t, volumes)

	// A server, which has no janitor, stands for an mcp whose janitor was killed too.
	abandoned := filepath.Join(setup.state, "mcp-tmp", "mcp-abandoned")
	dead := newTestServer(t, []string{"--image", busybox, "--min-idle", "0"})
	dead.state = t.TempDir()
	dead.args = append(dead.args, "--state-dir", abandoned, "--listen", "127.0.0.1:0")
	dead.start()
	dead.fetch(200, "PUT", "/v1/workspaces/w", `{"temporary":true}`)
	volumes = claimedVolumes(t, setup.state)
	dead.end(syscall.SIGKILL, -1)
	for _, folder := range folders() {
		check(t, os.Chtimes(folder, time.Time{}, time.Now().Add(-time.Hour)))
	}
	next := setup.start(t)
	next.run("true")
	next.end(syscall.SIGTERM)
	if left := folders(); len(left) != 1 {
		t.Errorf("want only the live server's folder, got %q", left)
	}
	other.end(syscall.SIGTERM)
	if left := folders(); len(left) != 0 {
		t.Errorf("%q is left", left)
	}
	wantNoVolumes(t, volumes)
	eventually(t, "the abandoned container has gone", func() bool { return len(marked(t, dead.mark)) == 0 })
}

func TestMCPTellsWhatSurvivedItsContainer(t *testing.T) {
	t.Parallel()
	notOnCluster(t, "claims, and a pause")
	setup := newMCPSetup(t, "--image", busybox)
	c := setup.start(t)
	c.run("echo unsaved >f")
	c.ok("start_process", "command", "sleep 300")
	id := marked(t, setup.mark)[0].ID
	check(t, engine.ContainerPause(t.Context(), id))
	wantCLIText(t, c.fails("run_command", "command", "true"), "out of reach", "Nothing has been removed", "resume_workspace unpauses")
	wantText(t, "a resume", c.ok("resume_workspace"), "The sandbox is running.")
	wantText(t, "a forced one", c.ok("resume_workspace", "force", true), "The sandbox is running.")
	wantCLIText(t, c.ok("list_processes"), "process 1 is running")

	check(t, removeOutside(t.Context(), id))
	wantCLIText(t, c.ok("read_file", "path", "f"), "unsaved\n", "[notice: the workspace runs in a new container")
	wantCLIText(t, c.ok("read_process", "id", 1), "process 1 has ended", "its container died")

	id = marked(t, setup.mark)[0].ID
	go func() {
		for t.Context().Err() == nil {
			if _, err := engine.ContainerStatPath(t.Context(), id, "/workspace/begun"); err == nil {
				_ = engine.ContainerKill(t.Context(), id, "KILL") // or else the command's timeout fails the test
				return
			}
			time.Sleep(20 * time.Millisecond)
		}
	}()
	wantCLIText(t, c.fails("run_command", "command", "touch begun; sleep 300"), "may have run", "are intact", "no resume is needed")
	wantCLIText(t, c.run("ls"), "begun\nf\n")
}

func TestMCPLosesNothingWhenItsLastSaveFails(t *testing.T) {
	notOnCluster(t, "a long test that no engine can affect")
	t.Parallel()
	setup := newMCPSetup(t, "--name", "w")
	c := setup.start(t, "--image", busybox)
	wantCLIText(t, c.description("write_file"), `lasts under the name "w"`)
	c.run("true")
	temp := filepath.Join(setup.state, "mcp", "w", "tmp")
	check(t, os.RemoveAll(temp))
	writeHostFile(t, temp, "not a folder", 0o600)
	c.run("echo unsaved >f")
	c.end(syscall.SIGTERM)
	wantCLIText(t, c.stderr.String(), "nothing is removed")

	c = setup.start(t) // with another default image
	wantCLIText(t, c.run("cat f"), "unsaved\n")
	c.end(syscall.SIGTERM)
	c = setup.start(t)
	wantCLIText(t, c.run("cat f; command -v python3"), "unsaved\n[exit code 1")
	c.end(syscall.SIGTERM)
	wantCLIText(t, setup.start(t, "--image", debian).fails("list_files"), "already exists", busybox, "another --name")
}

func TestMCPTellsOfALostWorkspaceAndResumesIt(t *testing.T) {
	t.Parallel()
	setup := newMCPSetup(t, "--name", "w", "--image", busybox, "--storage", "memory")
	c := setup.start(t)
	c.run("touch saved")
	c.end(syscall.SIGTERM)
	c = setup.start(t)
	c.run("true")
	check(t, containerFaults["removed"](t.Context(), marked(t, setup.mark)[0].ID))

	told := c.fails("run_command", "command", "true")
	wantCLIText(t, told, "lost", "resume_workspace", "its last save, of 2")
	if strings.Contains(told, "warmpool resume") {
		t.Errorf("a model cannot do that: %s", told)
	}
	wantCLIText(t, c.ok("resume_workspace"), "restored")
	wantText(t, "the files", c.run("ls"), "saved\n[exit code 0]")
}

func TestMCPAnswersWhileTheEngineDoesNot(t *testing.T) {
	t.Parallel()
	proxy := newFaultProxy(t)
	setup := newMCPSetup(t, "--image", busybox)
	setup.env = append(setup.env, "DOCKER_HOST="+proxy.engine.Host)
	reached, release := make(chan struct{}), make(chan struct{})
	proxy.before("/images/", func() { close(reached); <-release })

	c := setup.start(t) // the handshake and the list of tools
	select {
	case <-reached:
	case <-time.After(waitTimeout):
		t.Fatal("the image was never asked for")
	}
	proxy.cut(true)
	close(release)
	wantCLIText(t, c.fails("run_command", "command", "true"), "could not start", "tell them")
	proxy.cut(false)
	wantText(t, "once it is back", c.run("echo up"), "up\n[exit code 0]")
}

func TestMCPEndsWithItsInputEvenDuringACommand(t *testing.T) {
	t.Parallel()
	cmd := cliCommand(t, "mcp", "--image", busybox, "--state-dir", t.TempDir(), "--log-level", "debug")
	c := startLiveCLI(t, cmd)
	send := func(rest string) {
		_, err := io.WriteString(c.stdin, `{"jsonrpc":"2.0",`+rest+"}\n")
		check(t, err)
	}
	const call = `"id":%d,"method":"tools/call","params":{"name":"run_command","arguments":{"command":%q,"timeout_seconds":3000}}`
	send(`"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)
	send(`"method":"notifications/initialized"`)
	send(fmt.Sprintf(call, 2, "touch begun; sleep 3000"))
	send(fmt.Sprintf(call, 3, "until [ -e begun ]; do sleep 0.01; done"))
	c.stdout.await(t, "exit code 0", 1)
	defer time.AfterFunc(waitTimeout, func() { _ = c.Process.Kill() }).Stop()
	c.finish(t, 0)
	for line := range strings.Lines(c.stdout.String()) {
		if !strings.HasPrefix(line, `{"jsonrpc":"2.0"`) {
			t.Errorf("stdout holds %q", line)
		}
	}
}

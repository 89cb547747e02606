package integration

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestCLIWorksWithAWorkspace(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.cli("create", "demo", "-e", "GREETING=hello")
	wantText(t, "the environment", s.cli("exec", "-e", "A=1", "demo", "--cwd", "/tmp", "--", "sh", "-c", "echo $GREETING $A $PWD"), "hello 1 /tmp")
	wantText(t, "the program's own flags", s.cli("exec", "demo", "echo", "--json", "-d"), "--json -d")
	cliOutput(t, s.command("exec", "demo", "--", "sh", "-c", "exit 7"), "", 7)
	cliOutput(t, s.command("exec", "demo", "--timeout", "100ms", "--", "sleep", "300"), "", 124)
	s.cli("exec", "-t", "demo", "--", "sh", "-c", "exec </dev/null >/dev/null 2>&1; sleep 0.2") // it is not hung up
	stdout, _ := cliOutput(t, s.command("exec", "-i", "--json", "demo", "--", "cat"), "in", 0)
	wantCLIText(t, stdout, `"stdout":"in"`)

	s.cli("exec", "--shell", "demo", "--", "python3 -m venv --without-pip env && . env/bin/activate && mkdir app && cd app")
	wantText(t, "the shell's state", s.cli("exec", "--shell", "demo", "--", "echo $PWD; command -v python"), "/workspace/app\n/workspace/env/bin/python")
	wantText(t, "words stay words", s.cli("exec", "--shell", "demo", "--", "echo", "$PWD; *"), "$PWD; *")

	s.cli("snapshot", "demo", "base")
	s.cli("create", "third", "--from", "base")
	s.cli("create", "third", "--from", "base")
	s.cliFails("exists", "create", "demo", "--from", "base")
	s.cli("fork", "demo", "second")
	s.cli("stop", "demo")
	wantText(t, "a stopped workspace's processes", s.cli("ps", "demo", "--json"), "[]")
	wantCLIText(t, s.cli("ls"), "demo    stopped", "second  running", "third   running")
	wantCLIText(t, s.cli("status"), "2 running, 1 stopped", debian)
	wantCLIText(t, s.cli("status", "demo", "--json"), `"state":"stopped"`)
	wantCLIText(t, s.cli("snapshots"), "base")
	stdout, stderr := cliOutput(t, s.command("exec", "demo", "--", "ls"), "", 0)
	wantText(t, "the files", stdout, "app\nenv\n")
	wantCLIText(t, stderr, "restored")

	s.cliFails("absent", "rm", "absent", "second", "third")
	s.cli("rm", "--snapshot", "base")
	wantText(t, "what is left", s.cli("snapshots", "--json"), "[]")
	s.cliFails("second", "status", "second")
}

func TestCLIReachesABackgroundServer(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.create("w")
	s.sh("w", "echo page > index.html")
	wantText(t, "the ID", s.cli("exec", "-d", "w", "--", "python3", "-um", "http.server", "8000"), "1")
	logs := startLiveCLI(t, s.command("logs", "-f", "w", "1"))
	logs.stdout.await(t, "Serving HTTP", 1)

	forward := startLiveCLI(t, s.command("forward", "w", "0:8000"))
	forward.stdout.await(t, "\n", 1)
	for range 3 {
		response, err := http.Get("http://" + strings.TrimSpace(forward.stdout.String()))
		check(t, err)
		page, err := io.ReadAll(response.Body)
		check(t, err)
		response.Body.Close()
		wantText(t, "the page", string(page), "page\n")
	}
	check(t, forward.Process.Signal(os.Interrupt))
	forward.finish(t, 130)
	wantText(t, "forward's complaints", forward.stderr.String(), "")

	wantCLIText(t, s.cli("ps", "w"), "running", "http.server")
	wantCLIText(t, s.cli("logs", "w", "1"), "GET / ")
	s.cliFails("NOSUCH", "kill", "--signal", "NOSUCH", "w", "1")
	s.cli("kill", "w", "1")
	logs.finish(t, 0)
	wantCLIText(t, s.cli("ps", "w", "--json"), `"exit_code":143`)
	s.cliFails("9", "logs", "w", "9")
}

func TestCLICopiesAsDockerDoes(t *testing.T) {
	t.Parallel()
	s, dir := startServer(t), t.TempDir()
	s.create("w")
	at := func(name string) string { return dir + "/" + name }
	writeHostFile(t, at("src/sub/run.sh"), "script", 0o750)
	check(t, os.Symlink("sub/run.sh", at("src/link")))
	check(t, os.Chtimes(at("src/sub/run.sh"), time.Time{}, time.Unix(1e9, 0)))

	s.cli("cp", at("src"), "w:")
	s.cli("cp", at("src"), "w:renamed")
	s.cli("cp", at("src/."), "w:renamed/sub")
	s.cli("cp", at("src/link"), "w:deep/er/copy")
	wantText(t, "the files", s.sh("w", "find * ! -type d -printf '%p %y\n' | sort; stat -c '%a %Y' deep/er/copy"), strings.Join([]string{
		"deep/er/copy f", "renamed/link l", "renamed/sub/link l", "renamed/sub/run.sh f", "renamed/sub/sub/run.sh f",
		"src/link l", "src/sub/run.sh f", "750 1000000000",
	}, "\n"))

	s.cli("cp", "w:src", at("back"))
	s.cli("cp", "w:src/link", at("back/sub"))
	wantText(t, "a folder", readHostFile(t, at("back/link")), "script")
	if info, err := os.Lstat(at("back/sub/link")); err != nil || info.Mode() != 0o750 || info.ModTime().Unix() != 1e9 {
		t.Errorf("the file is %+v: %v", info, err)
	}

	// A link that one download leaves must not lead the next one astray.
	outside := t.TempDir()
	check(t, os.Symlink(outside, at("back/deep")))
	s.cliFails("is a link", "cp", "w:deep", at("back"))
	s.sh("w", "mkfifo pipe; echo x > locked; chmod 0 locked")
	s.cliFails("neither a file nor a folder", "cp", "w:pipe", dir)
	s.cliFails("permission denied", "cp", "w:locked", at("back/sub/run.sh"))
	s.cliFails("no such file", "cp", "w:absent", at("absent"))
	s.cliFails("no folder", "cp", at("src/link"), "w:absent/")
	s.cliFails("cannot replace", "cp", at("src"), "w:locked")
	wantText(t, "a file that was not replaced", readHostFile(t, at("back/sub/run.sh")), "script")
	for _, pattern := range []string{outside + "/*", at("absent"), at("back/sub/.warmpool*")} {
		if left, _ := filepath.Glob(pattern); len(left) > 0 {
			t.Errorf("%v was left", left)
		}
	}
}

func TestRunAndBatchUseAServer(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--allow-image", "warmpool-test/*", "--max-size", "3")
	stdout, _ := cliOutput(t, s.command("run", "-i", "-e", "A=1", "--", "sh", "-c", "cat; echo $A; exit 3"), "in", 3)
	wantText(t, "the output", stdout, "in1\n")
	s.cliFails("--network is the server's", "run", "--network", "full", "--", "true")
	s.cliFails("absent", "run", "--pool", "absent", "--", "true")

	jobs := jobLines(t, map[string]any{"cmd": "command -v python3"}, map[string]any{"cmd": "command -v python3", "image": busybox})
	for _, cmd := range []*exec.Cmd{
		s.command("batch", "--keep-order", "-"),
		cliCommand(t, "batch", "--keep-order", "-"),
	} {
		stdout, _ = cliOutput(t, cmd, jobs, 0)
		if results := parseResultLines(t, stdout, 2); results[0].Status != "ok" || results[1].Status != "failed" {
			t.Errorf("the jobs did not get their images: %s", stdout)
		}
	}

	s.end(syscall.SIGTERM, 0)
	s.cliFails("warmpool serve", "run", "--", "true")
}

func TestMCPUsesAServer(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.create("shared")
	c := mcpSetup{env: append(s.env(), "WARMPOOL_IMAGE="+busybox), mode: "auto"}.start(t, "--name", "shared") // it has its own image
	checkMCPTools(t, c)
	c.run("echo model > note")
	c.ok("start_process", "command", "echo begun; exec sleep 300")
	c.ok("read_process", "id", 3, "wait_seconds", 50)
	s.cli("stop", "shared")
	s.sh("shared", "true") // this takes the notice
	wantCLIText(t, c.ok("list_processes"), "process 3 has ended with exit code 143", "the sandbox was stopped", "[notice: the workspace has got a new container")
	wantCLIText(t, c.ok("read_process", "id", 3, "offset", 0), "begun\n", "the sandbox was stopped")
	c.end(syscall.SIGTERM)
	wantText(t, "the model's file", s.sh("shared", "cat note"), "model")
}

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
)

// The folders testdata/state-v* are what releases wrote. They must never be changed,
// and every later release must pass these tests.

func TestStateFolderOfVersion1Opens(t *testing.T) {
	t.Parallel()
	openStoredFolder(t, "state-v1")
}

// It is state-v1, after work in "agent" and the making of "layered" and "plain".
func TestStateFolderOfVersion2Opens(t *testing.T) {
	t.Parallel()
	m := openStoredFolder(t, "state-v2")
	for _, w := range []*pool.Workspace{lookupWorkspace(t, m, "agent"), workspaceWith(t, m, "copy", pool.WorkspaceOptions{From: "layered"})} {
		wantText(t, "the layers of "+w.Name(), wsh(t, w, "echo *; cksum < patched; stat -c %a shared; stat -c %Y soft; wc -c < sparse; tail -c 3 sparse"),
			"hard later patched shared soft sparse src\n899926919 600000\n2775\n1100000000\n1073741827\nend")
	}
	wantText(t, "a save with no archive of version 1", wsh(t, takeWorkspace(t, m, "plain"), "cat f"), "one\ntwo")
}

// openStoredFolder checks what every one of them has.
func openStoredFolder(t *testing.T, name string) *pool.Manager {
	config := managerConfig(t, pool.ManagerConfig{AllowImages: []string{busybox}})
	check(t, os.CopyFS(config.StateDir, os.DirFS(filepath.Join("testdata", name))))
	m := openManager(t, config)
	if report, err := m.Check(t.Context()); err != nil || len(report.Damaged) > 0 {
		t.Errorf("the check: %+v, %v", report, err)
	}

	w := takeWorkspace(t, m, "agent")
	if info := w.Info(); info.IdleTimeout != time.Hour || info.MaxLifetime >= 0 {
		t.Errorf("its timeouts were lost: %+v", info)
	}
	wantText(t, "its files", wsh(t, w, `cat soft later ~/.profile; stat -c '%a %h %Y' hard; readlink soft; ls -d src/empty`),
		"first\nlater\nhome\n750 2 1000000000\nsrc/a b\nsrc/empty")
	res, err := w.ExecShell(t.Context(), container.Shell(`echo $PWD $ROLE $MODE ${LANG-unset}`))
	check(t, err)
	wantText(t, "its shell", string(res.Stdout), "/workspace/src builder debug unset\n")

	wantText(t, "a workspace of another image", wsh(t, takeWorkspace(t, m, "small"), "cat f; test -e /bin/busybox"), "small")
	w, err = m.Workspace(t.Context(), "new", pool.WorkspaceOptions{From: "base"})
	check(t, err)
	wantText(t, "the snapshot", wsh(t, w, "ls"), "hard\nsoft\nsrc")
	return m
}

var firstRelease = tool("released", "39824192420101d575f13f68194d5f3b2cfcd151")

func TestTheFirstReleaseRefusesAFolderOfVersion2(t *testing.T) {
	onlyOn(t, "docker")
	t.Parallel()
	state := copyOfState(t, "state-v2")
	list := func() string {
		out, err := exec.Command("find", state, "-type", "f", "-printf", "%p %s %C@\n").Output()
		check(t, err)
		return string(out)
	}
	before := list()
	serve := exec.CommandContext(t.Context(), firstRelease(t), "serve", "--state-dir", state, "--pull", "never", "--image", busybox,
		"--listen", "unix://"+filepath.Join(newStateDir(t), "api.sock"))
	_, stderr := cliOutput(t, serve, "", 125)
	wantCLIText(t, stderr, "format version 2", "upgrade warmpool")
	wantText(t, "the folder", list(), before)
}

// The engine is private, since that release's prune knows nothing of claims. It is the
// distribution's Docker, since on Docker 28 only root can write to that release's workdir.
func TestFolderOfAKilledFirstReleaseOpensWithItsUnsavedFiles(t *testing.T) {
	onlyOn(t, "docker")
	t.Parallel()
	binary, e := firstRelease(t), newPrivateEngine(t, "busybox")
	state, err := os.MkdirTemp(scratch, "s")
	check(t, err)
	old := serveOn(t, binary, e.host, state, "--max-size", "8", "--min-idle", "0", "--checkpoint-quiet", "none", "--checkpoint-interval", "none")
	cli := func(args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), binary, args...)
		cmd.Env = append(os.Environ(), old.env()...)
		stdout, _ := cliOutput(t, cmd, "", 0)
		return strings.TrimSpace(stdout)
	}
	run := func(name, script string) { t.Helper(); cli("exec", "--shell", name, "--", "sh", "-c", script) }

	cli("create", "running", "-e", "ROLE=builder", "--idle-timeout", "1h")
	run("running", "mkdir app; cd app; export MODE=debug; echo saved > f")
	cli("snapshot", "running", "base")
	cli("fork", "running", "forked")
	run("running", "echo unsaved >> f; echo home > ~/h; ln -s f link; chmod 750 f")
	run("forked", "echo fork >> f")
	cli("create", "stopped")
	run("stopped", "echo stopped > f")
	cli("stop", "stopped")
	cli("create", "large")
	run("large", "head -c 2097152 /dev/urandom > big; sha256sum big > ~/sum")
	for _, name := range []string{"running", "large"} {
		wantText(t, "the release's first id", cli("exec", "-d", name, "--", "sh", "-c", "echo begun; touch /tmp/begun; exec sleep 1000"), "1")
		run(name, "until [ -e /tmp/begun ]; do sleep 0.05; done")
	}
	old.end(syscall.SIGKILL, -1)
	before := e.containers(t)
	if len(before) < 3 {
		t.Fatalf("the release left %d containers, want those of its 3 running workspaces", len(before))
	}

	config := managerConfig(t, pool.ManagerConfig{MaxSize: 8, MaxSavedBytes: 1 << 20, Pools: map[string]pool.Config{
		pool.DefaultPool: {Engine: docker.Engine{Host: e.host}, Spec: container.Spec{Image: busybox}},
	}})
	config.StateDir = state
	m := openManager(t, config)
	lookup := func(name string) *pool.Workspace {
		t.Helper()
		w, err := m.Lookup(name)
		check(t, err)
		return w
	}
	running, forked, large := lookup("running"), lookup("forked"), lookup("large")

	wantText(t, "a running workspace", wsh(t, running, "cat app/link ~/h; stat -c %a app/f"), "saved\nunsaved\nhome\n750")
	wantText(t, "its fork", wsh(t, forked, "cat app/f"), "saved\nfork")
	for _, w := range []*pool.Workspace{running, forked} {
		res, err := w.ExecShell(t.Context(), container.Shell("echo $PWD $ROLE $MODE"))
		check(t, err)
		wantText(t, "the shell of "+w.Name(), string(res.Stdout), "/workspace/app builder debug\n")
		if idle := w.Info().IdleTimeout; idle != time.Hour {
			t.Errorf("the idle timeout of %s is %v", w.Name(), idle)
		}
	}
	wantText(t, "a stopped workspace", wsh(t, lookup("stopped"), "cat f"), "stopped")
	fresh, err := m.Workspace(t.Context(), "fresh", pool.WorkspaceOptions{From: "base"})
	check(t, err)
	wantText(t, "the snapshot", wsh(t, fresh, "cat app/f"), "saved")

	wantText(t, "files that are too large to save", wsh(t, large, "sha256sum -c ~/sum"), "big: OK")
	wantError(t, "their save", large.Checkpoint(t.Context()), pool.ErrLimit)
	wsh(t, large, "rm big")
	check(t, large.Checkpoint(t.Context()))

	for _, w := range []*pool.Workspace{running, large} {
		next, err := w.Start(t.Context(), container.Command("true"))
		check(t, err)
		list, err := w.Processes(t.Context())
		check(t, err)
		if next.ID != 2 || len(list) != 2 || list[0].ID != 1 || list[0].EndedBy != "upgrade" {
			t.Errorf("%s: want the release's process ended by the upgrade, and the id 2 after it: %+v", w.Name(), list)
		}
	}
	out, err := running.Output(t.Context(), 1, 0, false)
	check(t, err)
	wantText(t, "the output of the release's process", string(out.Data), "begun\n")

	for _, w := range m.Workspaces() {
		for _, c := range before {
			if id := w.Info().ContainerID; id == c.ID || "/"+id == c.Names[0] {
				t.Errorf("%s still runs on the release's guest", w.Name())
			}
		}
		check(t, w.Delete(t.Context()))
	}
	check(t, m.Close())
	e.awaitEmpty(t)
}

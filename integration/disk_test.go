package integration

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
)

const diskLimit = 4 << 20

// Each writer here would end by itself, far beyond the limit: a fault must not fill the machine's disk.
const (
	flood        = "head -c 2000000000 /dev/zero"
	bystanderJob = "echo up; while :; do echo line >> log; sleep 0.02; done"
)

func leaseOnDisk(t *testing.T) *pool.Lease {
	return newLease(t, container.Spec{Storage: container.StorageDisk, WorkdirSize: diskLimit})
}

func wantKilledForDisk(t *testing.T, what string, res container.Result) {
	t.Helper()
	if res.Signal != "SIGKILL" || res.Limit != container.LimitDisk {
		t.Errorf("%s: ended %s with code %d and the limit %q, want a kill for the disk: %s", what, res.Status, res.ExitCode, res.Limit, res.Stderr)
	}
}

func wantNoSpace(t *testing.T, what string, err error) {
	t.Helper()
	wantError(t, what, err, syscall.ENOSPC)
	wantCLIText(t, fmt.Sprint(err), "4 MiB", "--max-saved-size")
}

func TestOnlyTheWriterIsEndedAtTheDiskLimit(t *testing.T) {
	t.Parallel()
	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{MaxSavedBytes: diskLimit}), "w")
	wsh(t, w, "echo precious > notes; mkdir d")
	startProcess(t, w, bystanderJob)

	for name, script := range map[string]string{
		"one file":        flood + " > d/f",
		"in HOME":         flood + " > ~/f",
		"deleted":         "exec > d/f; rm d/f; " + flood,
		"short processes": "for i in $(seq 5000); do head -c 300000 /dev/zero > d/$i; done",
		"empty files":     "cd d; seq 500000 | xargs touch",
		"a locked folder": "mkdir -p d/a/b; cd d/a/b; chmod 0 ..; " + flood + " > f",
	} {
		res, err := w.Exec(t.Context(), container.Shell(script))
		check(t, err)
		wantKilledForDisk(t, name, res)
		if name == "a locked folder" {
			eventually(t, "its mode is the user's", func() bool { return wsh(t, w, "stat -c %a d/a") == "0" })
			wsh(t, w, "chmod 755 d/a")
		}
		wsh(t, w, "rm -r d; rm -f ~/f; mkdir d")
	}

	writer := startProcess(t, w, "echo up; "+flood+" > d/f")
	ended, err := w.Wait(t.Context(), writer)
	check(t, err)
	wantText(t, "a background writer's limit", string(ended.Limit), "disk")
	wantProcesses(t, w, "running, failed")

	res, err := w.Exec(t.Context(), container.Shell("echo more >> notes; sleep 0.1; rm d/f"))
	check(t, err)
	wantText(t, "a command over the limit", fmt.Sprint(res.Status, res.Limit), "ok")
	check(t, w.Stop(t.Context()))
	wantText(t, "the saved file", wsh(t, w, "cat notes"), "precious\nmore")
}

func TestAWriterThatOutlivesItsCommandIsEnded(t *testing.T) {
	t.Parallel()
	lease := leaseOnDisk(t)
	sh(t, lease, "mkfifo /tmp/go; setsid sh -c 'read x < /tmp/go; exec "+flood+" > f' >/dev/null 2>&1 & echo $! > /tmp/pid")
	sh(t, lease, "echo > /tmp/go; while [ -e /proc/$(cat /tmp/pid) ]; do sleep 0.05; done; test $(stat -c %s f) -lt 2000000000")
}

func TestTheDiskLimitCountsWhatIsAllocated(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 1, Spec: container.Spec{Storage: container.StorageDisk, WorkdirSize: diskLimit}})
	for _, c := range []struct {
		script string
		want   container.Limit
	}{
		{"head -c 4500000 /dev/zero > f", container.LimitDisk}, // too short to be killed
		{"head -c 2300000 /dev/zero | tee f > ~/f", container.LimitDisk},
		{"truncate -s 20G sparse; head -c 3000000 /dev/zero > f; ln f g; ln f h; head -c 9000000 /dev/zero > /tmp/f", ""},
		{"for i in $(seq 20); do head -c 3000000 /dev/zero > f; done", ""},
	} {
		res, err := p.Run(t.Context(), container.Shell(c.script))
		check(t, err)
		if res.Status != container.StatusOK || res.Limit != c.want {
			t.Errorf("%s: ended %s with the limit %q, want ok with %q", c.script, res.Status, res.Limit, c.want)
		}
	}
}

func TestAnUploadPastTheDiskLimitIsRefused(t *testing.T) {
	t.Parallel()
	lease, ctx := leaseOnDisk(t), t.Context()
	zeros := func(n int) io.Reader { return bytes.NewReader(make([]byte, n)) }
	check(t, lease.WriteFrom(ctx, "f", zeros(3<<20), 0))
	wantNoSpace(t, "a second file", lease.WriteFrom(ctx, "g", zeros(2<<20), 0))
	wantNoSpace(t, "a larger content", lease.WriteFrom(ctx, "f", zeros(5<<20), 0))
	wantText(t, "what is left", sh(t, lease, "ls -A; stat -c %s f"), "f\n3145728")
	check(t, lease.WriteFrom(ctx, "f", zeros(7<<19), 0)) // the old content makes room
	check(t, lease.WriteFrom(ctx, "/tmp/g", zeros(5<<20), 0))

	host := t.TempDir()
	check(t, os.Mkdir(filepath.Join(host, "workspace"), 0o755))
	check(t, os.WriteFile(filepath.Join(host, "workspace", "big"), make([]byte, 2<<20), 0o644))
	wantNoSpace(t, "a folder", lease.CopyIn(ctx, "copy", host))
	wantNoSpace(t, "a folder above the workdir", lease.CopyIn(ctx, "/", host))

	sh(t, lease, "head -c 900000 /dev/zero > over")
	wantNoSpace(t, "an empty file over the limit", lease.WriteFile(ctx, "empty", nil, 0))
	wantNoSpace(t, "a folder over the limit", lease.MkdirAll(ctx, "dir", 0o755))
	check(t, lease.WriteFile(ctx, "f", []byte("smaller"), 0))
	check(t, lease.CopyIn(ctx, "copy", host))
}

func TestARunningWorkspaceGetsItsNextServersDiskLimit(t *testing.T) {
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{MaxSavedBytes: diskLimit, Pools: busyboxPools(nil)})
	m := openManager(t, config)
	onEachStorage(t, func(t *testing.T, name string) {
		w := workspaceWith(t, m, name, pool.WorkspaceOptions{Pool: name})
		res, err := w.Exec(t.Context(), container.Shell("for i in $(seq 400); do head -c 300000 /dev/zero; sleep 0.01; done > f"))
		check(t, err)
		wantKilledForDisk(t, "a writer", res)
		wsh(t, w, "rm f; touch /tmp/same")
	})
	check(t, m.Close())

	config.MaxSavedBytes = -1
	for _, w := range openManager(t, config).Workspaces() {
		check(t, w.WriteFile(t.Context(), "f", make([]byte, 2*diskLimit), 0))
		wsh(t, w, "rm /tmp/same; for i in 1 2 3; do cp f $i; sleep 0.05; done")
	}
}

func TestFilesOverTheDiskLimitAreRestored(t *testing.T) {
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{Pools: busyboxPool(pool.Config{})})
	first := openManager(t, config)
	w := takeWorkspace(t, first, "w")
	wsh(t, w, "head -c 9000000 /dev/urandom > big")
	check(t, w.Stop(t.Context()))
	check(t, first.Close())

	w = takeWorkspace(t, openManager(t, withDefaultPool(config, func(p *pool.Config) { p.Spec.WorkdirSize = diskLimit })), "w")
	wantText(t, "the file", wsh(t, w, "sleep 0.1; wc -c < big"), "9000000")
	wantNoSpace(t, "an upload", w.WriteFile(t.Context(), "f", []byte("x"), 0))
	wsh(t, w, "rm big")
	check(t, w.WriteFile(t.Context(), "f", []byte("x"), 0))
}

func TestCommandsStartInALockedWorkdir(t *testing.T) {
	t.Parallel()
	lease, ctx := newLease(t, container.Spec{}), t.Context()
	wantMode := func(after, want string) {
		t.Helper()
		info, err := lease.Stat(ctx, ".")
		check(t, err)
		wantText(t, "the mode after "+after, fmt.Sprintf("%o", info.Mode().Perm()), want)
	}
	sh(t, lease, "echo text > f")
	for _, c := range []struct{ script, mode string }{
		{"chmod 000 .", "0"},
		{"cat f", "0"},
		{"chmod 755 .", "755"},
		{"chmod -R 644 . || :", "644"},
		{"touch g; chmod 600 g", "644"},
		{"chmod u+x . && touch h", "744"}, // the very mode that it was lent
		{"chmod 000 .", "0"},
		{`chmod 750 "$PWD"`, "750"},
		{"chmod 600 .", "600"},
	} {
		sh(t, lease, c.script)
		wantMode(c.script, c.mode)
	}

	data, err := lease.ReadFile(ctx, "f")
	check(t, err)
	wantText(t, "a file", string(data), "text\n")
	check(t, lease.WriteFile(ctx, "new", data, 0))
	wantMode("file calls", "600")

	// One command's end must not lock another out.
	sh(t, lease, "mkfifo /tmp/begun /tmp/go")
	waiting := make(chan container.Result)
	go func() {
		res, _ := lease.Exec(ctx, container.Shell("echo > /tmp/begun; read x < /tmp/go; cat f"))
		waiting <- res
	}()
	sh(t, lease, "read x < /tmp/begun")
	check(t, lease.WriteFile(ctx, "other", data, 0))
	sh(t, lease, "echo > /tmp/go")
	wantText(t, "the longer command's output", string((<-waiting).Stdout), "text\n")
	wantMode("commands that overlap", "600")
}

func TestAContainerStartsOnLockedVolumes(t *testing.T) {
	t.Parallel()
	first := startSandbox(t, docker.Engine{}, container.Spec{})
	files := claimFiles(t, engine, first)
	sandboxSh(t, first, "echo text > f; chmod 000 . ~")
	check(t, first.Close())

	next, err := first.Template().StartOn(t.Context(), files.claim)
	check(t, err)
	defer func() { check(t, next.Close()) }()
	wantText(t, "HOME's mode", sandboxSh(t, next, "stat -c %a ~"), "0")
	wantText(t, "the file", sandboxSh(t, next, "chmod 755 . ~; cat f"), "text")
}

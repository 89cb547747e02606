package integration

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/process"
	"github.com/warmpool/warmpool/pool"
)

func hostProcessExists(t *testing.T, pid string) bool {
	t.Helper()
	n, err := strconv.Atoi(pid)
	check(t, err)
	return syscall.Kill(n, 0) == nil
}

func folderIsEmpty(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}

func TestProcessEngineEndsWhatItStartedAndNothingElse(t *testing.T) {
	t.Parallel()
	stranger := exec.CommandContext(t.Context(), "sleep", "300")
	check(t, stranger.Start())
	t.Cleanup(func() { _ = stranger.Wait() })
	dir, outside := t.TempDir(), t.TempDir()
	check(t, os.WriteFile(filepath.Join(outside, "keep"), nil, 0o644))

	p := newPool(t, pool.Config{Engine: process.Engine{Dir: dir}, Spec: container.Spec{Env: map[string]string{"OUTSIDE": outside}}})
	first, second := acquire(t, p), acquire(t, p)
	const litter = `ln -s "$OUTSIDE" link; mkdir -p a/b; chmod 0 a; (env -i setsid sleep 300 >/dev/null 2>&1 & echo $!)`
	own, siblings := sh(t, first, litter), sh(t, second, litter)
	workdir := sh(t, first, "pwd")
	first.Release()

	eventually(t, "the released lease is destroyed", func() bool { return p.Stats().Size == 1 })
	if _, err := os.Stat(filepath.Dir(workdir)); !errors.Is(err, os.ErrNotExist) || hostProcessExists(t, own) {
		t.Errorf("its folder or its process is left: %v", err)
	}
	if !hostProcessExists(t, siblings) || !hostProcessExists(t, strconv.Itoa(stranger.Process.Pid)) || folderIsEmpty(outside) {
		t.Error("something that it did not create is gone")
	}
	check(t, p.Close())
	if hostProcessExists(t, siblings) || !folderIsEmpty(dir) {
		t.Error("Close left a process or a folder")
	}
}

func TestProcessEngineRunsCommandsAndSaysThatItIsolatesNothing(t *testing.T) {
	t.Setenv("WARMPOOL_TEST_SECRET", "x")
	p := newPool(t, pool.Config{Engine: process.Engine{Dir: t.TempDir()}})
	if p.Boundary().Isolated {
		t.Error("it claims to isolate")
	}
	lease := acquire(t, p)
	check(t, lease.WriteFile(t.Context(), "f", []byte("text"), 0o644))
	if got := sh(t, lease, `cat f; echo "[$WARMPOOL_TEST_SECRET]"; touch ~/h "$TMPDIR/t"; ls ../home ../tmp | grep -cx '[ht]'`); got != "text[]\n2" {
		t.Errorf("got %q", got)
	}

	cmd := container.Shell("(setsid sleep 300 & echo $!); sleep 300")
	cmd.Timeout = time.Second
	res := execute(t, lease, cmd)
	if res.Status != container.StatusTimeout || hostProcessExists(t, strings.TrimSpace(string(res.Stdout))) {
		t.Errorf("got %s, and process %s should be gone", res.Status, res.Stdout)
	}

	cmd.User = "root"
	if _, err := lease.Exec(t.Context(), cmd); !errors.Is(err, container.ErrNotRun) {
		t.Errorf("another user: got %v", err)
	}
	_, err := pool.New(t.Context(), pool.Config{Engine: process.Engine{}, Spec: container.Spec{Mounts: []container.Mount{{Source: t.TempDir(), Target: "/m"}}}})
	if err == nil || !strings.Contains(err.Error(), "no mount") {
		t.Errorf("a mount: got %v", err)
	}
}

func TestProcessEngineCleansUpWhenItsHostIsKilled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	host := exec.CommandContext(t.Context(), cliBinary(t), "run", "--engine", "process", "--", "sh", "-c", "setsid sleep 300 & echo $!; wait")
	host.Env = append(os.Environ(), "TMPDIR="+dir)
	stdout, err := host.StdoutPipe()
	check(t, err)
	check(t, host.Start())
	pid, err := bufio.NewReader(stdout).ReadString('\n')
	check(t, err)
	check(t, host.Process.Kill())
	_ = host.Wait()
	eventually(t, "the job and its folder are gone", func() bool {
		return !hostProcessExists(t, strings.TrimSpace(pid)) && folderIsEmpty(dir)
	})
}

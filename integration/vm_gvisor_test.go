//go:build vm

package integration

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

func underGVisor(spec container.Spec) pool.Config {
	return pool.Config{Engine: docker.Engine{Runtime: "runsc"}, Spec: spec, MaxSize: 1, AcquireTimeout: 5 * time.Minute}
}

func TestGVisorRunsJobs(t *testing.T) {
	dir := openFolder(t, "mounted")
	p := newPool(t, underGVisor(container.Spec{PidsLimit: 32, Mounts: []container.Mount{{Source: dir, Target: "/data", Writable: true}}}))
	if b := p.Boundary(); !b.GVisor || b.Memory != container.DefaultMemory || b.CPUs != 1 || b.Pids != 32 || len(p.Gaps()) > 0 {
		t.Errorf("got %+v, with the gaps %+v", b, p.Gaps())
	}
	lease := acquire(t, p)

	t.Run("with files, mounts and exit codes", func(t *testing.T) {
		check(t, lease.WriteFile(t.Context(), "a/run.sh", []byte("#!/bin/sh\ncat /data/f; echo out > /data/g; exit 3"), 0o755))
		if res := execute(t, lease, container.Command("a/run.sh")); res.ExitCode != 3 || string(res.Stdout) != "mounted" || res.CPUTime == 0 {
			t.Errorf("got %+v", res)
		}
		written, err := os.ReadFile(filepath.Join(dir, "g"))
		check(t, err)
		wantText(t, "the file on the host", string(written), "out\n")
	})
	t.Run("and ends a whole tree at its timeout", func(t *testing.T) {
		sh(t, lease, "sleep 800 >/dev/null 2>&1 &")
		cmd := container.Shell(escapingTree)
		cmd.Timeout = 20 * time.Second
		if res := execute(t, lease, cmd); res.Status != container.StatusTimeout || string(res.Stdout) != "planted\n" {
			t.Errorf("got %+v, want a timeout with the output so far", res)
		}
		wantPrinted(t, lease, "pgrep -a sleep | cut -d' ' -f3", "800")
	})
	t.Run("that can neither leave the limit on processes nor reach the host's stream", func(t *testing.T) {
		wantPrinted(t, lease, "unshare --user true 2>&1 | grep -c 'not permitted'", "1")
		wantPrinted(t, lease, "for f in $(find -L /proc/1/fd -maxdepth 1 -uid 65531 -type p); do (: <> $f) 2>/dev/null && echo open || echo shut; done", "shut\nshut")
		sh(t, lease, "python3 -IS -c 'import _thread; _thread.start_new_thread(int, ())'")
	})
	t.Run("and outlasts a full process table", func(t *testing.T) {
		flood := container.Shell("while :; do sleep 900 & echo; done")
		flood.Timeout = 5 * time.Minute
		if res := execute(t, lease, flood); res.Status != container.StatusFailed || len(res.Stdout) < 30 || len(res.Stdout) > 60 {
			t.Errorf("got %+v, want a failure after about 32 children", res)
		}
		wantPrinted(t, lease, "kill -KILL -1; echo alive", "alive")
	})
	t.Run("and gives the next lease a new container", func(t *testing.T) {
		lease.Release()
		next := acquire(t, p)
		if next.ID() == lease.ID() {
			t.Error("the container was reused")
		}
		wantPrinted(t, next, "ls -A", "")
	})
}

func TestGVisorCallsAMemoryHogOOM(t *testing.T) {
	p := newPool(t, underGVisor(container.Spec{Image: busybox, Memory: 128 << 20}))
	hog := container.Command("dd", "if=/dev/zero", "of=/dev/null", "bs=400M", "count=1")
	hog.Timeout = 5 * time.Minute
	for range 3 { // the engine learns of it later than the host does
		if res, err := p.Run(t.Context(), hog); err != nil || res.Status != container.StatusOOM {
			t.Errorf("got %+v and %v, want an OOM kill", res, err)
		}
	}
}

func TestGVisorStopsAndResumesAWorkspace(t *testing.T) {
	config := underGVisor(container.Spec{Image: busybox, Storage: container.StorageDisk})
	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{Pools: map[string]pool.Config{pool.DefaultPool: config}}), "a")
	wsh(t, w, "echo work > f; ln -s f link; echo home > ~/f")
	check(t, w.Stop(t.Context()))
	wantText(t, "the files", wsh(t, w, "cat link ~/f"), "work\nhome")
}

// The virtual machine has a second runtime, which makes no cgroup.
func TestGVisorWithoutItsLimitsIsRefused(t *testing.T) {
	config := underGVisor(container.Spec{Image: busybox})
	config.Engine = docker.Engine{Runtime: "runsc-unlimited"}
	_, err := tryPool(t, testConfig(t, config))
	if weak, ok := errors.AsType[*security.BoundaryError](err); !ok || weak.Gaps[0].Name != "memory" ||
		!strings.Contains(weak.Gaps[0].Remedy, "--ignore-cgroups") {
		t.Errorf("got %v, want a gap in memory", err)
	}
}

func TestGVisorIsNamedByDoctor(t *testing.T) {
	stdout, _ := cliOutput(t, cliCommand(t, "doctor", "--image", busybox, "--runtime", "runsc"), "", 0)
	wantCLIText(t, stdout, "each job or lease gets a new container")
}

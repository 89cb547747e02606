package integration

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

func TestGuestOutlastsAMemoryHog(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{Memory: 64 << 20})
	if res := execute(t, lease, pythonCmd("b'x' * (300 << 20)")); res.Status != container.StatusOOM || res.ExitCode != 137 {
		t.Errorf("one large process: got %+v, want an OOM kill", res)
	}
	// Each of these is smaller than the guest, and holds its memory until the gate closes.
	swarm := container.Shell(`mkfifo gate; exec 3<>gate 4<gate
for i in $(seq 60); do dd if=/dev/zero bs=2M count=1 3>&- | { exec 3>&-; read line <&4; } & done
sleep 2; exec 3>&-; wait; exit 1`)
	if res := execute(t, lease, swarm); res.Status != container.StatusOOM {
		t.Errorf("many small processes: got %+v, want an OOM kill", res)
	}
	if onCluster && !lease.Alive() { // the kubelet gives the guest nearly its jobs' OOM score
		return
	}
	sh(t, lease, "kill -KILL -1 2>/dev/null; true")
	if res := execute(t, lease, container.Shell("kill -KILL $$")); res.Status != container.StatusFailed {
		t.Errorf("a later SIGKILL: got %s, want failed", res.Status)
	}
}

func TestGuestOutlastsAFullProcessTable(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{PidsLimit: 32})
	// Orphans that were not reaped would fill the table.
	sh(t, lease, "set -e; for i in $(seq 150); do (true &); sleep 0.002; done")

	stubborn := pythonCmd(`
import os, time
while True:
    try:
        if os.fork() == 0: time.sleep(900)
    except OSError:
        time.sleep(0.001)`)
	stubborn.Timeout = 2 * time.Second
	if res := execute(t, lease, stubborn); res.Status != container.StatusTimeout || res.Limit != container.LimitProcesses {
		t.Errorf("got %+v, want a timeout at the process limit", res)
	}
	sh(t, lease, "! pgrep python3")

	res := execute(t, lease, container.Shell("while :; do sleep 900 & echo; done"))
	if res.Status != container.StatusFailed || res.Limit != container.LimitProcesses || len(res.Stdout) < 31 {
		t.Errorf("got %+v, want a failure after 31 children or more", res)
	}
	check(t, lease.WriteFile(t.Context(), "note", []byte("here"), 0))
	wantPrinted(t, lease, "kill -KILL -1; read word < note; echo $word", "here")
}

// fillFiles takes the folders.
const fillFiles = `for d; do (i=0; while : > $d/fill$i; do i=$((i+1)); done); done; false`

func fillCmd(script string, dirs ...string) container.Cmd {
	return container.Command("sh", append([]string{"-c", script, "sh"}, dirs...)...)
}

// Only Docker can limit the number of files in a tmpfs. Elsewhere they run into the
// memory limit, which may end the guest too.
func TestEndlessEmptyFilesCostAtMostTheContainer(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{Spec: container.Spec{Memory: 64 << 20}, MaxSize: 1})
	res, err := p.Run(t.Context(), fillCmd(fillFiles, ".", "/tmp", container.DefaultHome, "/dev/shm"))
	if engineKind(t) == "docker" {
		if err != nil || res.Limit != container.LimitScratch {
			t.Errorf("got %+v and %v, want the scratch limit", res, err)
		}
	} else if res.Status != container.StatusOOM && !errors.Is(err, container.ErrLost) {
		t.Errorf("got %+v and %v, want an OOM kill or a lost container", res, err)
	}
	wantPrinted(t, acquire(t, p), "find . /tmp ~ /dev/shm -mindepth 1 | wc -l", "0")
}

func TestGuestOutlastsAFullScratchFolder(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{Memory: 64 << 20})
	scripts := map[string]string{"bytes": "cat /dev/zero > $1/fill"}
	if engineKind(t) == "docker" { // see TestEndlessEmptyFilesCostAtMostTheContainer
		scripts["files"], scripts["both"] = fillFiles, scripts["bytes"]+"; "+fillFiles
	}
	for name, script := range scripts {
		for _, dir := range []string{container.DefaultWorkdir, "/tmp", container.DefaultHome, "/dev/shm"} {
			if res := execute(t, lease, fillCmd(script, dir)); res.Status != container.StatusFailed || res.Limit != container.LimitScratch || res.LimitPath != dir {
				t.Errorf("%s in %s: got %s, limit %q in %q, and %s", name, dir, res.Status, res.Limit, res.LimitPath, res.Stderr)
			}
			if err := lease.WriteFile(t.Context(), dir+"/fill.more", noiseBytes(4<<20), 0); !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("%s in %s: WriteFile: got %v, want ENOSPC", name, dir, err)
			}
			if res := execute(t, lease, container.Shell("yes | head -c 2000000; yes | head -c 2000000 >&2")); res.Status != container.StatusOK {
				t.Errorf("%s in %s: a command with full output buffers ended %s", name, dir, res.Status)
			}
			sh(t, lease, "find "+dir+" -name 'fill*' -delete && echo room > "+dir+"/again")
		}
	}
}

func TestAnyOneFolderTakesRealWork(t *testing.T) {
	t.Parallel()
	sh(t, newLease(t, container.Spec{}), `set -e; for d in . ~ /tmp; do fallocate -l 200M $d/f; rm $d/f; done; fallocate -l 64M /dev/shm/f`)
	sh(t, newLease(t, container.Spec{ShmSize: 100 << 20}), "fallocate -l 100M /dev/shm/f")
}

func TestFillingEveryFolderIsOutOfMemory(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{Spec: container.Spec{Memory: 256 << 20}, MaxSize: 1})
	for range 2 {
		res, err := p.Run(t.Context(), container.Shell(`for d in . /tmp ~ /dev/shm; do cat /dev/zero > $d/fill; done`))
		if err != nil || res.Status != container.StatusOOM {
			t.Errorf("got %+v and %v, want the status oom", res, err)
		}
	}
	wantPrinted(t, acquire(t, p), "find . /tmp ~ /dev/shm -mindepth 1 | wc -l", "0")
}

func TestGuestOutlastsEverySignal(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	sh(t, lease, "touch witness")
	for name, send := range map[string]string{
		"kill":     "libc.kill(1, sig)",
		"sigqueue": "libc.sigqueue(1, sig, None)",
		"tgkill":   "any(libc.tgkill(1, int(thread), sig) for thread in os.listdir('/proc/1/task'))",
	} {
		t.Run(name, func(t *testing.T) {
			res := execute(t, lease, pythonCmd(strings.Replace(`
import ctypes, os, time
libc = ctypes.CDLL(None)
for sig in range(1, 65):
    assert not SEND, sig
    time.sleep(0.002)`, "SEND", send, 1)))
			if res.Status != container.StatusOK {
				t.Errorf("got %s: %s", res.Status, res.Stderr)
			}
			wantPrinted(t, lease, "kill -KILL -1; ls", "witness")
		})
	}
}

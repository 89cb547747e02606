package integration

import (
	"strings"
	"syscall"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

func TestHolesModesAndTimesComeBack(t *testing.T) {
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{Pools: busyboxPools(nil)})
	onEachStorage(t, func(t *testing.T, name string) {
		w := workspaceWith(t, m, name, pool.WorkspaceOptions{Pool: name})
		const describe = `stat -c '%n %a %s %Y' sparse link; stat -c '%n %a' shared sticky program ~
			dd if=sparse bs=1M skip=10000 count=1 2>/dev/null | head -c 4; test $(du -k sparse | cut -f1) -lt 100`
		before := wsh(t, w, `printf data | dd of=sparse bs=1M seek=10000 2>/dev/null; truncate -s 20G sparse
			mkdir shared sticky; touch program; chmod 2775 shared; chmod 1777 sticky; chmod 4755 program; chmod 700 ~
			ln -s nowhere link; touch -h -d '2001-02-03 04:05:06' link; `+describe)
		wantCLIText(t, before, "sparse 644 21474836480", "sticky 1777", "program 4755", " 700\ndata")
		check(t, w.Stop(t.Context()))
		wantText(t, "the files", wsh(t, w, describe), before)
		if size := w.Info().SavedBytes; size > 10_000 {
			t.Errorf("the save takes %d bytes", size)
		}
	})
}

func TestLockedAndDeepFilesAreSaved(t *testing.T) {
	t.Parallel()
	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{}), "w")
	const descend = "for i in $(seq 41); do name=$(printf %099d $i); mkdir -p $name; cd -P $name; done; "
	wsh(t, w, "mkdir d; echo text | tee d/f > ~/f; "+descend+"echo deep > f")
	for _, c := range []struct{ lock, modes string }{
		{"chmod 000 d/f d ~/f ~ .", "0 0 0 0"},
		{"chmod 644 d/f d ~/f ~ .", "644 644 644 644"},
	} {
		wsh(t, w, c.lock)
		check(t, w.Stop(t.Context()))
		info, err := w.Stat(t.Context(), ".")
		check(t, err)
		if info.Mode()&0o111 != 0 {
			t.Errorf("after %s, the workdir has the mode %v", c.lock, info.Mode())
		}
		wantText(t, "the modes", wsh(t, w, "chmod 755 .; echo $(for p in d d/f ~ ~/f; do stat -c %a $p; chmod 755 $p; done)"), c.modes)
		wantText(t, "the files", wsh(t, w, "cat d/f ~/f; "+descend+"cat f"), "text\ntext\ndeep")
	}
}

func TestALockedFileCostsOnePause(t *testing.T) {
	t.Parallel()
	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{}), "w")
	if kind := wsh(t, w, "echo text > f; chmod 000 f; stat -f -c %T ."); kind == "tmpfs" || kind == "v9fs" {
		t.Skip("every save reads every file of a " + kind)
	}
	startProcess(t, w, `exec python3 -c '
import signal
signal.signal(signal.SIGCONT, lambda *_: open("/tmp/pauses", "a").write("."))
print("up", flush=True)
while True: signal.pause()'`)
	check(t, w.Checkpoint(t.Context()))
	wsh(t, w, "until [ -s /tmp/pauses ]; do sleep 0.02; done")
	for range 8 {
		check(t, w.Checkpoint(t.Context()))
	}
	if pauses := wsh(t, w, "cat /tmp/pauses"); len(pauses) > 3 {
		t.Errorf("9 saves paused it %d times", len(pauses))
	}
}

func TestASaveThatDoesNotFitNamesTheLimit(t *testing.T) {
	t.Parallel()
	pools := busyboxPool(pool.Config{})
	pools[inMemory] = pool.Config{Spec: container.Spec{Image: busybox, Storage: container.StorageMemory, WorkdirSize: 1 << 20}}
	m := newManager(t, pool.ManagerConfig{MaxSize: 3, Pools: pools})
	large := takeWorkspace(t, m, "large")
	wsh(t, large, "head -c 3000000 /dev/urandom > f")
	_, err := large.Snapshot(t.Context(), "large")
	check(t, err)

	small := workspaceWith(t, m, "small", pool.WorkspaceOptions{Pool: inMemory})
	wsh(t, small, "echo mine > f")
	startProcess(t, small, sleeper)
	_, err = small.Restore(t.Context(), "large")
	if wantError(t, "Restore", err, syscall.ENOSPC); err != nil && !strings.Contains(err.Error(), "--workdir-size") {
		t.Errorf("%q does not name the limit", err)
	}
	wantText(t, "the file after a failed restore", wsh(t, small, "cat f"), "mine")
}

package integration

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
)

func pythonCommand(source string) container.Cmd { return container.Command("python3", "-c", source) }

func wantVerdict(t *testing.T, what string, res container.Result, status container.Status, limit container.Limit) {
	t.Helper()
	if res.Status != status || res.Limit != limit {
		t.Errorf("%s: %s with limit %q after %v of CPU and %d bytes, want %s with %q: %.300s",
			what, res.Status, res.Limit, res.CPUTime, res.MaxRSS, status, limit, res.Stderr)
	}
}

func TestCPUTimeCountsTheWholeTreeAndNoWaiting(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	limited := func(cmd container.Cmd) container.Result {
		cmd.CPUTime = 300 * time.Millisecond
		return execute(t, lease, cmd)
	}
	wantVerdict(t, "sleep", limited(container.Command("sleep", "1")), "ok", "")
	for name, cmd := range map[string]container.Cmd{
		"a loop that ignores SIGTERM": container.Shell("trap '' TERM; while :; do :; done"),
		"an orphan":                   container.Shell("(setsid sh -c 'while :; do :; done' >/dev/null 2>&1 &); sleep 1000"),
		"children that no one waits for": pythonCommand(`
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
while True:
    if not os.fork():
        while time.process_time() < 0.02: pass
        os._exit(0)
    time.sleep(0.03)`),
	} {
		res := limited(cmd)
		if wantVerdict(t, name, res, "timeout", "cpu_time"); res.CPUTime < 300*time.Millisecond {
			t.Errorf("%s: ended after %v", name, res.CPUTime)
		}
	}
	quick := container.Command("true")
	quick.CPUTime = time.Microsecond
	wantVerdict(t, "an end before any check", execute(t, lease, quick), "timeout", "cpu_time")
}

func TestCPUTimeIsRefusedBesideOtherWork(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	limited := container.Shell("echo started; exec sleep 1000")
	limited.CPUTime, limited.Timeout = time.Second, time.Second
	wantRefusal := func(what string, cmd container.Cmd) {
		t.Helper()
		if _, err := lease.Exec(t.Context(), cmd); !errors.Is(err, container.ErrUnenforceable) || !errors.Is(err, container.ErrNotRun) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	sh(t, lease, "sleep 1000 >/dev/null 2>&1 &")
	wantRefusal("beside what was left running", limited)
	check(t, lease.KillAll(t.Context()))

	limited.Stdout = writerOf(func() { wantRefusal("during one", container.Command("true")) })
	wantVerdict(t, "the wall clock", execute(t, lease, limited), "timeout", "")
}

type writerOf func()

func (w writerOf) Write(p []byte) (int, error) { w(); return len(p), nil }

func TestMemoryIsTheResidentPeakOfTheLargestProcess(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	limited := func(cmd container.Cmd) container.Result {
		cmd.Memory = 100 << 20
		return execute(t, lease, cmd)
	}
	wantVerdict(t, "node", limited(container.Command("node", "-e", "1")), "ok", "")
	wantVerdict(t, "address space", limited(pythonCommand("import mmap; m = mmap.mmap(-1, 2 << 30, mmap.MAP_PRIVATE)")), "ok", "")
	wantVerdict(t, "three within it", limited(pythonCommand("import os; os.fork() and os.fork(); b'x' * (60 << 20)")), "ok", "")
	wantVerdict(t, "a peak that has passed", limited(pythonCommand("b'x' * (101 << 20)")), "oom", "memory")
	wantVerdict(t, "a child", limited(container.Shell(`python3 -c "b'x' * (101 << 20)"; true`)), "oom", "memory")
	wantVerdict(t, "one that stays", limited(pythonCommand("import time; x = b'x' * (101 << 20); time.sleep(1000)")), "oom", "memory")

	for _, limit := range []int64{1 << 20, 1 << 30} {
		if _, err := lease.Exec(t.Context(), container.Cmd{Args: []string{"true"}, Memory: limit}); !errors.Is(err, container.ErrUnenforceable) {
			t.Errorf("a limit of %d: got %v", limit, err)
		}
	}
}

func TestStackLetsARightAnswerRecurseAMillionDeep(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	sh(t, lease, `echo 'int f(int n) { return n ? f(n - 1) + 1 : 0; } int main(void) { return f(1000000) != 1000000; }' | gcc -xc -o deep -`)
	for _, c := range []struct {
		stack  int64
		signal string
	}{{256 << 20, ""}, {8 << 20, "SIGSEGV"}, {-1, ""}} {
		if res := execute(t, lease, container.Cmd{Args: []string{"./deep"}, Stack: c.stack}); res.Signal != c.signal || (res.Status == "ok") != (c.signal == "") {
			t.Errorf("a stack of %d: %s %s", c.stack, res.Status, res.Signal)
		}
	}
	if own, guests := sh(t, lease, "ulimit -s"), sh(t, newLease(t, container.Spec{}), "ulimit -s"); own != guests {
		t.Errorf("the next command has a stack of %s, want %s", own, guests)
	}
}

func TestJudgedStreamsAreFiles(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{TmpSize: 8 << 20})
	large := strings.Repeat("x", 3<<20)
	check(t, lease.WriteFile(t.Context(), "in", []byte(large), 0o644))
	size := pythonCommand("import os; print(len(os.read(0, os.fstat(0).st_size)))")
	for name, change := range map[string]func(*container.Cmd){
		"cpu_time": func(c *container.Cmd) { c.CPUTime, c.Stdin = time.Minute, io.MultiReader(strings.NewReader(large)) },
		"a path":   func(c *container.Cmd) { c.StdinPath = "in" },
		"expect": func(c *container.Cmd) {
			c.Expect, c.Stdin = &container.Expect{Stdout: strings.NewReader("3145728")}, strings.NewReader(large)
		},
	} {
		cmd := size
		change(&cmd)
		if res := execute(t, lease, cmd); res.Status != "ok" || string(res.Stdout) != "3145728\n" {
			t.Errorf("%s: %s %s %s", name, res.Status, res.Stdout, res.Stderr)
		}
	}

	hasty := container.Command("node", "-e", `console.log("x".repeat(3 << 20)); process.exit(0)`)
	hasty.MaxOutput, hasty.Expect = 10, &container.Expect{Stdout: strings.NewReader(large)}
	if res := execute(t, lease, hasty); res.Status != "ok" || len(res.Stdout) != 10 {
		t.Errorf("a hasty exit: %s, %+v", res.Status, res.Mismatch)
	}
	hasty.Expect = &container.Expect{Stdout: strings.NewReader(large[1:] + "y")}
	if res := execute(t, lease, hasty); res.Status != "wrong" || res.Mismatch.Column != len(large) {
		t.Errorf("a difference past max_output: %s, %+v", res.Status, res.Mismatch)
	}
	endless := container.Cmd{Args: []string{"yes"}, Expect: &container.Expect{Stdout: strings.NewReader("y")}}
	wantVerdict(t, "endless output", execute(t, lease, endless), "failed", "scratch")
	wantText(t, "what is left", sh(t, lease, "ls -A /tmp; df --output=used /tmp | tail -1"), "0")

	sh(t, lease, "mkfifo fifo")
	for cause, cmd := range map[string]container.Cmd{
		"no such file":       {StdinPath: "missing"},
		"not a regular file": {StdinPath: "fifo"},
		"--tmp-size":         {RegularFiles: true, Stdin: strings.NewReader(large + large + large)},
	} {
		cmd.Args = []string{"true"}
		if _, err := lease.Exec(t.Context(), cmd); !errors.Is(err, container.ErrNotRun) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
}

func TestACommandsFilesAreWrittenFirstOrItDoesNotRun(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	for _, size := range []int{1, 1 << 20} { // with the command, and before it
		cmd := container.Shell("./d/a; wc -c <b; touch ran")
		cmd.Files = []container.File{{Name: "d/a", Data: []byte("#!/bin/sh\necho a"), Perm: 0o755}, {Name: "b", Data: make([]byte, size)}}
		if res := execute(t, lease, cmd); string(res.Stdout) != fmt.Sprintf("a\n%d\n", size) {
			t.Errorf("%d bytes: %+v", size, res)
		}
		check(t, lease.Remove(t.Context(), "ran"))
		for name, cause := range map[string]error{"b/c": syscall.ENOTDIR, "": fs.ErrInvalid} {
			bad := cmd
			bad.Files = append(slices.Clip(cmd.Files), container.File{Name: name})
			_, err := lease.Exec(t.Context(), bad)
			if failure, ok := errors.AsType[*fs.PathError](err); !ok || failure.Path != name || !errors.Is(err, cause) || !errors.Is(err, container.ErrNotRun) {
				t.Errorf("%d bytes, and %q: %v", size, name, err)
			}
		}
		if _, err := lease.Stat(t.Context(), "ran"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%d bytes: the command has run: %v", size, err)
		}
	}
}

package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

func runCell(t testing.TB, s pool.Sandbox, code string) container.CellResult {
	t.Helper()
	res, err := s.RunCode(t.Context(), container.Cell{Code: code})
	check(t, err)
	return res
}

// summarize gives a cell's status, loss, exception and plain results.
func summarize(res container.CellResult) string {
	parts := []string{string(res.Status), string(res.StateLost)}
	if res.Exception != nil {
		parts = append(parts, res.Exception.Name)
	}
	for _, display := range res.Results {
		parts = append(parts, string(display["text/plain"]))
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

func wantCell(t testing.TB, s pool.Sandbox, code, want string) container.CellResult {
	t.Helper()
	res := runCell(t, s, code)
	if got := summarize(res); got != want {
		t.Errorf("%.200s\ngave %.200q, want %q; %+v %s", code, got, want, res.Exception, res.Stderr)
	}
	return res
}

func TestCellsKeepTheirVariablesUntilTheReset(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 1})
	lease := acquire(t, p)
	wantCell(t, lease, "x = 21", "ok")
	wantCell(t, lease, "\ufeffx * \\\r\n2\r\n", "ok 42")
	other, err := lease.RunCode(t.Context(), container.Cell{Interpreter: "other", Code: "x"})
	check(t, err)
	wantText(t, "another interpreter", summarize(other), "failed NameError")
	list, err := lease.Interpreters(t.Context())
	if err != nil || len(list) != 2 || list[0].Name != "default" || list[0].Cells != 2 || list[0].Busy {
		t.Errorf("got %+v and %v", list, err)
	}

	wantCell(t, lease, "import subprocess; subprocess.Popen(['sleep', '300']);", "ok")
	check(t, lease.RestartInterpreter(t.Context(), ""))
	wantCell(t, lease, "y = 1; x", "failed NameError")
	sh(t, lease, "! pgrep sleep")
	check(t, lease.RemoveInterpreter(t.Context(), "other"))
	wantError(t, "a second removal", lease.RemoveInterpreter(t.Context(), "other"), container.ErrNoInterpreter)

	lease.Release()
	wantCell(t, acquire(t, p), "y", "failed NameError")
	if p.Stats().Created != 1 {
		t.Error("the container was not reused")
	}
}

func TestCell(t *testing.T) {
	notOnCluster(t, sameOnEveryEngine)
	t.Parallel()
	lease := newLease(t, container.Spec{})
	sh(t, lease, "echo 'raise SystemExit' | tee json.py ast.py > traceback.py")
	wantCell(t, lease, "import ctypes, os, sys, time; kept = 1", "ok")
	sh(t, lease, "rm *.py")
	wantCell(t, lease, "import asyncio, subprocess", "ok")

	t.Run("prints in order with C and with children", func(t *testing.T) {
		const code = `for _ in range(50): print(end='a'); os.system('printf b'); ctypes.CDLL(None).printf(b'c'); sys.stderr.write('d'); os.system('printf e >&2')`
		for merged, want := range map[bool][2]string{true: {"abcde", ""}, false: {"abc", "de"}} {
			res, err := lease.RunCode(t.Context(), container.Cell{Code: code, MergeStderr: merged})
			check(t, err)
			wantText(t, "the streams", fmt.Sprintf("%s %s", res.Stdout, res.Stderr), strings.Repeat(want[0], 50)+" "+strings.Repeat(want[1], 50))
		}
	})

	t.Run("gets what an earlier one's child has printed since", func(t *testing.T) {
		runCell(t, lease, `child = subprocess.Popen('until [ -e go ]; do sleep .01; done; seq 100000; : > done', shell=True)`)
		sh(t, lease, ": > go; until [ -e done ]; do sleep .01; done")
		res := runCell(t, lease, "child.wait(); print('end')")
		if !bytes.HasSuffix(res.Stdout, []byte("100000\nend\n")) || int(res.StdoutDropped)+len(res.Stdout) != 588895+4 {
			t.Errorf("got %d bytes, and %d dropped", len(res.Stdout), res.StdoutDropped)
		}
	})

	t.Run("loses nothing to a buffer of its own, or between two cells", func(t *testing.T) {
		for range 3 {
			wantText(t, "the output", string(runCell(t, lease, "import io; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('a')").Stdout), "a\n")
		}
		runCell(t, lease, `sys.stdout = sys.__stdout__
def late():
    while not os.path.exists('show'): time.sleep(.01)
    display(5); open('shown', 'w').close()
import threading; threading.Thread(target=late).start()`)
		sh(t, lease, ": > show; until [ -e shown ]; do sleep .01; done")
		wantText(t, "a thread's display", string(runCell(t, lease, "").Stdout), "5\n")
	})

	t.Run("has a traceback of the user's lines", func(t *testing.T) {
		for _, call := range []string{"inner()", "await asyncio.sleep(0); inner()", "class R:\n __repr__ = inner\ndisplay(R())"} {
			text := runCell(t, lease, "def inner(*_):\n    raise ValueError('bad \\udcff')\n"+call).Exception.Traceback
			if wantCLIText(t, text, "line 2, in inner\n    raise ValueError", `ValueError: bad \udcff`); strings.Count(text, `File "`) != 2 || strings.Count(text, `File "<cell `) != 2 {
				t.Error(text)
			}
		}
		wantCLIText(t, runCell(t, lease, "%matplotlib inline").Exception.Traceback, "IPython")
	})

	t.Run("cannot hang or end its interpreter by mistake", func(t *testing.T) {
		for code, want := range map[string]string{
			"input()":                                "failed EOFError",
			"raise ExceptionGroup('', [KeyError()])": "failed ExceptionGroup",
			"sys.exit(3)":                            "failed SystemExit",
			"'\x00'":                                 "failed",
			"pid = os.fork(); pid and os.waitpid(pid, 0)[1]":     "ok 0",
			"os.write(4, b'{\"display\": 5}\\n{'); 6":            "ok 6",
			"class E(Exception):\n def __str__(_): 1/0\nraise E": "failed E",
			"asyncio.run(asyncio.sleep(0, 7))":                   "ok 7",
		} {
			wantCLIText(t, summarize(runCell(t, lease, code)), want)
			wantCell(t, lease, "kept", "ok 1")
		}
	})

	t.Run("keeps within its caps", func(t *testing.T) {
		res, err := lease.RunCode(t.Context(), container.Cell{Code: "print('x' * 99999); 'y' * 9999999", MaxOutput: 10})
		if err != nil || len(res.Stdout) != 10 || res.StdoutDropped != 99990 || !res.ResultsTruncated || len(res.Results[0]["text/plain"]) != 1<<20 {
			t.Errorf("got %q, %d dropped, and %v", res.Stdout, res.StdoutDropped, err)
		}
		if res = runCell(t, lease, "for i in range(2000): display(i)\n1/0"); len(res.Results) != 1000 || !res.ResultsTruncated || res.Exception == nil {
			t.Errorf("got %d results and %v", len(res.Results), res.Exception)
		}
		wantCell(t, lease, "len('"+strings.Repeat("é", 500_000)+"')", "ok 500000")
		for _, bad := range []container.Cell{{Code: strings.Repeat("#", 1<<20+1)}, {Code: "\xff"}, {Interpreter: "../x"}} {
			_, err := lease.RunCode(t.Context(), bad)
			wantError(t, "a bad cell", err, container.ErrNotRun)
		}
	})

	t.Run("finds a package that was installed since the start", func(t *testing.T) {
		sh(t, lease, "d=$(python3 -m site --user-site); mkdir -p $d; echo v = 8 > $d/late.py")
		wantCell(t, lease, "import late; late.v", "ok 8")
	})

	t.Run("takes turns", func(t *testing.T) {
		var callers sync.WaitGroup
		for i := range 20 {
			callers.Go(func() {
				if res, err := lease.RunCode(t.Context(), container.Cell{Code: fmt.Sprintf("print(%d)", i)}); err != nil || string(res.Stdout) != fmt.Sprintln(i) {
					t.Errorf("%d: got %q and %v", i, res.Stdout, err)
				}
			})
		}
		callers.Wait()
	})

	t.Run("is interrupted, and keeps the variables", func(t *testing.T) {
		runCell(t, lease, "server = subprocess.Popen('while sleep .05; do :; done', shell=True)")
		for _, code := range []string{
			"while True: pass", "time.sleep(300)", "await asyncio.sleep(300)", "asyncio.run(asyncio.sleep(300))", "while True: print('x' * 9999)",
			`subprocess.run('sleep 300 & wait', shell=True)`, `os.system('trap "" INT; sleep 300'); time.sleep(300)`,
		} {
			res, err := lease.RunCode(t.Context(), container.Cell{Code: code, Timeout: 300 * time.Millisecond})
			check(t, err)
			wantText(t, code, summarize(res), "timeout KeyboardInterrupt")
			wantCell(t, lease, "kept, server.poll()", "ok (1, None)")
		}
		sh(t, lease, "! pgrep -f 'slee[p] 300'")

		ctx, cancel := context.WithCancel(t.Context())
		res, err := lease.RunCode(ctx, container.Cell{Code: "kept = 2; print(); time.sleep(300)", Stdout: cancelOnOutput(cancel)})
		if !errors.Is(err, context.Canceled) || res.Status != container.StatusCanceled {
			t.Errorf("got %s and %v", res.Status, err)
		}
		wantCell(t, lease, "kept", "ok 2")
	})
}

func TestACellSaysThatItsStateIsGone(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{Memory: 128 << 20})
	deaths := map[string]string{
		"display(1); import os; os._exit(0)": "failed during 1",
		"import ctypes; ctypes.string_at(0)": "failed during",
		"import os; os.closerange(3, 9)":     "failed during",
	}
	if !onCluster { // where that can cost the pod
		deaths["b = b'x' * 10**9"] = "oom during"
	}
	for code, want := range deaths {
		wantCell(t, lease, code, want)
		wantCell(t, lease, "x = 1", "ok")
	}

	res, err := lease.RunCode(t.Context(), container.Cell{Code: "import signal; signal.signal(2, signal.SIG_IGN); signal.pause()", Timeout: time.Second})
	check(t, err)
	wantText(t, "a cell that ignores the interruption", summarize(res), "timeout during")
	wantCell(t, lease, "y = 1; x", "failed NameError")

	check(t, lease.KillAll(t.Context()))
	wantCell(t, lease, "y", "failed before NameError")
	wantCell(t, lease, "1", "ok 1")

	running, ended := make(chan struct{}), make(chan container.CellResult)
	go func() {
		res, _ := lease.RunCode(t.Context(), container.Cell{Code: "import time; print(); time.sleep(300)", Stdout: cancelOnOutput(sync.OnceFunc(func() { close(running) }))})
		ended <- res
	}()
	<-running
	_, err = lease.RunCode(t.Context(), container.Cell{Code: "1", Timeout: time.Millisecond})
	wantError(t, "a cell that never gets its turn", err, syscall.EBUSY)
	queued := make(chan error)
	go func() {
		_, err := lease.RunCode(t.Context(), container.Cell{Code: "z = 1"})
		queued <- err
	}()
	_, _ = lease.RunCode(t.Context(), container.Cell{Code: "1", Timeout: 200 * time.Millisecond}) // by now that one is most likely waiting too
	check(t, lease.RestartInterpreter(t.Context(), ""))
	wantText(t, "a cell under a restart", summarize(<-ended), "failed during")
	if err := <-queued; err != nil {
		wantError(t, "a cell that waits under a restart", err, container.ErrNotRun)
		wantCell(t, lease, "z", "failed NameError")
	}
}

func TestACellWithNoPythonSaysSo(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{Image: busybox})
	for range 10 { // more than there can be interpreters
		wantCLIText(t, string(wantCell(t, lease, "1", "failed").Stderr), "python3: command not found")
	}
	wantErrorNaming(t, lease.RestartInterpreter(t.Context(), ""), "python3: command not found")
}

func TestAnIdleInterpreterIsEvictedAndItsNextCellSaysSo(t *testing.T) {
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{MaxSize: 1, QuietTime: 100 * time.Millisecond})
	w := takeWorkspace(t, m, "w")
	wantCell(t, w, "x = open('f', 'w').write('saved')", "ok")
	runJob(t, defaultPool(t, m))
	if list, err := w.Interpreters(t.Context()); len(list) > 0 || err != nil {
		t.Errorf("got %v and %v", list, err)
	}
	wantState(t, w, pool.StateStopped)
	wantCell(t, w, "display(open('f').read()); x", "failed before NameError 'saved'")
	wantCell(t, w, "x = 1", "ok")

	fork, err := w.Fork(t.Context(), "fork")
	check(t, err)
	wantCell(t, fork, "1", "ok 1")
	check(t, w.RemoveInterpreter(t.Context(), ""))
	wantCell(t, w, "x = 1", "ok")

	_, err = w.Snapshot(t.Context(), "before")
	check(t, err)
	_, err = w.Restore(t.Context(), "before")
	check(t, err)
	wantCell(t, w, "x", "failed before NameError")
}

func TestACommandThatRunsLongIsDetached(t *testing.T) {
	t.Parallel()
	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{}), "w")
	run := func(script string, detachAfter, timeout time.Duration) container.Result {
		cmd := container.Shell(script)
		cmd.DetachAfter, cmd.Timeout = detachAfter, timeout
		res, err := w.ExecShell(t.Context(), cmd)
		check(t, err)
		return res
	}
	if res := run("cd /tmp; cat; echo a >&2; exit 3", waitTimeout, 0); res.ExitCode != 3 || string(res.Stdout) != "a\n" || res.Process != nil || w.Shell().Dir != "/tmp" {
		t.Errorf("a short one: %+v", res)
	}
	res := run("echo a; until [ -e go ]; do sleep .01; done; echo b", 200*time.Millisecond, 0)
	if res.Status != container.StatusRunning || res.Process.ID != 1 {
		t.Fatalf("a long one: %+v", res)
	}
	wsh(t, w, ": > /tmp/go")
	_, err := w.Wait(t.Context(), 1)
	check(t, err)
	rest, err := w.Output(t.Context(), 1, res.Process.OutputBytes, false)
	check(t, err)
	wantText(t, "its output", string(res.Stdout)+string(rest.Data), "a\nb\n")

	ended, err := w.Wait(t.Context(), run("sleep 300", time.Millisecond, time.Second).Process.ID)
	if err != nil || ended.Status != container.StatusTimeout {
		t.Errorf("one with a timeout: %+v, %v", ended, err)
	}
}

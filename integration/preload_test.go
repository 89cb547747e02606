package integration

import (
	"errors"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

// forked returns the output of a Python program that must succeed in a fork.
func forked(t *testing.T, lease *pool.Lease, source string) string {
	t.Helper()
	res := execute(t, lease, pythonCommand(source))
	if res.Status != "ok" || !res.Forked {
		t.Fatalf("%s\nended %s, and forked is %v: %s", source, res.Status, res.Forked, res.Stderr)
	}
	return strings.TrimSpace(string(res.Stdout))
}

const findInterpreter = "pgrep -x warmpool-fork"

func TestThePreloadedInterpreterOutlastsResetsUnlessItIsDisturbed(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{Spec: container.Spec{Preload: "python:json"}, MaxSize: 1})
	lease := acquire(t, p)
	id := lease.ID()
	for _, c := range []struct {
		script  string
		renewed bool
	}{
		{"sleep 1000 >/dev/null 2>&1 &", false},
		{"pkill python; true", false},
		{"kill -KILL $pid", true},
		{"kill -STOP $pid", true},
		{"kill -TERM $pid", true},
		{"renice 5 $pid", true},
		{"prlimit --pid $pid --nofile=99", true},
	} {
		before := sh(t, lease, findInterpreter)
		sh(t, lease, "pid="+before+"; "+c.script)
		lease.Release()
		lease = acquire(t, p)
		wantText(t, c.script, forked(t, lease, "import os; print(os.nice(0), os.system('pgrep -x sleep'))"), "0 256")
		if after := sh(t, lease, findInterpreter); lease.ID() != id || (after != before) != c.renewed {
			t.Errorf("%s: the interpreter was %s and is %s, in %s", c.script, before, after, lease.ID())
		}
	}
	wantText(t, "its memory", sh(t, lease, "pid=$("+findInterpreter+"); cat /proc/$pid/maps /proc/$pid/environ 2>&1 | grep -c denied"), "2")
}

// preloadWith returns a pool that preloads a module with this source.
func preloadWith(t *testing.T, source string) (*pool.Pool, string, error) {
	dir, _ := sharedFolder(t)
	writeHostFile(t, dir+"/mine.py", source, 0o644)
	p, err := tryPool(t, testConfig(t, pool.Config{MaxSize: 1, Spec: container.Spec{
		Preload: "python:mine", Env: map[string]string{"PYTHONPATH": "/modules"}, Mounts: []container.Mount{{Source: dir, Target: "/modules"}},
	}}))
	return p, dir, err
}

func TestAModuleThatCannotBePreloadedIsAnErrorThatSaysWhy(t *testing.T) {
	t.Parallel()
	for cause, source := range map[string]string{
		"import mine: ZeroDivisionError": "1 / 0",
		"writable shared memory":         "import mmap; m = mmap.mmap(-1, 10)",
		"a thread running":               "import threading, time; threading.Thread(target=time.sleep, args=[99], daemon=True).start(); time.sleep(0.2)",
		"a process of its own":           "import os; os.system('sleep 99 >/dev/null 2>&1 &')",
		"/tmp/log open":                  "f = open('/tmp/log', 'w')",
		"pipe:":                          "import os; os.pipe()",
	} {
		if _, _, err := preloadWith(t, source); !errors.Is(err, container.ErrPreload) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
	for cause, spec := range map[string]container.Spec{
		"no python3":  {Image: busybox, Preload: "python"},
		"want python": {Preload: "numpy"},
		"not a name":  {Preload: "python:scikit-learn"},
	} {
		if _, err := tryPool(t, testConfig(t, pool.Config{Spec: spec})); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
}

func TestWhatAPreloadedModuleDependsOnIsHonoured(t *testing.T) {
	t.Parallel()
	p, dir, err := preloadWith(t, `import os
mode = os.environ.get("MODE", "default")
os.environ["SET_BY_IMPORT"] = "yes"
source = open(__file__, "rb", buffering=0)
open("/tmp/cache", "w").close()
try:
    import optional
except ImportError:
    optional = None
`)
	check(t, err)
	lease := acquire(t, p)
	run := func(source string, env map[string]string, wantForked bool, want string) {
		t.Helper()
		cmd := pythonCommand("import mine, os; " + source)
		cmd.Env = env
		if res := execute(t, lease, cmd); res.Forked != wantForked || strings.TrimSpace(string(res.Stdout)) != want {
			t.Errorf("%s with %v: forked is %v: %s%s", source, env, res.Forked, res.Stdout, res.Stderr)
		}
	}
	wantText(t, "what the import wrote", sh(t, lease, "ls /tmp"), "")
	for range 2 {
		run("print(mine.source.read(6), os.environ['SET_BY_IMPORT'])", map[string]string{"OTHER": "1"}, true, "b'import' yes")
	}
	run("print(mine.mode)", map[string]string{"MODE": "own"}, false, "own")
	sh(t, lease, "echo 'x = 1' > optional.py")
	run("print(mine.optional.x)", nil, false, "1")
	sh(t, lease, "rm optional.py")

	writeHostFile(t, dir+"/mine.py", "mode = 'edited'", 0o644)
	run("print(mine.mode)", nil, false, "edited")
	lease.Release()
	lease = acquire(t, p)
	run("print(mine.mode)", nil, true, "edited")
}

func TestBothWaysToForkRunTheModulesHooksInTheChildAlone(t *testing.T) {
	t.Parallel()
	const hooks = `import os
calls = []
os.register_at_fork(before=lambda: calls.append("before"), after_in_child=lambda: calls.append("child"))
`
	for _, machine := range []string{"", "os.uname = lambda: os.uname_result(['another'] * 5)"} {
		p, _, err := preloadWith(t, hooks+machine)
		check(t, err)
		lease := acquire(t, p)
		for range 2 {
			got := forked(t, lease, "import mine, os; print(*mine.calls, os.getppid(), os.getsid(0) == os.getpid())")
			wantText(t, machine, got, "before child 1 True")
		}
	}
}

func TestWithRoomForOneProcessACommandStartsCold(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{Spec: container.Spec{Preload: "python", PidsLimit: 64}, MaxSize: 1})
	lease := acquire(t, p)
	forked(t, lease, `import os, time
try:
    while os.fork(): pass
    os.closerange(0, 3)
    time.sleep(1000)
except BlockingIOError: pass`) // its own end makes that room
	if res := execute(t, lease, pythonCommand("print(1)")); string(res.Stdout) != "1\n" || res.Forked {
		t.Errorf("got %+v", res)
	}
	lease.Release()
	forked(t, acquire(t, p), "pass")
}

func TestAForkedCommandKeepsItsOwnLimitsAndUsage(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{Preload: "python"})
	run := func(source string, change func(*container.Cmd), status container.Status, limit container.Limit) container.Result {
		t.Helper()
		cmd := pythonCommand(source)
		change(&cmd)
		res := execute(t, lease, cmd)
		wantVerdict(t, source, res, status, limit)
		return res
	}
	spin := run("while True: pass", func(c *container.Cmd) { c.CPUTime = 2e8 }, "timeout", "cpu_time")
	hog := run("b'x' * (210 << 20)", func(c *container.Cmd) { c.Memory = 200 << 20 }, "oom", "memory")
	tree := run("import os, time; os.fork() or os.setsid(); time.sleep(1000)", func(c *container.Cmd) { c.Timeout = 5e8 }, "timeout", "")
	if !spin.Forked || !hog.Forked || !tree.Forked || hog.MaxRSS < 200<<20 || tree.MaxRSS > 100<<20 {
		t.Errorf("got %+v\n%+v\n%+v", spin, hog, tree)
	}
	wantText(t, "what is left", sh(t, lease, "pgrep -c python; true"), "0")
	if first := forked(t, lease, "import random; print(random.random())"); first == forked(t, lease, "import random; print(random.random())") {
		t.Errorf("two jobs drew %s", first)
	}
}

func TestPreloadedModulesDoNotCountAgainstACommandsMemory(t *testing.T) {
	t.Parallel()
	p, _, err := preloadWith(t, "table = b'x' * (60 << 20)")
	check(t, err)
	lease := acquire(t, p)
	for _, c := range []struct {
		source string
		memory int64
		status container.Status
		forked bool
	}{
		{"import time; x = b'x' * (80 << 20); time.sleep(0.1)", 100 << 20, "ok", true},
		{"b'x' * (110 << 20)", 100 << 20, "oom", true},
		{"import mine", 50 << 20, "oom", false},
		{"pass", 50 << 20, "ok", false},
	} {
		cmd := pythonCommand(c.source)
		cmd.Memory = c.memory
		if res := execute(t, lease, cmd); res.Status != c.status || res.Forked != c.forked || (res.MaxRSS > c.memory) != (c.status == "oom") {
			t.Errorf("%s: got %+v", c.source, res)
		}
	}
}

func TestServerPreloadsWithoutMakingAWorkspaceBusy(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--preload", "python:json", "--workspace-idle-timeout", "2s", "--allow-image", "warmpool-test/*")
	s.create("w")
	python := func(source string) api.ExecResult {
		res, err := s.Sandbox("w").Exec(t.Context(), api.Exec{Command: api.Command{Cmd: pythonCommand(source).Args}}, api.Streams{})
		check(t, err)
		return res
	}
	if res := python("open('f', 'w').write('kept')"); !res.Forked {
		t.Errorf("got %+v", res.Exit)
	}
	eventually(t, "the workspace is stopped", func() bool {
		w, err := s.Get(t.Context(), "w")
		return err == nil && w.State == "stopped"
	})
	s.sh("w", `site=$(python3 -m site --user-site); mkdir -p "$site"; echo 'x = 7' > "$site/installed.py"`)
	eventually(t, "commands are forked again", func() bool {
		res := python("import installed; print(installed.x, open('f').read())")
		wantText(t, "after an install", res.Stdout, "7 kept\n")
		return res.Forked
	})
	s.cliFails("cpu_time needs a job or a lease", "exec", "--cpu-time", "1", "w", "--", "true")

	res, err := s.Run(t.Context(), api.Job{Command: shell("echo cold"), Image: busybox}, api.Streams{})
	if err != nil || res.Stdout != "cold\n" {
		t.Errorf("an image on demand that has no Python: %+v, %v", res, err)
	}
}

package integration

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

const pythonsInImage = "3.8 3.11 3.14"

var (
	pythonVersions = flag.String("python.versions", pythonsInImage, "the versions to compare forked and cold; others come from conda-forge")
	cpythonTests   = flag.String("python.tests", "atexit exceptions fileio finalization frame generators posix sys_settrace thread traceback",
		"the parts of CPython's own test suite to compare")
)

var loadPythonImage = sync.OnceValue(func() error {
	if out, err := exec.Command("../hack/load-images", "python").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

// pythonSpec describes a container whose python3 is of that version, or Debian's 3.11.
func pythonSpec(t testing.TB, version, preload string) container.Spec {
	notOnCluster(t, sameOnEveryEngine)
	check(t, loadPythonImage())
	return container.Spec{
		Image: "warmpool-test/python:1", Preload: preload,
		Env: map[string]string{"PATH": "/opt/python" + version + "/bin:/usr/bin:/bin", "HOSTNAME": "same"},
	}
}

// pythonRun is a command with its files.
type pythonRun struct {
	name  string
	files map[string]string
	cmd   container.Cmd
	stdin *string
	cold  bool
}

// in returns all that can be seen of the run, in a container of p.
func (r pythonRun) in(t *testing.T, p *pool.Pool) (seen string, forked bool) {
	lease := acquire(t, p)
	defer lease.Release()
	for name, text := range r.files {
		check(t, lease.WriteFile(t.Context(), name, []byte(text), 0o644))
	}
	if r.stdin != nil {
		r.cmd.Stdin = strings.NewReader(*r.stdin)
	}
	res := execute(t, lease, r.cmd)
	check(t, lease.KillAll(t.Context()))
	files := sh(t, lease, "ls; cat out 2>/dev/null; true")
	return fmt.Sprintf("%s %d %s\nstdout: %s\nstderr: %s\nfiles: %s", res.Status, res.ExitCode, res.Signal, res.Stdout, res.Stderr, files), res.Forked
}

func readPythonRuns(t *testing.T) (runs []pythonRun, programs int) {
	text, err := os.ReadFile("testdata/python_programs.txt")
	check(t, err)
	sections := strings.Split(string(text), "\n## ")[1:]
	for _, section := range sections {
		parts := strings.Split(section, "\n### ")
		heading, source, _ := strings.Cut(parts[0], "\n")
		files := map[string]string{"main.py": source + "\n"}
		for _, part := range parts[1:] {
			name, text, _ := strings.Cut(part, "\n")
			files[name] = text
		}
		add := func(how string, stdin *string, args ...string) *pythonRun {
			cmd := container.Command("python3", append(args, "an argument", "-é")...)
			cmd.Env, cmd.MergeStderr = map[string]string{"JOB": "1"}, strings.Contains(heading, "[merge]")
			runs = append(runs, pythonRun{heading + " " + how, files, cmd, stdin, strings.Contains(heading, "[cold]")})
			return &runs[len(runs)-1]
		}
		if input := "1 2\r\nb\nc"; strings.Contains(heading, "[stdin]") {
			add("from a pipe", &input, "main.py")
			add("from a file", &input, "main.py").cmd.RegularFiles = true
		} else {
			add("as a file", nil, "main.py")
		}
		if strings.Contains(heading, "[all]") {
			add("with -c", nil, "-c", source)
			add("with -", &source, "-")
			module := add("with -m", nil, "-m", "main")
			module.cold = module.cold && len(files) > 1 // runpy compiles it, as in a cold start
		}
	}
	return runs, len(sections)
}

// otherPythonRuns are told apart by how Python is called, or by a file's bytes.
func otherPythonRuns() []pythonRun {
	const show = "import sys; print(sys.argv, sys.path[0], sys.executable, __file__)\n"
	run := func(cold bool, source string, args ...string) pythonRun {
		files := map[string]string{"a.py": source, "dir/__main__.py": source, "dir/b.py": source}
		return pythonRun{name: fmt.Sprintf("%q with %q", args, source), files: files, cmd: container.Cmd{Args: args}, cold: cold}
	}
	with := func(r pythonRun, dir string, env map[string]string) pythonRun {
		r.name, r.cmd.Dir, r.cmd.Env = fmt.Sprint(r.name, dir, env), dir, env
		return r
	}
	return []pythonRun{
		run(false, show, "python3", "./dir/../a.py"),
		run(false, show, "python3", "/workspace/dir/b.py"),
		run(false, show, "python3", "-m", "dir"),
		run(false, show, "python3", "-m", "missing"),
		run(false, "\uFEFFprint('é')\r\nprint(2)", "python3", "a.py"),
		run(false, "# coding: latin-1\nprint('é')", "python3", "a.py"),
		with(run(false, show, "python3", "b.py"), "dir", nil),
		run(true, "# coding: latin-1\nprint('\xe9')", "python3", "a.py"),
		run(true, "# \xe9\nprint(1)", "python3", "a.py"),
		run(true, "print(1)\x00", "python3", "a.py"),
		run(true, show, "python3", "dir"),
		run(true, show, "python3", "missing.py"),
		run(true, show, "python3", "-m", "os.path"),
		run(true, show, "python3", "-u", "a.py"),
		run(true, show, "python3", "-c"),
		run(true, show, "python3", "-c", " print(1)"),
		run(true, show, "sh", "-c", "python3 a.py"),
		with(run(true, "print(hash('a'))", "python3", "a.py"), "", map[string]string{"PYTHONHASHSEED": "1"}),
		with(run(true, "import time; print(time.tzname)", "python3", "a.py"), "", map[string]string{"TZ": "XYZ-3"}),
		with(run(true, "import sys; print(sys.stdout.errors)", "python3", "a.py"), "", map[string]string{"LC_ALL": "C"}),
	}
}

func TestForkedAndColdPythonAgree(t *testing.T) {
	t.Parallel()
	runs, programs := readPythonRuns(t)
	if programs < 100 {
		t.Fatalf("only %d programs", programs)
	}
	for version := range strings.FieldsSeq(*pythonVersions) {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			open := func(preload string) *pool.Pool {
				spec := pythonSpec(t, version, preload)
				spec.Memory, spec.PidsLimit = 128<<20, 32
				if !slices.Contains(strings.Fields(pythonsInImage), version) {
					prefix, err := exec.Command("../hack/conda", "python="+version).Output()
					check(t, err)
					spec.Mounts = []container.Mount{{Source: strings.TrimSpace(string(prefix)), Target: "/opt/python" + version}}
				}
				return newPool(t, pool.Config{Spec: spec, MaxSize: 1})
			}
			cold, preloaded := open(""), open("python:json,random,threading,multiprocessing")
			for _, run := range slices.Concat(otherPythonRuns(), runs) {
				want, _ := run.in(t, cold)
				if got, forked := run.in(t, preloaded); got != want || forked == run.cold {
					t.Errorf("%s: forked is %v\n--- cold\n%.1500s\n--- preloaded\n%.1500s", run.name, forked, want, got)
				}
			}
			if made := preloaded.Stats().Created; made != 1 {
				t.Errorf("the programs cost %d containers", made)
			}
		})
	}
}

func TestCPythonsOwnTestsPassForkedAsCold(t *testing.T) {
	t.Parallel()
	const report = `
import os, sys, unittest
out = os.fdopen(os.dup(1), "w")
for fd in 1, 2:
    os.dup2(os.open(os.devnull, os.O_WRONLY), fd)
result = unittest.TestResult()
unittest.defaultTestLoader.loadTestsFromName("test.test_" + sys.argv[1]).run(result)
print("ran", result.testsRun, "skipped", len(result.skipped), "failed", sorted(t.id() for t, _ in result.errors + result.failures), file=out)
`
	open := func(preload string) *pool.Pool {
		return newPool(t, pool.Config{Spec: pythonSpec(t, "3.11", preload), MaxSize: 1, CommandTimeout: -1})
	}
	cold, preloaded := open(""), open("python:unittest,threading,tempfile,json")
	for name := range strings.FieldsSeq(*cpythonTests) {
		run := pythonRun{files: map[string]string{"report.py": report}, cmd: container.Command("python3", "report.py", name)}
		want, _ := run.in(t, cold)
		got, forked := run.in(t, preloaded)
		if got != want || !forked || !strings.Contains(got, "stdout: ran ") || strings.Contains(got, "_FailedTest") {
			t.Errorf("%s: forked is %v\n--- cold\n%.1500s\n--- preloaded\n%.1500s", name, forked, want, got)
		}
		t.Logf("%s: %.200s", name, strings.Split(got, "\n")[1])
	}
}

func TestForkedNumpyAndPandasHaveTheirOwnRandomNumbers(t *testing.T) {
	t.Parallel()
	lease := newLease(t, pythonSpec(t, "3.11", "python:numpy,pandas,random"))
	const draw = "import numpy, pandas, random; print(numpy.random.rand(), random.random(), pandas.Series(range(10**6)).sample().item())"
	first, second := strings.Fields(forked(t, lease, draw)), strings.Fields(forked(t, lease, draw))
	for i := range 3 {
		if first[i] == second[i] {
			t.Errorf("two jobs drew %v and %v", first, second)
		}
	}
	threads := pythonSpec(t, "3.11", "python:numpy")
	threads.Env["OPENBLAS_NUM_THREADS"] = "2"
	threaded := newLease(t, threads)
	for range 2 { // the first fork stops OpenBLAS's threads
		wantText(t, "a product", forked(t, threaded, "import numpy; a = numpy.ones((400, 400)); print((a @ a).sum())"), "64000000.0")
	}
	for name, wantForked := range map[string]bool{"NPY_DISABLE_CPU_FEATURES": false, "MY_OWN_SETTING": true} {
		cmd := pythonCommand("import numpy")
		cmd.Env = map[string]string{name: ""}
		if res := execute(t, lease, cmd); res.Status != "ok" || res.Forked != wantForked {
			t.Errorf("with %s: %s, and forked is %v", name, res.Status, res.Forked)
		}
	}
}

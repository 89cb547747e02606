package integration

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestBatchJudges(t *testing.T) {
	t.Parallel()
	const jobs = `
{"cmd": "echo 1 2", "expect": {"stdout": "1 2\r\n\r\n"}}
{"cmd": "echo 0.3333", "expect": {"stdout": "0.333333", "compare": "tokens", "tolerance": 1e-3}}
{"cmd": "echo a; echo b", "expect": {"stdout": "a\nc\n"}}
{"cmd": "echo b; exit 3", "expect": {"stdout": "c"}}
{"cmd": "while :; do :; done", "cpu_time": 0.1}
{"cmd": "(while :; do cat hidden > stolen && exit; done) >/dev/null 2>&1 &", "steps": [{"cmd": "sleep 0.1; cat; ls", "files": {"hidden": "test "}, "stdin": {"path": "hidden"}}]}
{"cmd": "true", "fail_fast": true, "steps": [{"cmd": "true"}, {"cmd": "echo 1", "expect": {"stdout": ""}}, {"cmd": "true"}]}
{"cmd": "mkdir -p out/a/b.png; ln -s .. out/a/loop; touch out/1.png out/a/2.png out/a/b.png/3.png out/4.txt 5.png", "collect": [{"glob": "out/**/*.png"}, {"glob": "none/*"}, {"glob": "5.png/*"}, {"glob": "out/*/*/1.png"}, {"glob": "/workspace/{x,out}/4.*"}, {"glob": "5.???"}]}
{"cmd": "true", "expect": {"stdout": "1", "tolerance": 0.1}}
{"cmd": "true", "memory": "4g"}
{"cmd": "true", "expect": {}}
{"cmd": "true", "stack": 64}
`
	stdout, stderr := cliOutput(t, cliCommand(t, "batch", "--keep-order", "-"), jobs, 1)
	results := parseResultLines(t, stdout, 12)
	var statuses []string
	for _, r := range results {
		statuses = append(statuses, r.Status+r.ErrorKind)
	}
	wantText(t, "the statuses", strings.Join(statuses, " "), "ok ok wrong failed timeout ok wrong ok errorinvalid errorinvalid errorinvalid errorinvalid")
	wantCLIText(t, stdout, `"mismatch":{"line":2,"column":1,"expected":"c","got":"b"}`, `"limit":"cpu_time"`,
		"expect.tolerance: goes only with", "raise --memory", "expect.stdout: missing", "stack 64B: want at least")
	wantCLIText(t, stderr, "12 jobs (4 ok, 2 wrong, 1 failed, 1 timeout, 4 error)")
	if step := results[5].Steps[0]; !strings.HasPrefix(step.Stdout, "test hidden") {
		t.Errorf("the step with files: %+v", step)
	}
	if len(results[6].Steps) != 2 {
		t.Errorf("fail_fast ran %d steps", len(results[6].Steps))
	}
	wantText(t, "the globs", fmt.Sprint(slices.Sorted(maps.Keys(results[7].Files))), "[/workspace/out/4.txt 5.png out/1.png out/a/2.png out/a/b.png/3.png]")
}

func TestCodeUnderTestCannotTurnItsVerdictIntoAnError(t *testing.T) {
	t.Parallel()
	step := map[string]any{"cmd": "cat", "files": map[string]string{"d/in": "1"}, "stdin": map[string]string{"path": "d/in"}, "expect": map[string]string{"stdout": "1"}}
	tricks := []string{"mkdir -p d/in", "mkdir d; mkfifo d/in", "touch d", "ln -s d d", "chmod 500 .", "chmod 500 /tmp", "cat /dev/zero > full; true"}
	var jobs []map[string]any
	for _, trick := range tricks {
		jobs = append(jobs, map[string]any{"cmd": trick, "steps": []any{step}})
	}
	stdout, _ := cliOutput(t, cliCommand(t, "batch", "--keep-order", "--workdir-size", "1m", "-"), jobLines(t, jobs...), 0)
	for i, r := range parseResultLines(t, stdout, len(jobs)) {
		if r.Status != "failed" || len(r.Steps) == 1 && !strings.HasPrefix(r.Steps[0].Stderr, "warmpool: ") {
			t.Errorf("%s: got %+v", tricks[i], r)
		}
	}
}

func TestNoEarlierProcessReadsAStepsFiles(t *testing.T) {
	t.Parallel()
	const spy = `
import os
os.closerange(0, 3)
while not os.path.exists("hidden"):
    try:
        if os.fork():
            os._exit(0)
    except OSError:
        pass
open("stolen", "w")`
	job := map[string]any{"cmd": []string{"python3", "-c", spy}, "steps": []any{map[string]any{"cmd": "sleep 0.2; ls", "files": map[string]string{"hidden": ""}}}}
	for _, preload := range []string{"", "python"} {
		stdout, _ := cliOutput(t, cliCommand(t, "batch", "--preload", preload, "-"), jobLines(t, job, job, job), 0)
		for _, r := range parseResultLines(t, stdout, 3) {
			wantText(t, "the files", r.Steps[0].Stdout, "hidden\n")
		}
	}
}

var busyVerdicts = flag.Int("judge.verdicts", 0, "compare so many verdicts on an idle machine and on one that is oversubscribed 8 times")

// It takes the whole machine, so it runs only when it is asked for.
func TestVerdictsOnABusyMachineEqualThoseOnAnIdleOne(t *testing.T) {
	if *busyVerdicts == 0 {
		t.Skip("give -judge.verdicts")
	}
	const work = "import sys; print(sum(i * i for i in range(int(input()))) % 1000)"
	var jobs []map[string]any
	for i := range *busyVerdicts {
		// The right answers use up to about half of their time, and the slow ones need twice as much as they have.
		n, source, expected := 1000*(1+i%2000), work, ""
		switch i % 10 {
		case 6:
			source = "import time; time.sleep(0.4); " + work
		case 7:
			expected = "wrong"
		case 8:
			n = 16_000_000
		case 9:
			source = "x = b'x' * (70 << 20); " + work
		}
		sum := 0
		for k := range n {
			sum = (sum + k*k) % 1000
		}
		jobs = append(jobs, map[string]any{
			"cmd": []string{"python3", "-c", source}, "stdin": fmt.Sprint(n), "cpu_time": 0.25, "memory": "64m",
			"expect": map[string]string{"stdout": fmt.Sprint(expected, sum)},
		})
	}
	judge := func(atOnce int) (statuses []string, counts map[string]int) {
		stdout, _ := cliOutput(t, cliCommand(t, "batch", "-j", fmt.Sprint(atOnce), "--max-size", fmt.Sprint(atOnce), "--keep-order", "-"), jobLines(t, jobs...), 0)
		counts = map[string]int{}
		for line := range strings.Lines(stdout) {
			var r struct {
				Status     string
				DurationMS float64 `json:"duration_ms"`
			}
			check(t, json.Unmarshal([]byte(line), &r))
			statuses = append(statuses, r.Status)
			if counts[r.Status]++; r.Status == "ok" && r.DurationMS > 250 {
				counts["ok, and past that much wall time"]++
			}
		}
		return statuses, counts
	}
	idle, idleCounts := judge(1)
	// Jobs sleep and wait too, so these keep every core busy whatever they do.
	for range runtime.NumCPU() {
		spinner := exec.CommandContext(t.Context(), "sh", "-c", "while :; do :; done")
		check(t, spinner.Start())
		t.Cleanup(func() { _ = spinner.Wait() })
	}
	busy, busyCounts := judge(8 * runtime.NumCPU())
	t.Logf("idle: %v\nbusy: %v", idleCounts, busyCounts)
	if !slices.Equal(idle, busy) || len(idle) != len(jobs) || len(idleCounts) < 4 {
		t.Error("the verdicts differ")
	}
}

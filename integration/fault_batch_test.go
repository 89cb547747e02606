package integration

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// sharedFolder returns a folder that jobs can write in, and the flag that mounts it at /shared.
func sharedFolder(t *testing.T) (dir, flag string) {
	t.Helper()
	notOnCluster(t, "mounts")
	dir = t.TempDir()
	check(t, os.Chmod(dir, 0o777))
	return dir, "--volume=" + dir + ":/shared:rw"
}

func textSoFar(path string) string {
	data, _ := os.ReadFile(path) // missing until its first write
	return string(data)
}

func markOfCommand(cmd *exec.Cmd) string {
	return strings.TrimPrefix(cmd.Args[slices.Index(cmd.Args, "--label")+1], testLabel+"=")
}

func TestBatchNeverRepeatsAJobWhoseContainerWasLost(t *testing.T) {
	t.Parallel()
	for name, inject := range containerFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, mount := sharedFolder(t)
			runs := filepath.Join(dir, "runs")
			batch := startLiveCLI(t, cliCommand(t, "batch", mount, "--jobs", "1", "-"))
			batch.submit(t, "echo run >> /shared/runs; sleep 300", "true")
			eventually(t, "the job runs", func() bool { return textSoFar(runs) != "" })
			check(t, inject(t.Context(), marked(t, markOfCommand(batch.Cmd))[0].ID))

			batch.finish(t, 1)
			results := parseResultLines(t, batch.stdout.String(), 2)
			if results[0].ErrorKind != "unknown" || results[1].Status != "ok" || textSoFar(runs) != "run\n" {
				t.Errorf("got %+v after the runs %q", results, textSoFar(runs))
			}
		})
	}
}

func TestResumeAfterSIGKILLGivesOneResultAJob(t *testing.T) {
	t.Parallel()
	dir, mount := sharedFolder(t)
	output := filepath.Join(t.TempDir(), "results.jsonl")
	job := func(id, word string) map[string]any {
		return map[string]any{"id": id, "cmd": "echo " + word + " | tee -a /shared/runs"}
	}
	gate := map[string]any{"id": "gate", "cmd": "test -e /shared/open || sleep 300"}
	jobs := jobLines(t, job("a", "x"), job("a", "y"), job("a", "x"), gate, job("a", "x"), job("a", "z"), job("b", "x"))
	flags := []string{mount, "--jobs", "1", "--output", output, "--resume", "-"}

	first := cliCommand(t, "batch", flags...)
	first.Stdin = strings.NewReader(jobs)
	check(t, first.Start())
	eventually(t, "three jobs have finished", func() bool { return strings.Count(textSoFar(output), "\n") == 3 })
	check(t, first.Process.Kill())
	_ = first.Wait()
	check(t, os.Truncate(output, int64(len(textSoFar(output))-20))) // tears the third result
	check(t, os.WriteFile(filepath.Join(dir, "open"), nil, 0o644))

	cliOutput(t, cliCommand(t, "batch", flags...), jobs, 0)
	got := map[string]int{}
	for _, r := range parseResultLines(t, textSoFar(output), 7) {
		got[string(r.ID)+strings.TrimSpace(r.Stdout)]++
	}
	if want := map[string]int{`"a"x`: 3, `"a"y`: 1, `"a"z`: 1, `"b"x`: 1, `"gate"`: 1}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if runs := strings.Fields(textSoFar(filepath.Join(dir, "runs"))); len(runs) != 7 {
		t.Errorf("want each of six jobs once and the torn one again, got %q", runs)
	}
	eventually(t, "the killed host's container is gone", func() bool { return len(marked(t, markOfCommand(first))) == 0 })
}

func TestBatchFailsWhenResultsCannotBeWritten(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		flags []string
		cause string
	}{
		"a full disk":          {[]string{"--output", "/dev/full"}, "no space left"},
		"a closed pipe":        {nil, "broken pipe"},
		"a closed pipe, order": {[]string{"--keep-order"}, "broken pipe"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			reader, writer, err := os.Pipe()
			check(t, err)
			defer writer.Close()
			check(t, reader.Close())

			cmd := cliCommand(t, "batch", append(tt.flags, "--jobs", "2", "-")...)
			var stderr strings.Builder
			cmd.Stdin = strings.NewReader(`{"cmd": "true"}` + "\n" + `{"cmd": "sleep 3000", "timeout": "none"}`)
			cmd.Stdout, cmd.Stderr = writer, &stderr
			if err := cmd.Run(); cmd.ProcessState.ExitCode() != 125 {
				t.Errorf("%v, want exit code 125", err)
			}
			wantCLIText(t, stderr.String(), "write results", tt.cause)
		})
	}
}

package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	dockerapi "github.com/docker/docker/api/types/container"
	"github.com/google/uuid"
)

// resultLine spells the format out again, so that a renamed key fails a test.
type resultLine struct {
	V                                        int
	ID                                       json.RawMessage
	Status, Stdout, Stderr, Container, Error string
	ExitCode                                 int    `json:"exit_code"`
	ErrorKind                                string `json:"error_kind"`
	Steps                                    []resultLine
	Files                                    map[string]json.RawMessage
}

func parseResultLines(t *testing.T, text string, count int) []resultLine {
	t.Helper()
	var results []resultLine
	for line := range strings.Lines(text) {
		var r resultLine
		if err := json.Unmarshal([]byte(line), &r); err != nil || r.V != 1 {
			t.Fatalf("not a result of version 1 (%v): %s", err, line)
		}
		results = append(results, r)
	}
	if len(results) != count {
		t.Fatalf("want %d results, got:\n%s", count, text)
	}
	return results
}

func jobLines(t *testing.T, jobs ...map[string]any) string {
	t.Helper()
	var text strings.Builder
	for _, job := range jobs {
		check(t, json.NewEncoder(&text).Encode(job))
	}
	return text.String()
}

func TestBatchCompilesOnceAndTriesManyInputs(t *testing.T) {
	t.Parallel()
	const source = `#include <stdio.h>
int main(void) { int n; if (scanf("%d", &n) != 1) return 1; printf("%d", n * n); }`
	var steps []map[string]any
	for n := range 20 {
		steps = append(steps, map[string]any{"cmd": []string{"./square"}, "stdin": fmt.Sprint(n)})
	}
	job := func(source string) map[string]any {
		return map[string]any{"cmd": "gcc -o square square.c", "files": map[string]string{"square.c": source}, "steps": steps}
	}
	stdout, _ := cliOutput(t, cliCommand(t, "batch", "--jobs", "1", "-"), jobLines(t, job(source), job("not C")), 0)
	results := parseResultLines(t, stdout, 2)
	if good, bad := results[0], results[1]; good.Status != "ok" || len(good.Steps) != 20 || bad.Status != "failed" || bad.Steps != nil {
		t.Fatalf("got %s", stdout)
	}
	for n, step := range results[0].Steps {
		if step.Status != "ok" || step.Stdout != fmt.Sprint(n*n) {
			t.Errorf("step %d: %+v", n, step)
		}
	}
}

// imageWithCheckout commits an image that has a git repository at /testbed.
func imageWithCheckout(t *testing.T) string {
	t.Helper()
	ctx, name := context.WithoutCancel(t.Context()), "warmpool-test/checkout:"+uuid.NewString()
	const script = `git init -q /testbed && cd /testbed && echo original > code && git add code &&
		git -c user.name=test -c user.email=test@example.com commit -qm start`
	created, err := engine.ContainerCreate(ctx, &dockerapi.Config{Image: debian, Cmd: []string{"sh", "-c", script}},
		&dockerapi.HostConfig{NetworkMode: "none"}, nil, nil, "")
	check(t, err)
	defer func() { check(t, engine.ContainerRemove(ctx, created.ID, dockerapi.RemoveOptions{Force: true})) }()
	check(t, engine.ContainerStart(ctx, created.ID, dockerapi.StartOptions{}))
	exited, failed := engine.ContainerWait(ctx, created.ID, dockerapi.WaitConditionNotRunning)
	select {
	case exit := <-exited:
		if exit.StatusCode != 0 {
			t.Fatalf("making the checkout ended with code %d", exit.StatusCode)
		}
	case err := <-failed:
		t.Fatal(err)
	}
	imageStore.Lock()
	defer imageStore.Unlock()
	_, err = engine.ContainerCommit(ctx, created.ID, dockerapi.CommitOptions{Reference: name, Config: &dockerapi.Config{}})
	check(t, err)
	removeImageWithTest(t, engine, name)
	return name
}

func TestBatchJobsEditTheirOwnCheckout(t *testing.T) {
	notOnCluster(t, "root")
	t.Parallel()
	flags := []string{"--image", imageWithCheckout(t), "--workdir", "/testbed", "--user", "root", "-"}
	job := map[string]any{"cmd": "git status --short && echo edit >> code && touch new && cat code"}
	jobs := jobLines(t, job, job, job)

	for _, more := range [][]string{nil, {"--writable-root"}} { // on a seeded copy, and on the image's own files
		stdout, _ := cliOutput(t, cliCommand(t, "batch", slices.Concat(flags, more, []string{"--jobs", "2"})...), jobs, 0)
		for _, r := range parseResultLines(t, stdout, 3) {
			if r.Status != "ok" || r.Stdout != "original\nedit\n" {
				t.Errorf("%q: got %+v", more, r)
			}
		}
	}
}

func TestBatchGoesOnPastInvalidLines(t *testing.T) {
	t.Parallel()
	lines := []struct{ job, id, status, mention string }{
		{`{"id": 12345678901234567890, "cmd": "sleep 0.2"}`, "12345678901234567890", "ok", ""},
		{`{"cmd": `, "2", "error", "line 2"},
		{`{"id": "typo", "cmd": "true", "timout": 1}`, `"typo"`, "error", "timout"},
		{`{"cmd": []}`, "4", "error", "cmd"},
		{`{"cmd": "exit 1"}`, "5", "failed", ""},
		{`{"cmd": "sleep 300", "timeout": 0.1}`, "6", "timeout", ""},
	}
	var input string
	for _, line := range lines {
		input += line.job + "\n"
	}
	stdout, stderr := cliOutput(t, cliCommand(t, "batch", "--keep-order", "--jobs", "2", "-"), input, 1)
	for i, r := range parseResultLines(t, stdout, len(lines)) {
		want := lines[i]
		if string(r.ID) != want.id || r.Status != want.status || (r.ErrorKind == "invalid") != (want.status == "error") {
			t.Errorf("%s gave id %s, status %q, kind %q", want.job, r.ID, r.Status, r.ErrorKind)
		}
		wantCLIText(t, r.Error, want.mention)
	}
	wantCLIText(t, stderr, "6 jobs (1 ok, 1 failed, 1 timeout, 3 error)")
}

func TestBatchCollectsFilesOfAFailedJob(t *testing.T) {
	t.Parallel()
	job := `{"cmd": "printf hi > text; mkfifo fifo; exit 1", "files": {"d/bin": {"base64": "/wA="}}, "collect": ["text", "d/bin", "absent", "fifo"]}`
	stdout, _ := cliOutput(t, cliCommand(t, "batch", "-"), job, 0)
	files := parseResultLines(t, stdout, 1)[0].Files
	for name, want := range map[string]string{"text": `"hi"`, "d/bin": `{"base64":"/wA="}`, "absent": "no such file", "fifo": `{"error":`} {
		wantCLIText(t, string(files[name]), want)
	}
}

func TestBatchKeepsFinishedResultsOnCtrlC(t *testing.T) {
	t.Parallel()
	output := filepath.Join(t.TempDir(), "results.jsonl")
	written := func() string {
		data, _ := os.ReadFile(output) // missing until the batch has begun
		return string(data)
	}
	quick, endless := map[string]any{"cmd": "echo done"}, map[string]any{"cmd": "sleep 300"}
	cmd := cliCommand(t, "batch", "--jobs", "2", "--keep-order", "--output", output, "-")
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(jobLines(t, endless, quick, quick, endless, quick)), &stderr
	check(t, cmd.Start())
	eventually(t, "two jobs have finished", func() bool { return strings.Count(written(), "\n") == 2 })

	check(t, cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("%v, want exit code 130: %s", err, &stderr)
	}
	for _, r := range parseResultLines(t, written(), 2) {
		if r.Stdout != "done\n" {
			t.Errorf("got %+v", r)
		}
	}
	wantCLIText(t, stderr.String(), "interrupted", "--resume")
}

package integration

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/uuid"
)

// resumedBatch has one result, and a second job to go on with.
type resumedBatch struct {
	t       *testing.T
	output  string
	command func(args ...string) *exec.Cmd
	first   map[string]any
}

func newResumedBatch(t *testing.T, command func(...string) *exec.Cmd, first map[string]any, flags ...string) resumedBatch {
	t.Helper()
	b := resumedBatch{t, filepath.Join(t.TempDir(), "results.jsonl"), command, first}
	b.run(jobLines(t, first), 0, flags)
	return b
}

func (b resumedBatch) run(jobs string, code int, flags []string) (stderr string) {
	b.t.Helper()
	_, stderr = cliOutput(b.t, b.command(slices.Concat(flags, []string{"--resume", "--output", b.output, "-"})...), jobs, code)
	return stderr
}

func (b resumedBatch) resume(code int, flags ...string) (stderr string) {
	b.t.Helper()
	return b.run(jobLines(b.t, b.first, map[string]any{"cmd": "echo second"}), code, flags)
}

func (b resumedBatch) refused(flags []string, causes ...string) {
	b.t.Helper()
	before := readHostFile(b.t, b.output)
	wantCLIText(b.t, b.resume(125, flags...), append(causes, "--force")...)
	wantText(b.t, "the results", readHostFile(b.t, b.output), before)
}

func TestAResumeRefusesOtherSettings(t *testing.T) {
	t.Parallel()
	batch := func(args ...string) *exec.Cmd { return cliCommand(t, "batch", args...) }
	b := newResumedBatch(t, batch, map[string]any{"cmd": "true"}, "-e", "KEY=hunter2")
	other := []string{"--image", busybox, "-e", "KEY=other", "--memory", "256m", "--timeout", "5s"}
	b.refused(other, debian, busybox, "KEY", "--memory was 536870912, and is 268435456", "--timeout was 1m0s, and is 5s")
	wantCLIText(t, b.resume(0, "-e", "KEY=hunter2", "--jobs", "1", "--reuse", "never", "--memory", "512m", "--timeout", "60"), "2 ok; 1 from")
	wantCLIText(t, b.resume(0, append(other, "--force")...), "2 ok; 2 from")
	if results := readHostFile(t, b.output); strings.Contains(results, "hunter2") {
		t.Errorf("the value is in %s", results)
	}
}

func TestAResumeRefusesATagThatMoved(t *testing.T) {
	notOnCluster(t, "Docker's tags")
	t.Parallel()
	tag := "docker.io/warmpool-test/moved:" + uuid.NewString()
	point := func(image string) string {
		imageStore.Lock()
		defer imageStore.Unlock()
		check(t, engine.ImageTag(t.Context(), image, tag))
		found, err := engine.ImageInspect(t.Context(), tag)
		check(t, err)
		return found.ID
	}
	old := point(busybox)
	removeImageWithTest(t, engine, tag)
	batch := func(args ...string) *exec.Cmd { return cliCommand(t, "batch", args...) }
	byFlag := newResumedBatch(t, batch, map[string]any{"cmd": "true"}, "--image", tag)
	byJob := newResumedBatch(t, batch, map[string]any{"cmd": "true", "image": tag})
	wantCLIText(t, readHostFile(t, byJob.output), `"image_id":"`+old+`"`)

	moved := point(debian)
	byFlag.refused([]string{"--image", tag}, old[:19], moved[:19])
	byJob.refused(nil, old[:19], moved[:19])
}

func TestAResumeThroughAServerComparesItsSettingsToo(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--allow-image", "warmpool-test/*", "-e", "THEIRS=1")
	batch := func(args ...string) *exec.Cmd { return s.command(append([]string{"batch"}, args...)...) }
	b := newResumedBatch(t, batch, map[string]any{"cmd": "true"}, "-e", "OURS=1")
	b.refused([]string{"-e", "OURS=2", "--image", busybox, "--timeout", "5s"}, "OURS", busybox, "--timeout")
	wantCLIText(t, b.resume(0, "-e", "OURS=1", "--jobs", "1"), "2 ok; 1 from")

	s.end(syscall.SIGTERM, 0)
	s.args = append(s.args, "--memory", "1g", "-e", "THEIRS=2")
	s.start()
	b.refused([]string{"-e", "OURS=1"}, "--memory", "THEIRS")
}

package integration

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestCLITellsOfAnOOMKillThatTheExitCodeHides(t *testing.T) {
	notOnCluster(t, "an OOM kill of one process")
	t.Parallel()
	_, stderr := cliOutput(t, cliCommand(t, "run", "--memory", "64m", "--", "sh", "-c", `python3 -c 'bytearray(900<<20)' | cat`), "", 0)
	wantCLIText(t, stderr, "ran out of its 64MiB of memory")
}

func TestCLICopiesAndShowsAnyName(t *testing.T) {
	t.Parallel()
	s, dir := startServer(t), t.TempDir()
	s.create("w")
	s.sh("w", `mkdir odd && mkfifo "odd/$(printf 'a\033[2J\nb')"`)
	_, stderr := cliOutput(t, s.command("cp", "w:odd", t.TempDir()), "", 125)
	if !strings.Contains(stderr, `a\x1b[2J\nb`) || strings.Contains(stderr, "\x1b") {
		t.Errorf("got %q", stderr)
	}
	wantCLIText(t, stderr, "not a regular file")

	const raw, listed = "caf\xe9", "caf\uFFFDxE9"
	writeHostFile(t, filepath.Join(dir, raw), "raw", 0o644)
	writeHostFile(t, filepath.Join(dir, listed), "lookalike", 0o644)
	s.sh("w", `mkdir "$(printf 'in\351')"`)
	s.cli("cp", filepath.Join(dir, raw), "w:in\xe9")
	s.cli("cp", filepath.Join(dir, listed), "w:in\xe9")
	wantText(t, "the names inside", s.cli("exec", "--cwd", "in\xe9", "w", "--", "sh", "-c", "LC_ALL=C ls"), raw+"\n"+listed)
	for _, src := range []string{raw, listed, "."} {
		back := t.TempDir()
		s.cli("cp", "w:in\uFFFDxE9/"+src, back)
		wantText(t, "the copy of "+src, readHostFile(t, filepath.Join(back, raw)), "raw")
	}
}

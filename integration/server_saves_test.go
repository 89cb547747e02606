package integration

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/warmpool/warmpool/internal/service/api"
)

// fileInArchive returns the contents of one file of a tar archive.
func fileInArchive(t *testing.T, archive, name string) string {
	t.Helper()
	for header, content := range archiveEntries(t, archive) {
		if header.Name == name {
			text, err := io.ReadAll(content)
			check(t, err)
			return string(text)
		}
	}
	t.Fatalf("the archive has no %s", name)
	return ""
}

func archiveEntries(t *testing.T, archive string) iter.Seq2[*tar.Header, io.Reader] {
	return func(yield func(*tar.Header, io.Reader) bool) {
		for r := tar.NewReader(strings.NewReader(archive)); ; {
			header, err := r.Next()
			if errors.Is(err, io.EOF) {
				return
			}
			if check(t, err); !yield(header, r) {
				return
			}
		}
	}
}

// largestLayer returns the largest layer of a state folder's only workspace or snapshot.
func largestLayer(t *testing.T, state, kind string) (name string, size int64) {
	t.Helper()
	check(t, filepath.Walk(onlyMatch(t, state, kind+"/*"), func(path string, info fs.FileInfo, err error) error {
		if err == nil && filepath.Ext(path) == ".zst" && info.Size() > size {
			name, size = path, info.Size()
		}
		return err
	}))
	return name, size
}

func TestCLIDiffsRestoresExportsAndImports(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--image", busybox, "--max-size", "4")
	s.cli("create", "w", "-e", "KEPT=yes")
	s.sh("w", "echo old >edited; touch gone")
	s.cli("snapshot", "w", "base")
	wantText(t, "no change", s.cli("diff", "w", "base", "--json"), "[]")

	s.sh("w", `echo new >edited; rm gone; mkdir dir; touch "$HOME/rc" "$(printf 'two\nD lines')" "$(printf 'caf\351')"`)
	lines := strings.Split(s.cli("diff", "w", "base"), "\n")
	slices.Sort(lines)
	wantText(t, "the changes", strings.Join(lines, "|"), `A "caf\xe9"|A "two\nD lines"|A dir/|A ~/rc|D gone|M edited`)
	wantCLIText(t, s.cli("diff", "w", "base", "--json"), "{\"kind\":\"A\",\"path\":\"caf\ufffdxE9\"}")
	s.cliFails("absent", "restore", "w", "absent")

	stdout, stderr := cliOutput(t, s.command("restore", "w", "base"), "", 0)
	undo := strings.TrimSpace(stdout)
	wantCLIText(t, stderr, "warmpool restore w "+undo)
	wantText(t, "restored", s.sh("w", "echo $KEPT $(cat edited) *"), "yes old edited gone")
	s.cli("restore", "w", undo)
	wantText(t, "undone", s.sh("w", "cat edited"), "new")

	s.sh("w", "touch oops")
	wantText(t, "with no undo", s.cli("restore", "--no-undo", "w", undo)+s.cli("diff", "w", undo), "")

	s.sh("w", "echo unsaved >edited")
	file := filepath.Join(t.TempDir(), "w.tar")
	s.cli("export", "w", "-o", file)
	s.cli("create", "copy", "--import", file, "-e", "OWN=1", "--idle-timeout", "1h")
	wantText(t, "the import", s.sh("copy", "echo $OWN $(cat edited) $(ls ~)"), "1 unsaved rc")
	wantCLIText(t, s.cli("status", "copy", "--json"), `"idle_timeout":"1h0m0s"`)
	s.cliFails("exists", "create", "copy", "--import", file)

	archive, _ := cliOutput(t, s.command("export", "--snapshot", "base"), "", 0)
	cliOutput(t, s.command("create", "piped", "--import", "-"), archive[:len(archive)/2/512*512], 125)
	cliOutput(t, s.command("create", "piped", "--import", "-"), archive, 0)
	wantText(t, "the snapshot's import", s.sh("piped", "cat edited"), "old")
	wantText(t, "the check", s.cli("check"), "checked 3 workspaces and 3 snapshots: no damage")
}

func TestCLIExportsAndChecksWithNoServerOrEngine(t *testing.T) {
	t.Parallel()
	s := startKillableServer(t, "--image", busybox)
	s.create("w")
	s.sh("w", "echo saved >f")
	s.cli("snapshot", "w", "base")
	s.sh("w", "echo newer >f")
	s.end(syscall.SIGKILL, -1)
	offline := func(code int, args ...string) (stdout, stderr string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), cliBinary(t), args...)
		cmd.Env = []string{"WARMPOOL_STATE_DIR=" + s.state, "DOCKER_HOST=unix://" + filepath.Join(s.state, "no-engine")}
		return cliOutput(t, cmd, "", code)
	}

	archive, stderr := offline(0, "export", "w")
	wantText(t, "the last save", fileInArchive(t, archive, "workdir/f"), "saved\n")
	wantCLIText(t, stderr, "no server answers", "may have newer files", "its save of 2")
	archive, stderr = offline(0, "export", "--snapshot", "base", "--state-dir", s.state)
	wantText(t, "the snapshot", fileInArchive(t, archive, "workdir/f")+stderr, "saved\n")
	stdout, _ := offline(0, "check")
	wantText(t, "a sound folder", stdout, "checked 1 workspace and 1 snapshot: no damage\n")

	shared, size := largestLayer(t, s.state, "snapshots")
	whole := readHostFile(t, shared)
	check(t, os.Truncate(shared, size/2))
	stdout, _ = offline(1, "check")
	wantCLIText(t, stdout, "workspace w: ", "snapshot base: ", "2 damaged")
	dir := t.TempDir()
	offline(125, "export", "w", "-o", filepath.Join(dir, "w.tar"))
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("a failed export left %v", left)
	}
	writeHostFile(t, shared, whole, 0o600)
}

func TestHTTPMovesAndChecksSaves(t *testing.T) {
	t.Parallel()
	s := startKillableServer(t, "--image", busybox, "--max-workspaces", "2", "--max-snapshots", "2", "--max-size", "3")
	s.create("w")
	s.sh("w", "echo old >f; head -c 4000000 /dev/urandom >noise")
	s.fetch(200, "POST", "/v1/workspaces/w/snapshot", `{"name": "base"}`)
	s.sh("w", "echo new >f")
	_, text := s.fetch(200, "GET", "/v1/workspaces/w/diff?snapshot=base", "")
	wantText(t, "the changes", text, `{"changes":[{"kind":"M","path":"f"}]}`+"\n")
	s.fetch(400, "GET", "/v1/workspaces/w/diff", "")
	s.fetch(404, "GET", "/v1/workspaces/w/diff?snapshot=absent", "")
	s.fetch(404, "GET", "/v1/snapshots/absent/export", "")

	s.fetch(400, "POST", "/v1/workspaces/w/restore", "{}")
	var restored api.Restored
	_, text = s.fetch(200, "POST", "/v1/workspaces/w/restore", `{"snapshot": "base"}`)
	check(t, json.Unmarshal([]byte(text), &restored))
	wantText(t, "the state", restored.Workspace.State, "running")
	header, archive := s.fetch(200, "GET", "/v1/snapshots/"+restored.Undo.Name+"/export", "")
	wantText(t, "the undo", header.Get("Content-Type")+" "+fileInArchive(t, archive, "workdir/f"), "application/x-tar new\n")
	_, text = s.fetch(409, "POST", "/v1/workspaces/w/snapshot", `{"name": "third"}`)
	wantCLIText(t, text, "over_limit")

	s.fetch(400, "POST", "/v1/workspaces/copy/import", "not an archive")
	s.fetch(400, "POST", "/v1/workspaces/copy/import?idle_timeout=0", "")
	_, text = s.fetch(200, "POST", "/v1/workspaces/copy/import?temporary=true&max_lifetime=none", archive)
	wantCLIText(t, text, `"temporary":true`, `"max_lifetime":"none"`)
	_, archive = s.fetch(200, "GET", "/v1/workspaces/copy/export", "")
	wantText(t, "the copy", fileInArchive(t, archive, "workdir/f"), "new\n")

	check(t, s.DeleteSnapshot(t.Context(), restored.Undo.Name))
	s.cli("rm", "w", "copy")
	save, size := largestLayer(t, s.state, "snapshots")
	check(t, os.Truncate(save, size-1000))
	_, text = s.fetch(200, "POST", "/v1/check", "")
	wantCLIText(t, text, `"workspaces":0,"snapshots":1,"damaged":[{"name":"base","snapshot":true,"error":"`)
	if strings.Contains(text, s.state) {
		t.Errorf("the report names a path of the host: %s", text)
	}
	response, err := s.request(t.Context(), "GET", "/v1/snapshots/base/export", "")
	check(t, err)
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); response.StatusCode != http.StatusConflict && !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("the export of a damaged save looks whole: %s, %v", response.Status, err)
	}
}

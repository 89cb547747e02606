package integration

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/volume"

	"github.com/warmpool/warmpool/internal/service/api"
)

// claimedVolumes lists the volumes of the claims that name a folder at or under dir. There must be some, except on a cluster.
func claimedVolumes(t *testing.T, dir string) (names []string) {
	t.Helper()
	if onCluster {
		return nil
	}
	found, err := engine.VolumeList(t.Context(), volume.ListOptions{})
	check(t, err)
	for _, v := range found.Volumes {
		if !strings.Contains(v.Labels["warmpool.claim.folder"], dir) {
			continue
		}
		names = append(names, v.Name)
		for label, name := range v.Labels {
			if strings.HasPrefix(label, "warmpool.claim.volume.") {
				names = append(names, name)
			}
		}
	}
	if len(names) < 2 {
		t.Fatalf("%s has claimed only %q", dir, names)
	}
	return names
}

// wantNoVolumes also shows that no anchor is left, since that would hold its volumes.
func wantNoVolumes(t *testing.T, names []string) {
	t.Helper()
	for _, name := range names {
		if _, err := engine.VolumeInspect(t.Context(), name); !errdefs.IsNotFound(err) {
			t.Errorf("the volume %s is left: %v", name, err)
		}
	}
}

func isAbsent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// startPrivateServer has state as its default state folder. It ends with the test, if not before.
func startPrivateServer(t *testing.T, state string, args ...string) *testServer {
	t.Helper()
	s := newTestServer(t, append([]string{"--private", "--image", busybox, "--min-idle", "0"}, args...))
	s.state = state
	s.start()
	t.Cleanup(func() {
		if s.process.ProcessState == nil {
			s.process.finish(t, 0)
		}
	})
	return s
}

func (s *testServer) socketDir() string { return filepath.Dir(strings.TrimPrefix(s.host, "unix://")) }

func TestPrivateServersShareAFolderThatOnlyAWorkspaceMakes(t *testing.T) {
	notOnCluster(t, "a long test that no engine can affect")
	t.Parallel()
	root := filepath.Join(t.TempDir(), "state")
	first := startPrivateServer(t, root, "--shared-state", "--max-buffered", "1m")
	second := startPrivateServer(t, root, "--state-dir", filepath.Join(root, "private"))
	_, result := first.fetch(200, "POST", "/v1/jobs", `{"cmd":"wc -c","stdin":"`+strings.Repeat("x", 2<<20)+`"}`)
	wantCLIText(t, result, "2097152")
	for _, path := range []string{"/v1/status", "/metrics", "/healthz", "/v1/workspaces", "/v1/snapshots"} {
		first.fetch(200, "GET", path, "")
	}
	if !isAbsent(root) {
		t.Error("the state folder was made with no workspace")
	}

	first.create("w")
	first.sh("w", "echo first >f")
	_, described := first.fetch(200, "PUT", "/v1/workspaces/brief", `{"temporary":true}`)
	wantCLIText(t, described, `"temporary":true`)
	second.wantProblem(409, "POST", "/v1/workspaces/w/exec", `{"cmd":"true"}`, "in_use")
	first.process.finish(t, 0)
	if left := marked(t, first.mark); len(left) > 0 || !isAbsent(first.socketDir()) {
		t.Errorf("%v or %s is left", left, first.socketDir())
	}
	wantText(t, "the file", second.sh("w", "cat f"), "first")
	second.cliFails("not found", "status", "brief")

	other := filepath.Join(root, "other")
	check(t, os.Mkdir(other, 0o700))
	cmd := cliCommand(t, "serve", "--private", "--shared-state", "-v", other+":/other")
	cmd.Env = append(cmd.Env, "WARMPOOL_STATE_DIR="+root)
	refused := startLiveCLI(t, cmd) // with its stdin open, or it might end first
	refused.stderr.await(t, "refused", 1)
	refused.finish(t, 125)
}

func TestPrivateServerThatIsKilledLeavesNoTemporaryWorkspace(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--shared-state=false", "--shared-state"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			s := startPrivateServer(t, t.TempDir(), flag)
			_, err := s.Create(t.Context(), "w", api.WorkspaceOptions{Temporary: true})
			check(t, err)
			dir := s.socketDir()
			if flag == "--shared-state" {
				dir = s.state
			}
			volumes := claimedVolumes(t, dir)
			s.end(syscall.SIGKILL, -1) // this would hang if the janitor held its stdout
			eventually(t, "its folder and container have gone", func() bool { return isAbsent(s.socketDir()) && len(marked(t, s.mark)) == 0 })
			wantNoVolumes(t, volumes)
		})
	}
}

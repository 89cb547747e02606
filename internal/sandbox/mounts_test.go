package sandbox

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

// Docker Desktop and Colima cannot be had in a test.
func TestAVirtualMachineSeesOnlyWhatIsSharedWithIt(t *testing.T) {
	source, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	plan := &driver.Plan{Mounts: []driver.Mount{{Source: source, Target: "/data"}}}
	sources, err := statSources(plan.Mounts)
	if err != nil {
		t.Fatal(err)
	}
	for fsType, want := range map[string]string{"virtiofs": "", "fakeowner": "", "fuse.sshfs": "", "ext4": "/data", "tmpfs": "/data"} {
		foreign, err := checkMounts(plan, driver.Info{}, []wire.MountReport{{Device: 1, Inode: 1, FSType: fsType}}, sources)
		if got := strings.Join(foreign, " "); got != want || err != nil {
			t.Errorf("on %s: the foreign mounts are %q, want %q; %v", fsType, got, want, err)
		}
	}
}

// Of the rootless engines, only Podman can choose who the caller is inside.
func TestRootlessDockerWritesToAMountOnlyAsRoot(t *testing.T) {
	mounts := []driver.Mount{{Source: "/project", Writable: true}}
	if _, err := PlanMountOwner(mounts, 1000, true, driver.IDsRootless); !errors.Is(err, security.ErrRefused) || !strings.Contains(err.Error(), "--user root") {
		t.Errorf("the default user: got %v, want a refusal with its remedy", err)
	}
	if keepID, err := PlanMountOwner(mounts, 0, false, driver.IDsRootless); keepID || err != nil {
		t.Errorf("root: got %v and %v", keepID, err)
	}
}

func TestASourceThatIsGoneShowsNoPathOfTheHost(t *testing.T) {
	source := filepath.Join(t.TempDir(), "gone")
	_, err := statSources([]driver.Mount{{Source: source, Target: "/data"}})
	if err == nil || strings.Contains(err.Error(), source) || !strings.Contains(err.Error(), "/data") || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want an error that names only the target", err)
	}
}

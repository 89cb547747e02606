package container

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

// plainEngine has none of the traits that [driver.Info] lists.
type plainEngine struct{ driver.Driver }

func (plainEngine) Info() driver.Info { return driver.Info{} }

// Docker Desktop and Colima cannot be had in a test.
func TestAVirtualMachineSeesOnlyWhatIsSharedWithIt(t *testing.T) {
	spec, err := Spec{Mounts: []Mount{{Source: t.TempDir(), Target: "/data"}}}.normalized(security.Policy{})
	if err != nil {
		t.Fatal(err)
	}
	sources, err := statSources(spec.Mounts)
	if err != nil {
		t.Fatal(err)
	}
	template := &Template{driver: plainEngine{}, info: Info{Spec: spec}, blueprint: new(blueprint)}
	for fsType, want := range map[string]string{"virtiofs": "", "fakeowner": "", "fuse.sshfs": "", "ext4": "/data", "tmpfs": "/data"} {
		foreign, err := template.checkMounts([]wire.MountReport{{Device: 1, Inode: 1, FSType: fsType}}, sources)
		if got := strings.Join(foreign, " "); got != want || err != nil {
			t.Errorf("on %s: the foreign mounts are %q, want %q; %v", fsType, got, want, err)
		}
	}
}

// Of the rootless engines, only Podman can choose who the caller is inside.
func TestRootlessDockerWritesToAMountOnlyAsRoot(t *testing.T) {
	spec := Spec{Mounts: []Mount{{Source: "/project", Writable: true}}}
	if _, err := planMountOwner(spec, 1000, driver.IDsRootless); !errors.Is(err, security.ErrRefused) || !strings.Contains(err.Error(), "--user root") {
		t.Errorf("the default user: got %v, want a refusal with its remedy", err)
	}
	spec.User = "root"
	if keepID, err := planMountOwner(spec, 0, driver.IDsRootless); keepID || err != nil {
		t.Errorf("root: got %v and %v", keepID, err)
	}
}

func TestASourceThatIsGoneShowsNoPathOfTheHost(t *testing.T) {
	source := filepath.Join(t.TempDir(), "gone")
	_, err := statSources([]Mount{{Source: source, Target: "/data"}})
	if err == nil || strings.Contains(err.Error(), source) || !strings.Contains(err.Error(), "/data") || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want an error that names only the target", err)
	}
}

//go:build linux

package integration

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	dockerapi "github.com/docker/docker/api/types/container"
	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/container"
)

// openFolder returns a folder that anyone may write in. It holds the file f.
func openFolder(t *testing.T, text string) string {
	t.Helper()
	dir, err := os.MkdirTemp("/var/tmp", "warmpool-test-") // all above it is open too
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	check(t, os.Chmod(dir, 0o777))
	writeHostFile(t, filepath.Join(dir, "f"), text, 0o644)
	return dir
}

// From a container that has the engine's socket, a path names the outer machine's files.
func TestAMountOfOtherFilesThanWereJudgedIsAGap(t *testing.T) {
	t.Parallel()
	ours, theirs := openFolder(t, "ours"), openFolder(t, "theirs")
	elsewhere := changing(func(host *dockerapi.HostConfig) {
		for i, m := range host.Mounts {
			host.Mounts[i].Source = strings.Replace(m.Source, ours, theirs, 1)
		}
	})
	for _, source := range []string{ours, filepath.Join(ours, "f")} {
		_, err := elsewhere.open(t, container.Spec{Image: busybox, Mounts: []container.Mount{{Source: source, Target: "/data"}}})
		wantGap(t, err, "mounts", "copy the files in")
		wantErrorNaming(t, err, "other files at /data")
	}
	p, err := elsewhere.open(t, container.Spec{Image: busybox, Mounts: []container.Mount{{Source: ours, Target: "/data"}}, AllowMissing: []string{"mounts"}})
	check(t, err)
	wantPrinted(t, acquire(t, p), "cat /data/f", "theirs")
}

func TestSELinuxRelabelsAMountForAWholePool(t *testing.T) {
	t.Parallel()
	shared, private := openFolder(t, "shared"), openFolder(t, "private")
	var first atomic.Pointer[dockerapi.HostConfig]
	q := changing(func(host *dockerapi.HostConfig) {
		if !first.CompareAndSwap(nil, host) && !slices.Equal(host.SecurityOpt, first.Load().SecurityOpt) {
			t.Errorf("one container has %q, and another %q", first.Load().SecurityOpt, host.SecurityOpt)
		}
	})
	q.securityOption = "name=selinux"
	p, err := q.open(t, container.Spec{Image: busybox, Mounts: []container.Mount{
		{Source: shared, Target: "/shared", Relabel: container.RelabelShared},
		{Source: private, Target: "/private", Relabel: container.RelabelPrivate, Writable: true},
	}})
	check(t, err)
	for range 2 {
		wantPrinted(t, acquire(t, p), "! touch /shared/f 2>/dev/null && touch /private/new && cat /shared/f /private/f", "sharedprivate")
	}
	host := first.Load()
	wantCLIText(t, strings.Join(host.Binds, " "), shared+":/shared:ro,z", private+":/private:rw,Z")
	if !slices.ContainsFunc(host.SecurityOpt, regexp.MustCompile(`^label=level:s0:c\d+,c\d+$`).MatchString) {
		t.Errorf("no level among %q", host.SecurityOpt)
	}
}

func TestARelabelledMountBringsNoOtherAlong(t *testing.T) {
	t.Parallel()
	dir, other := openFolder(t, ""), openFolder(t, "")
	check(t, os.Mkdir(filepath.Join(dir, "below"), 0o755))
	q := changing(func(host *dockerapi.HostConfig) { host.Binds = append(host.Binds, other+":/data/below") })
	q.securityOption = "name=selinux"
	_, err := q.open(t, container.Spec{Image: busybox, Mounts: []container.Mount{{Source: dir, Target: "/data", Relabel: container.RelabelShared}}})
	wantErrorNaming(t, err, `also mounted "/data/below"`)
}

// An access control list stands in for a label: it too denies what the mode allows.
func TestSELinuxsDenialNamesItsRemedy(t *testing.T) {
	t.Parallel()
	dir := openFolder(t, "")
	acl := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][3]uint32{{0x01, 7, 0}, {0x02, 0, 4321}, {0x04, 7, 0}, {0x10, 7, 0}, {0x20, 7, 0}} { // tag, rights, id
		acl = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(acl, entry[0]|entry[1]<<16), entry[2])
	}
	check(t, unix.Setxattr(dir, "system.posix_acl_access", acl, 0))
	spec := container.Spec{Image: busybox, User: "4321", Mounts: []container.Mount{{Source: dir, Target: "/data"}}}
	_, err := quirks{securityOption: "name=selinux"}.open(t, spec)
	wantErrorNaming(t, err, "SELinux denies the container the mount at /data: add the option z")
}

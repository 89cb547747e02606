package integration

import (
	"bytes"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
)

// These tests hold every engine to what Podman, left alone, does differently.

func TestOnlyScratchSpaceIsWritable(t *testing.T) {
	t.Parallel()
	for user, home := range map[string]string{"": "/home/warmpool", "root": "/root"} {
		wantPrinted(t, newLease(t, container.Spec{User: user}),
			`find / \( -path /proc -o -path /sys -o -path /dev -o -path /usr \) -prune -o \( -type d -o -type f \) -writable -print -prune 2>/dev/null | sort`,
			home+"\n/tmp\n/workspace")
	}
}

func TestEngineAddsNothingToTheEnvironment(t *testing.T) {
	t.Setenv("no_proxy", "of-the-engine.invalid") // among those that Podman hands on
	private := newPrivateEngine(t, "busybox")
	p := newPool(t, pool.Config{Engine: docker.Engine{Host: private.host}, Spec: container.Spec{Image: busybox}})
	for _, user := range []string{"", "7:7"} {
		lease := acquire(t, p)
		cmd := container.Shell("env | cut -d= -f1 | sort | xargs")
		cmd.User = user
		if got := string(execute(t, lease, cmd).Stdout); got != "HOME HOSTNAME LANG OMP_NUM_THREADS PATH PWD PYTHON_CPU_COUNT SHLVL USER\n" {
			t.Errorf("user %q has the variables %s", user, got)
		}
	}
}

func TestImageCannotSupplyTheGuest(t *testing.T) {
	t.Parallel()
	private := newPrivateEngine(t, "busybox") // on which the guest's volume is new
	image := buildOn(t, private.api, busybox, "COPY Dockerfile /.warmpool/guest", "COPY Dockerfile /.warmpool/extra")
	p := newPool(t, pool.Config{Engine: docker.Engine{Host: private.host}, Spec: container.Spec{Image: image}})
	wantPrinted(t, acquire(t, p), "ls /.warmpool | cut -c-5 | uniq", "guest")
}

func TestDetachKeysAreData(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	for _, input := range [][]byte{{0x10}, {0x11}, {0x10, 0x11}, bytes.Repeat([]byte{0x10, 0x11, 0xf7}, 1<<16)} {
		cmd := container.Command("cat")
		cmd.Stdin = bytes.NewReader(input)
		if got := execute(t, lease, cmd).Stdout; !bytes.Equal(got, input) {
			t.Errorf("%d bytes came back as %d others", len(input), len(got))
		}
	}
}

func TestGuestVolumeIsLabelledAndReadOnly(t *testing.T) {
	notOnCluster(t, "Docker's volumes")
	t.Parallel()
	found, err := engine.ContainerInspect(t.Context(), newLease(t, container.Spec{}).ID())
	check(t, err)
	for _, m := range found.Mounts {
		if m.Destination != "/.warmpool" {
			continue
		}
		volume, err := engine.VolumeInspect(t.Context(), m.Name)
		check(t, err)
		if hash := volume.Labels["warmpool.guest"]; m.RW || hash == "" || !strings.HasSuffix(m.Name, hash) {
			t.Errorf("got the mount %+v with the labels %v", m, volume.Labels)
		}
		return
	}
	t.Errorf("the guest is not among the mounts %+v", found.Mounts)
}

func TestNoLimitIsNone(t *testing.T) {
	notOnCluster(t, "a pod without its node's limits")
	t.Parallel()
	p := newPool(t, pool.Config{Spec: container.Spec{Image: busybox, Memory: -1, CPUs: -1, PidsLimit: -1}})
	wantPrinted(t, acquire(t, p), "echo forked | cat", "forked")
	if got := p.Boundary(); got.Memory != 0 || got.CPUs != 0 || got.Pids != 0 {
		t.Errorf("got %+v", got)
	}
}

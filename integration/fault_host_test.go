//go:build unix

package integration

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	dockerapi "github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/volume"

	"github.com/warmpool/warmpool/pool"
)

// isAccountsVolume reports whether a volume has a user's entries, which a prune leaves for a day.
func isAccountsVolume(name string) bool { return strings.HasPrefix(name, "warmpool-accounts-") }

// volumes lists all others.
func (e *privateEngine) volumes(t *testing.T) (names []string) {
	t.Helper()
	found, err := e.api.VolumeList(t.Context(), volume.ListOptions{})
	check(t, err)
	for _, v := range found.Volumes {
		if !isAccountsVolume(v.Name) {
			names = append(names, v.Name)
		}
	}
	return names
}

// litter leaves an exited container with these labels, and an unused volume.
func (e *privateEngine) litter(t *testing.T, labels map[string]string, volumeName string) (id string) {
	t.Helper()
	created, err := e.api.ContainerCreate(t.Context(), &dockerapi.Config{Image: busybox, Cmd: []string{"true"}, Labels: labels},
		&dockerapi.HostConfig{NetworkMode: "none"}, nil, nil, "")
	check(t, err)
	check(t, e.api.ContainerStart(t.Context(), created.ID, dockerapi.StartOptions{}))
	eventually(t, "the container has exited", func() bool {
		return slices.ContainsFunc(e.containers(t), func(c dockerapi.Summary) bool { return c.ID == created.ID && c.State == "exited" })
	})
	_, err = e.api.VolumeCreate(t.Context(), volume.CreateOptions{Name: volumeName})
	check(t, err)
	return created.ID
}

func (e *privateEngine) wantPruned(t *testing.T, summary string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), cliBinary(t), "prune")
	cmd.Env = append(os.Environ(), "DOCKER_HOST="+e.host)
	stdout, _ := cliOutput(t, cmd, "", 0)
	wantCLIText(t, stdout, summary)
}

// The engine is private, so that no other test's start-up can help.
func TestKilledHostLeavesOnlyTheGuestVolume(t *testing.T) {
	t.Parallel()
	e := newPrivateEngine(t, "busybox")
	var hosts []*liveCLI
	for _, storage := range []string{"memory", "disk"} {
		host := startLiveCLI(t, e.cliCommand(t, "run", "--storage", storage, "--", "sh", "-c", "touch file; sleep 300 & echo started; wait"))
		host.stdout.await(t, "started", 1)
		hosts = append(hosts, host)
	}
	if containers, volumes := e.containers(t), e.volumes(t); len(containers) != 2 || len(volumes) < 2 {
		t.Fatalf("the hosts have %d containers, and the volumes %q", len(containers), volumes)
	}
	for _, host := range hosts {
		check(t, host.Process.Kill())
		host.finish(t, -1)
	}
	eventually(t, "their containers and scratch space are gone", func() bool { return len(e.containers(t)) == 0 && len(e.volumes(t)) == 1 })

	e.wantPruned(t, "0 containers and 1 volume")
	if left := e.volumes(t); len(left) > 0 {
		t.Errorf("prune left %q", left)
	}
}

func TestPruneRemovesOnlyWhatNoHostUses(t *testing.T) {
	t.Parallel()
	e := newPrivateEngine(t, "busybox")
	const oldGuest = "warmpool-guest-0123"
	deadHost := map[string]string{"warmpool.owner": "dead"}
	foreign := e.litter(t, nil, "foreign")
	e.litter(t, deadHost, oldGuest)

	p := e.newPool(t, pool.Config{})
	eventually(t, "start-up has pruned", func() bool { return len(e.containers(t)) == 2 && !slices.Contains(e.volumes(t), oldGuest) })

	lease := acquire(t, p)
	sh(t, lease, "echo kept > file")
	e.litter(t, deadHost, oldGuest)
	e.wantPruned(t, "1 container and 1 volume")
	wantPrinted(t, lease, "cat file", "kept")

	lease.Discard()
	eventually(t, "the pool is empty", func() bool { return p.Stats().Size == 0 })
	e.wantPruned(t, "0 containers and 1 volume") // the live host's guest
	if containers, volumes := e.containers(t), e.volumes(t); len(containers) != 1 || containers[0].ID != foreign || !slices.Equal(volumes, []string{"foreign"}) {
		t.Errorf("want only what is not warmpool's, got %v and %q", containers, volumes)
	}
	wantPrinted(t, acquire(t, p), "echo again", "again")
}

func TestStoppedHostLosesNothing(t *testing.T) {
	t.Parallel()
	pause := time.Minute // longer than any wait of the guest's or the host's
	if onCluster {
		pause = 35 * time.Second // see TestHostStoppedForOverAMinuteReportsWhatItLoses
	}
	check(t, stopHostFor(t, pause))
}

// stopHostFor stops the CLI in the middle of a command's output, and returns how it then ends.
// Whatever output it gives must be right, and all of it if it succeeds.
func stopHostFor(t *testing.T, pause time.Duration) error {
	t.Helper()
	const lines = 2_000_000 // more than all the buffers on the way hold
	cmd := cliCommand(t, "run", "--timeout", "10m", "--", "seq", strconv.Itoa(lines))
	var stderr strings.Builder
	cmd.Stderr = &stderr
	pipe, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	stdout := bufio.NewReader(pipe)
	_, err = stdout.Peek(1)
	check(t, err)

	check(t, cmd.Process.Signal(syscall.SIGSTOP))
	time.Sleep(pause) // the fault itself
	check(t, cmd.Process.Signal(syscall.SIGCONT))

	got, err := io.ReadAll(stdout)
	check(t, err)
	var want []byte
	for n := range int64(lines) {
		want = append(strconv.AppendInt(want, n+1, 10), '\n')
	}
	err = cmd.Wait()
	if !bytes.HasPrefix(want, got) || err == nil && len(got) < len(want) {
		t.Errorf("the output is wrong or silently short: %d bytes of %d", len(got), len(want))
	}
	if err != nil {
		return fmt.Errorf("%w: %s", err, &stderr)
	}
	return nil
}

package integration

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	dockerapi "github.com/docker/docker/api/types/container"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

// wantGap fails the test unless err refuses a container for that gap alone.
func wantGap(t *testing.T, err error, name, remedy string) {
	t.Helper()
	weak, ok := errors.AsType[*security.BoundaryError](err)
	if !ok || len(weak.Gaps) != 1 || weak.Gaps[0].Name != name || !strings.Contains(weak.Gaps[0].Remedy, remedy) {
		t.Errorf("got %v, want a gap in %s with the remedy %q", err, name, remedy)
	}
}

// wantReuse fails the test unless the container of a job is reset, and the next finds it clean.
func wantReuse(t *testing.T, p *pool.Pool, script string) {
	t.Helper()
	first := acquire(t, p)
	sh(t, first, "touch left; "+script)
	first.Release()
	eventually(t, "it is reset or gone", func() bool { s := p.Stats(); return s.Idle == s.Size })
	second := acquire(t, p)
	defer second.Release()
	wantText(t, "the next job's container", second.ID(), first.ID())
	wantPrinted(t, second, "ls -A", "")
}

func TestScratchSpaceThatIsNotTheUsersIsRefused(t *testing.T) {
	t.Parallel()
	for cause, options := range map[string]string{
		"/workspace usable: it belongs to uid 0":   "mode=777",
		"/workspace usable: read-only file system": "",
	} {
		_, err := changing(func(host *dockerapi.HostConfig) {
			if options == "" {
				host.Tmpfs["/workspace"] = strings.Replace(host.Tmpfs["/workspace"], "rw,", "ro,", 1)
			} else {
				host.Tmpfs["/workspace"] = options
			}
		}).open(t, container.Spec{Image: busybox})
		wantErrorNaming(t, err, cause)
	}
}

func TestARefusedSysctlIsLeftOut(t *testing.T) {
	t.Parallel()
	const name = "kernel.shm_rmid_forced"
	p, err := changing(func(host *dockerapi.HostConfig) {
		if host.Sysctls[name] != "" {
			host.Sysctls[name] = "refused" // the runtime's write fails, as in a user namespace before Linux 6.9
		}
	}).open(t, container.Spec{})
	check(t, err)
	wantReuse(t, p, "ipcmk --shmem 4096")
	wantPrinted(t, acquire(t, p), "cat /proc/sys/kernel/shm_rmid_forced /proc/sys/net/ipv4/tcp_max_tw_buckets; ipcs -m | grep -c 0x || true", "0\n0\n0")
}

func TestARefusedLimitIsAGap(t *testing.T) {
	t.Parallel()
	undelegated := quirks{create: func(_ *dockerapi.Config, host *dockerapi.HostConfig) string {
		if host.NanoCPUs > 0 {
			return "crun: the requested cgroup controller `cpu` is not available: OCI runtime error"
		}
		return ""
	}}
	_, err := undelegated.open(t, container.Spec{Image: busybox})
	wantGap(t, err, "cpus", "Delegate=cpu")
	p, err := undelegated.open(t, container.Spec{Image: busybox, AllowMissing: []string{"cpus"}})
	check(t, err)
	if got := p.Boundary(); got.CPUs != 0 || got.Memory != container.DefaultMemory {
		t.Errorf("got %+v, want every limit but that", got)
	}
}

func TestAnEarlyDeathOfTheGuestIsExplained(t *testing.T) {
	t.Parallel()
	_, err := denying(t, "listen").open(t, container.Spec{Image: busybox})
	wantErrorNaming(t, err, "listen: operation not permitted")

	_, err = denying(t, "execve").open(t, container.Spec{Image: busybox})
	wantErrorNaming(t, err, "/.warmpool/guest: operation not permitted")
	wantErrorNaming(t, err, "snap")
}

func TestAGuestThatCannotKillIsAGap(t *testing.T) {
	t.Parallel()
	_, err := denying(t, "kill").open(t, container.Spec{Image: busybox})
	wantGap(t, err, "kill", "AppArmor")
}

// gVisor lets no process set RLIMIT_LOCKS.
func TestATimeoutFindsItsTreeWithoutTheLimitOnLocks(t *testing.T) {
	t.Parallel()
	p, err := limiting("locks", 10, 10).open(t, container.Spec{})
	check(t, err)
	wantReuse(t, p, "true")
	lease := acquire(t, p)
	sh(t, lease, "sleep 901 >/dev/null 2>&1 &")
	escape := container.Shell("(env -i setsid sleep 902 &); sleep 903")
	escape.Timeout = time.Second
	if res := execute(t, lease, escape); res.Status != container.StatusTimeout {
		t.Errorf("got %+v, want a timeout", res)
	}
	wantPrinted(t, lease, "pgrep -a sleep | cut -d' ' -f3", "901")
}

func TestFewOpenFilesAreEnough(t *testing.T) {
	t.Parallel()
	p, err := limiting("nofile", 1024, 1024).open(t, container.Spec{PidsLimit: 1000, Memory: 1 << 30})
	check(t, err)
	wantReuse(t, p, `mkdir -p $(printf 'd/%.0s' $(seq 500)) many && cd many && touch $(seq 3000)`)

	// As many commands as the default limit on processes allows, each with three pipes.
	const many = container.DefaultPidsLimit
	lease := acquire(t, p)
	input, release := io.Pipe()
	var commands sync.WaitGroup
	for i := range many {
		commands.Go(func() {
			cmd := container.Shell(fmt.Sprintf("echo > %d; read line; true", i))
			cmd.Stdin, cmd.Timeout = input, -1
			if res, err := lease.Exec(t.Context(), cmd); (err != nil || res.Status != container.StatusOK) && !t.Failed() {
				t.Errorf("command %d: %v, %s", i, err, res.Status)
			}
		})
	}
	eventually(t, "all have started", func() bool { return t.Failed() || sh(t, lease, "ls | wc -l") == fmt.Sprint(many) })
	release.Close()
	commands.Wait()
}

// Docker 29 offers a newer API than ours, and its containers start with a low soft limit on files.
func TestDocker29sDefaultsReachACommand(t *testing.T) {
	t.Parallel()
	onlyOn(t, "docker-new")
	q := limiting("nofile", 1024, 4096)
	q.apiVersion = "1.55"
	p, err := q.open(t, container.Spec{Storage: container.StorageDisk})
	check(t, err)
	wantReuse(t, p, "true")
	wantPrinted(t, acquire(t, p), "ulimit -Sn; ulimit -Hn", "1024\n4096")
}

func TestAStartSucceedsOnAMachineTwentyTimesSlower(t *testing.T) {
	t.Parallel()
	slow := quirks{slowdown: 20, create: func(config *dockerapi.Config, _ *dockerapi.HostConfig) string {
		// PID 1 is later still: it listens well after the host has come.
		config.Entrypoint = slices.Concat([]string{"/bin/sh", "-c", `sleep 15; exec "$@"`, "sh"}, config.Entrypoint)
		return ""
	}}
	p, err := slow.open(t, container.Spec{Image: busybox})
	check(t, err)
	wantPrinted(t, acquire(t, p), "echo up", "up")
}

func TestARuntimeIsHonouredOrRefused(t *testing.T) {
	t.Parallel()
	notOnCluster(t, "OCI runtimes by name")
	info, err := engine.Info(t.Context())
	check(t, err)
	open := func(runtime string) error {
		_, err := tryPool(t, testConfig(t, pool.Config{Engine: docker.Engine{Runtime: runtime}, Spec: container.Spec{Image: busybox}}))
		return err
	}
	check(t, open(info.DefaultRuntime))
	wantErrorNaming(t, open("absent"), "absent")
	if engineKind(t) == "podman" { // it lists that one, installed or not
		wantErrorNaming(t, open("runsc"), "podman --runtime")
	}
}

// Docker Desktop before 4.42 is set up so.
func TestAnUnconfinedEngineIsAskedForSeccomp(t *testing.T) {
	t.Parallel()
	onlyOn(t, "docker-new")
	p := startEngine(t, "docker-new", "--seccomp-profile=unconfined", "busybox").newPool(t, pool.Config{})
	wantPrinted(t, acquire(t, p), `awk '/^Seccomp:/ { print $2 }' /proc/self/status`, "2")
}

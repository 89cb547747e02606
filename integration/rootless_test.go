//go:build linux

package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

func ownerOf(t *testing.T, name string) *syscall.Credential {
	t.Helper()
	info, err := os.Stat(name)
	check(t, err)
	stat := info.Sys().(*syscall.Stat_t)
	return &syscall.Credential{Uid: stat.Uid, Gid: stat.Gid, NoSetGroups: os.Getuid() != 0}
}

func TestRootlessPodman(t *testing.T) {
	t.Parallel()
	onlyOn(t, "podman-new")
	e := startEngine(t, "podman-rootless", "", "busybox")
	user := ownerOf(t, filepath.Join(e.state, e.name))
	limits := []string{"memory", "swap", "cpus", "pids"} // an engine that is started by hand has no cgroup of its own
	config := pool.Config{Engine: docker.Engine{Host: e.host}, Spec: container.Spec{Image: busybox, AllowMissing: limits}, MaxSize: 1}

	t.Run("lacks only its limits, and names their remedy", func(t *testing.T) {
		p := newPool(t, config)
		for _, gap := range p.Gaps() {
			if gap.Name != "swap" && !strings.Contains(gap.Remedy, "a rootless engine needs cgroup v2") {
				t.Errorf("got %+v", gap)
			}
		}
		wantReuse(t, p, "sleep 900 &")
	})
	t.Run("stops and resumes a workspace", func(t *testing.T) {
		w := takeWorkspace(t, newManager(t, pool.ManagerConfig{Pools: map[string]pool.Config{pool.DefaultPool: config}}), "a")
		wsh(t, w, "echo work > f; echo home > ~/f")
		check(t, w.Stop(t.Context()))
		wantText(t, "the files", wsh(t, w, "cat f ~/f"), "work\nhome")
	})
	t.Run("gives its caller what is written to a mount", func(t *testing.T) {
		dir := openFolder(t, "private")
		program, err := os.ReadFile(cliBinary(t))
		check(t, err)
		writeHostFile(t, filepath.Join(dir, "warmpool"), string(program), 0o755)
		check(t, os.Chown(filepath.Join(dir, "f"), int(user.Uid), int(user.Gid)))
		check(t, os.Chmod(filepath.Join(dir, "f"), 0o600))
		run := func(code int, args ...string) (stdout, stderr string) {
			cmd := e.cliCommand(t, "run", slices.Concat([]string{"--allow-missing", strings.Join(limits, ",")}, args)...)
			cmd.Path, cmd.Dir, cmd.SysProcAttr = filepath.Join(dir, "warmpool"), "/", &syscall.SysProcAttr{Credential: user}
			cmd.Env = append(cmd.Env, "HOME="+filepath.Join(e.state, e.name, "home"))
			return cliOutput(t, cmd, "", code)
		}
		for name, flags := range map[string][]string{"default": nil, "root": {"--user", "root"}} {
			stdout, _ := run(0, append(flags, "-v", dir+":/data:rw", "--", "sh", "-c", "touch /data/"+name+" && cat /data/f")...)
			if got := ownerOf(t, filepath.Join(dir, name)); stdout != "private" || got.Uid != user.Uid || got.Gid != user.Gid {
				t.Errorf("the %s user read %q, and wrote a file for %+v", name, stdout, got)
			}
		}
		_, stderr := run(125, "--user", "4321", "-v", dir+":/data:rw", "--", "true")
		wantCLIText(t, stderr, "would not belong to you: drop --user")
		_, stderr = run(125, "--user", "4321", "-v", dir+"/f:/f", "--", "true")
		wantCLIText(t, stderr, "may not read the mount at /f")
	})
}

func TestRemappedUsersGetNoWritableMount(t *testing.T) {
	t.Parallel()
	onlyOn(t, "docker")                                  // the containerd image store cannot remap
	user := tool("install-engine", "podman-rootless")(t) // who has a range of ids
	e := startEngine(t, "docker", "--userns-remap="+user, "busybox")
	mount := container.Mount{Source: openFolder(t, "text"), Target: "/data"}
	config := pool.Config{Engine: docker.Engine{Host: e.host}, MaxSize: 1,
		Spec: container.Spec{Image: busybox, Storage: container.StorageDisk, Mounts: []container.Mount{mount}}}
	wantReuse(t, newPool(t, config), "cp /data/f ~")

	config.Spec.Mounts[0].Writable = true
	_, err := tryPool(t, testConfig(t, config))
	wantError(t, "a writable mount", err, security.ErrRefused)
	wantErrorNaming(t, err, "userns-remap")
}

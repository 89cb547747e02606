package integration

import (
	"errors"
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/local"
	"github.com/warmpool/warmpool/pool"
)

// statefulShell runs a script with shell state, and returns its trimmed output.
type statefulShell func(script string) (string, error)

func (run statefulShell) must(t *testing.T, script string) string {
	t.Helper()
	out, err := run(script)
	check(t, err)
	return out
}

func workspaceShell(t *testing.T, w *pool.Workspace, program string) statefulShell {
	return func(script string) (string, error) {
		res, err := w.ExecShell(t.Context(), container.Command(program, "-c", script))
		return strings.TrimSpace(string(res.Stdout) + string(res.Stderr)), err
	}
}

// wantRefusedOnce has attempt delete all files in a shell whose folder, /tmp/build, is gone.
func wantRefusedOnce(t *testing.T, shell, attempt statefulShell) {
	t.Helper()
	_, err := attempt("rm -rf ./*")
	if !errors.Is(err, container.ErrDirGone) || !errors.Is(err, container.ErrNotRun) || errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %v, want ErrDirGone and ErrNotRun only", err)
	}
	wantErrorNaming(t, err, `"/tmp/build"`)
	wantErrorNaming(t, err, `next one starts in "/workspace"`)
	wantText(t, "the next command", shell.must(t, `echo "$PWD" $KEPT *`), "/workspace yes work")
}

const enterBuild = "touch /workspace/work; export KEPT=yes; rm -rf /tmp/build; mkdir /tmp/build; cd /tmp/build"

func TestCommandDoesNotRunWhenTheShellsFolderIsGone(t *testing.T) {
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{})
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	shell := workspaceShell(t, w, "/bin/sh")

	for name, script := range map[string]string{
		"removed":             "rmdir /tmp/build",
		"removed with no PWD": "unset PWD; rmdir /tmp/build",
		"replaced by a file":  "rmdir /tmp/build; touch /tmp/build",
	} {
		t.Run(name, func(t *testing.T) {
			shell.must(t, enterBuild+"; "+script)
			wantRefusedOnce(t, shell, shell)
		})
	}
	t.Run("after a stop", func(t *testing.T) {
		shell.must(t, enterBuild)
		check(t, w.Stop(t.Context()))
		wantRefusedOnce(t, shell, shell)
	})
	t.Run("in the background", func(t *testing.T) {
		shell.must(t, enterBuild+"; rmdir /tmp/build")
		wantRefusedOnce(t, shell, func(script string) (string, error) {
			cmd := container.Shell(script)
			cmd.State = w.Shell()
			_, err := w.Start(t.Context(), cmd)
			return "", err
		})
	})
	t.Run("unless it names its own", func(t *testing.T) {
		shell.must(t, enterBuild+"; rmdir /tmp/build")
		res, err := w.ExecShell(t.Context(), container.Cmd{Args: []string{"pwd"}, Dir: "/usr"})
		check(t, err)
		wantText(t, "its folder", string(res.Stdout), "/usr\n")
		wantRefusedOnce(t, shell, shell)
	})
	t.Run("on a lease", func(t *testing.T) {
		leases := local.NewLeases(m)
		lease, err := leases.Acquire(t.Context(), api.LeaseOptions{})
		check(t, err)
		defer leases.Release(lease.ID) //nolint:errcheck // it was just acquired
		request := func(script string) api.Exec {
			return api.Exec{Command: api.Command{Cmd: container.Shell(script).Args}, KeepShell: true}
		}
		shell := statefulShell(func(script string) (string, error) {
			var out strings.Builder
			_, err := leases.Sandbox(lease.ID).Exec(t.Context(), request(script), api.Streams{Stdout: &out})
			return strings.TrimSpace(out.String()), err
		})
		for _, attempt := range []statefulShell{shell, func(script string) (string, error) {
			_, err := api.OpStart.Call(t.Context(), leases.Sandbox(lease.ID), request(script))
			return "", err
		}} {
			shell.must(t, enterBuild+"; rmdir /tmp/build")
			wantRefusedOnce(t, shell, attempt)
		}
	})
}

func TestChangingFoldersIsAsInOneShell(t *testing.T) {
	t.Parallel()
	steps := []string{"cd /workspace; mkdir -p app/deep; ln -sfn app/deep link", "cd app", "true", "cd -", "cd -", "cd ../link", "pwd", "cd ..", "pwd", "cd -"}
	for image, programs := range map[string][]string{debian: {"dash", "bash"}, busybox: {"sh"}} {
		m := newManager(t, pool.ManagerConfig{Pools: map[string]pool.Config{pool.DefaultPool: {Spec: container.Spec{Image: image}}}})
		for _, program := range programs {
			shell := workspaceShell(t, takeWorkspace(t, m, "w"), program)
			var apart []string
			for _, step := range steps {
				apart = append(apart, strings.Fields(shell.must(t, step))...)
			}
			wantText(t, program, strings.Join(apart, "\n"), shell.must(t, strings.Join(steps, "\n")))
		}
	}
}

func TestAShellThatTimesOutKeepsItsFolder(t *testing.T) {
	t.Parallel()
	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{}), "w")
	for _, program := range []string{"dash", "bash"} {
		cmd := container.Command(program, "-c", "mkdir /tmp/$0; cd /tmp/$0; sleep 900")
		cmd.Timeout = 3 * time.Second
		res, err := w.ExecShell(t.Context(), cmd)
		check(t, err)
		wantText(t, "the status", string(res.Status), "timeout")
		wantText(t, "the next shell's folder", workspaceShell(t, w, program).must(t, "pwd"), "/tmp/"+program)
	}
}

func TestAShellKeepsItsFolderAndItsReportToItself(t *testing.T) {
	t.Parallel()
	for image, programs := range map[string][]string{debian: {"dash", "bash"}, busybox: {"sh"}} {
		m := newManager(t, pool.ManagerConfig{Pools: map[string]pool.Config{pool.DefaultPool: {Spec: container.Spec{Image: image}}}})
		w := takeWorkspace(t, m, "w")
		for _, program := range programs {
			shell := workspaceShell(t, w, program)
			wantText(t, program+"'s trace", strings.TrimLeft(shell.must(t, "set -x; true"), "+ "), "true")
			for script, output := range map[string]string{
				"exec 9>lock":                       "", // as in flock's manual
				`set -C a; trap 'echo $? $1' EXIT`:  "3 a",
				"export HUGE=$(printf %0200000d 0)": "", // no program can start after that
			} {
				shell.must(t, "mkdir -p /tmp/build; : >/tmp/build/lock; cd /workspace")
				res, err := w.ExecShell(t.Context(), container.Command(program, "-c", "cd /tmp/build; fail() { return 3; }; "+script+"; fail"))
				check(t, err)
				if got := strings.TrimSpace(string(res.Stdout) + string(res.Stderr)); got != output || res.ExitCode != 3 {
					t.Errorf("%s: %s: printed %q, and exited with %d", program, script, got, res.ExitCode)
				}
				wantText(t, program+": the folder and the lock after "+script, shell.must(t, "pwd; cat /tmp/build/lock"), "/tmp/build")
			}
		}
	}
}

func TestTheShellsFolderOutlivesAKilledServer(t *testing.T) {
	t.Parallel()
	s := startKillableServer(t)
	s.create("w")
	s.cli("exec", "--shell", "w", "--", "mkdir /tmp/build; cd /tmp/build")
	s.end(syscall.SIGKILL, -1)
	s.start()
	wantText(t, "the next shell's folder", strings.TrimSpace(s.cli("exec", "--shell", "w", "--", "pwd")), "/tmp/build")
}

package integration

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// wantErrorNaming fails the test unless err is an error whose text holds want.
func wantErrorNaming(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one that mentions %q", err, want)
	}
}

// wantPrinted fails the test unless script succeeds and prints want.
func wantPrinted(t testing.TB, lease *pool.Lease, script, want string) {
	t.Helper()
	if got := sh(t, lease, script); got != want {
		t.Errorf("%s\nprinted %q, want %q", script, got, want)
	}
}

func pythonCmd(source string) container.Cmd { return container.Command("python3", "-c", source) }

func TestCommandGetsItsInputUnchanged(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	sh(t, lease, `mkdir 'a dir' && cp /bin/echo 'a dir/say'`)
	for name, tt := range map[string]struct {
		cmd  container.Cmd
		want string
	}{
		"arguments":     {container.Command("printf", "<%s>", "", "x  y", `"'`, "$(id)", "*", "\xff\n"), "<><x  y><\"'><$(id)><*><\xff\n>"},
		"script":        {container.Shell("cat <<'END'\n`id`\nEND\n# the last line"), "`id`\n"},
		"no stdin":      {container.Command("cat"), ""},
		"empty stdin":   {container.Cmd{Args: []string{"cat"}, Stdin: strings.NewReader("")}, ""},
		"binary stdin":  {container.Cmd{Args: []string{"cat"}, Stdin: strings.NewReader("\x10\x11\x00\xfe\r\n")}, "\x10\x11\x00\xfe\r\n"},
		"environment":   {container.Cmd{Args: []string{"printenv", "V"}, Env: map[string]string{"V": "a=$b\n\xff"}}, "a=$b\n\xff\n"},
		"relative dir":  {container.Cmd{Args: []string{"pwd"}, Dir: "a dir"}, "/workspace/a dir\n"},
		"absolute dir":  {container.Cmd{Args: []string{"pwd"}, Dir: "/usr"}, "/usr\n"},
		"program in it": {container.Cmd{Args: []string{"./say", "hi"}, Dir: "a dir"}, "hi\n"},
		"its own PATH":  {container.Cmd{Args: []string{"say", "hi"}, Env: map[string]string{"PATH": "/workspace/a dir"}}, "hi\n"},
	} {
		t.Run(name, func(t *testing.T) {
			if res := execute(t, lease, tt.cmd); res.Status != container.StatusOK || string(res.Stdout) != tt.want {
				t.Errorf("got %s, %q, %q; want ok and %q", res.Status, res.Stdout, res.Stderr, tt.want)
			}
		})
	}
}

func TestFailureIsAResult(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	check(t, lease.WriteFile(t.Context(), "orphan", []byte("#!/no/shell\n"), 0o755))
	check(t, lease.WriteFile(t.Context(), "plain", []byte("#!/bin/sh\n"), 0o644))
	for name, tt := range map[string]struct {
		cmd            container.Cmd
		code           int
		signal, stderr string
	}{
		"exit code":            {container.Shell("echo why >&2; exit 42"), 42, "", "why"},
		"code like a signal's": {container.Shell("exit 137"), 137, "", ""},
		"not in PATH":          {container.Command("absent-program"), 127, "", "absent-program"},
		"no such path":         {container.Command("./absent"), 127, "", "./absent"},
		"no interpreter":       {container.Command("./orphan"), 127, "", "interpreter"},
		"not executable":       {container.Command("./plain"), 126, "", "permission denied"},
		"a folder":             {container.Command("/usr"), 126, "", "/usr"},
		"killed, but no OOM":   {container.Shell("kill -KILL $$"), 137, "SIGKILL", ""},
		"crashed":              {container.Shell("ulimit -c 0; kill -SEGV $$"), 139, "SIGSEGV", ""},
	} {
		t.Run(name, func(t *testing.T) {
			res := execute(t, lease, tt.cmd)
			if res.Status != container.StatusFailed || res.ExitCode != tt.code || res.Signal != tt.signal ||
				res.Limit != "" || !strings.Contains(string(res.Stderr), tt.stderr) {
				t.Errorf("got %+v (%s), want %+v", res, res.Stderr, tt)
			}
		})
	}
}

func TestBadCommandDoesNotRun(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	touch := []string{"touch", "/tmp/ran"}
	for cause, cmd := range map[string]container.Cmd{
		"empty":        {},
		"NUL":          container.Command("touch", "/tmp/ran", "a\x00"),
		"A-B":          {Args: touch, Env: map[string]string{"A-B": "c"}},
		"nowhere":      {Args: touch, Dir: "nowhere"},
		"no-such-user": {Args: touch, User: "no-such-user"},
		"too long":     container.Command("touch", "/tmp/ran", strings.Repeat("x", 200<<10)),
	} {
		t.Run(cause, func(t *testing.T) {
			_, err := lease.Exec(t.Context(), cmd)
			if !errors.Is(err, container.ErrNotRun) {
				t.Errorf("got %v, want ErrNotRun", err)
			}
			wantErrorNaming(t, err, cause)
			sh(t, lease, "test ! -e /tmp/ran")
		})
	}
}

func TestCommandStartsAsUnderDockerRun(t *testing.T) {
	t.Parallel()
	const probe = `umask; echo ${PATH%:*/.local/bin}; ulimit -Sn; ulimit -Hn; ulimit -s; nice; ls /proc/self/fd; exec grep -E '^Sig(Blk|Pnd)' /proc/self/status`
	// The docker command sends 0 for no limit on processes, which Podman 5 and runc 1.4 take for a limit of one.
	want, err := exec.CommandContext(t.Context(), "docker", "run", "--rm", "--network=none", "--pids-limit=64", debian, "sh", "-c", probe).Output()
	check(t, err)
	lease := newLease(t, container.Spec{})
	wantPrinted(t, lease, probe, string(bytes.TrimSpace(want)))
	// Not compared: docker run passes on whatever signals the engine was started ignoring.
	wantPrinted(t, lease, "exec grep SigIgn /proc/self/status", "SigIgn:\t0000000000000000")
	wantPrinted(t, lease, "cat /proc/self/timerslack_ns", "50000")
}

func TestBackgroundProcessOutlivesItsCommand(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	// It holds both pipes, and later writes more than they can buffer.
	wantPrinted(t, lease, `mkfifo go done; (cat go; head -c 1000000 /dev/zero; echo $? > done) & echo left`, "left")
	wantPrinted(t, lease, `: > go; cat done`, "0")
}

func TestCommandRunsAsAnotherUser(t *testing.T) {
	notOnCluster(t, "another user")
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 1})
	lease := acquire(t, p)
	for user, want := range map[string]string{"root": "0:0 root\n", "nobody": "65534:65534 nobody\n", "123:456": "123:456 warmpool\n"} {
		cmd := container.Shell(`echo $(id -u):$(id -g) $USER; grep -q '^CapEff:.0*$' /proc/self/status`)
		cmd.User = user
		if res := execute(t, lease, cmd); res.Status != container.StatusOK || string(res.Stdout) != want {
			t.Errorf("as %s: got %s and %q, want %q", user, res.Status, res.Stdout, want)
		}
	}

	cmd := container.Shell(escapingTree)
	cmd.User, cmd.Timeout = "nobody", time.Second
	if res := execute(t, lease, cmd); res.Status != container.StatusTimeout {
		t.Errorf("got %s, want a timeout", res.Status)
	}
	wantPrinted(t, lease, listEscaped, "")

	used := lease.ID()
	lease.Release()
	if acquire(t, p).ID() == used {
		t.Error("the container was reused")
	}
}

func TestResultReportsUsage(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	busy := execute(t, lease, pythonCmd("import time\nheld = b'x' * (64 << 20)\nwhile time.process_time() < 0.2: pass"))
	if busy.CPUTime < 190*time.Millisecond || busy.MaxRSS < 64<<20 || busy.MaxRSS > 256<<20 || busy.ContainerID != lease.ID() {
		t.Errorf("64 MiB for 0.2 s of CPU: got %+v", busy)
	}
	idle := execute(t, lease, container.Command("sleep", "0.2"))
	if idle.Duration < 200*time.Millisecond || idle.CPUTime > idle.Duration/2 || idle.MaxRSS >= 64<<20 {
		t.Errorf("a sleep of 0.2 s: got %+v", idle)
	}
}

// A fork for one command can inherit a program that is open for writing, which
// makes it "text file busy" for another.
func TestProgramRunsAsSoonAsItIsWritten(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	for worker := range 4 {
		t.Run(fmt.Sprint(worker), func(t *testing.T) {
			t.Parallel()
			name := fmt.Sprintf("./program%d", worker)
			for i := range 50 {
				check(t, lease.WriteFile(t.Context(), name, fmt.Appendf(nil, "#!/bin/sh\necho %s %d", name, i), 0o755))
				wantPrinted(t, lease, name, fmt.Sprint(name, " ", i))
			}
		})
	}
}

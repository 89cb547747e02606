package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// pane is a real terminal: a window of a tmux server that is the test's own.
type pane struct {
	t      *testing.T
	socket string
}

func newPane(t *testing.T, s *testServer) pane {
	tool("need", "tmux", "tmux")(t)
	p := pane{t, filepath.Join(s.state, "tmux")}
	cmd := exec.Command("tmux", "-S", p.socket, "-f", os.DevNull, "new-session", "-d", "-x", "100", "-y", "30", "PS1='host> ' sh")
	cmd.Env = append(append(os.Environ(), s.env()...), "PATH="+filepath.Dir(cliBinary(t))+":"+os.Getenv("PATH"))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("tmux: %v: %s", err, out)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(p.tmux("capture-pane", "-p"))
		}
		p.tmux("kill-server")
	})
	p.await("host>")
	return p
}

func (p pane) tmux(args ...string) string {
	p.t.Helper()
	out, err := exec.Command("tmux", append([]string{"-S", p.socket}, args...)...).Output()
	check(p.t, err)
	return string(out)
}

func (p pane) enter(line string) {
	p.t.Helper()
	p.tmux("send-keys", "-l", line)
	p.tmux("send-keys", "Enter")
}

// await waits until the screen ends with these lines.
func (p pane) await(lines ...string) {
	p.t.Helper()
	want := strings.Join(lines, "\n")
	eventually(p.t, "the screen ends with "+want, func() bool {
		return strings.HasSuffix(strings.TrimSpace(p.tmux("capture-pane", "-p")), want)
	})
}

func TestExecInARealTerminal(t *testing.T) {
	t.Parallel()
	s := startKillableServer(t)
	s.create("w")
	p := newPane(t, s)
	const open, same = "warmpool exec -it w -e 'PS1=box> ' -- bash --norc", `echo "code $?"; test "$(stty -g)" = "$cooked" && echo restored`
	p.enter("cooked=$(stty -g); " + open + "; " + same)
	p.await("box>")
	p.enter("stty size")
	p.await("30 100", "box>")

	p.enter(`(trap 'stty size' WINCH; echo watching; while sleep 0.1; do :; done)`)
	p.await("watching")
	p.tmux("resize-window", "-x", "90", "-y", "25")
	p.await("25 90")
	p.tmux("send-keys", "C-c") // it ends the loop, and not warmpool
	p.await("box>")
	p.enter("exit 5")
	p.await("code 5", "restored", "host>")

	p.enter(open + "; " + same)
	p.await("box>")
	s.end(syscall.SIGKILL, -1)
	p.await("code 125", "restored", "host>")
}

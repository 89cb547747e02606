package integration

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestForwardAdmitsOnlyTheCallerAndRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can connect as other users")
	}
	t.Parallel()
	const caller, stranger, root = 4001, 4002, 0
	as := func(uid uint32, cmd *exec.Cmd) *exec.Cmd {
		cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
		return cmd
	}
	s := startServer(t, "--listen", "127.0.0.1:0") // which the caller can reach, unlike root's socket
	s.create("w")
	s.cli("exec", "-d", "w", "--", "python3", "-uc", `import socket
server = socket.create_server(("127.0.0.1", 8000)); print("ready")
while True:
    with server.accept()[0] as conn: conn.sendall(b"private")`)
	eventually(t, "the workspace listens", func() bool { return s.cli("logs", "w", "1") == "ready" })
	binary, err := os.Open(cliBinary(t)) // its folder is closed to the caller
	check(t, err)
	defer binary.Close()

	for flag, forStranger := range map[string]string{"": "", "--all-users": "private"} {
		cmd := as(caller, s.command(strings.Fields("forward w 0:8000 "+flag)...))
		cmd.Path, cmd.ExtraFiles = "/proc/self/fd/3", []*os.File{binary}
		forward := startLiveCLI(t, cmd)
		forward.stdout.await(t, "\n", 1)
		_, port, _ := strings.Cut(strings.TrimSpace(forward.stdout.String()), ":")
		for uid, want := range map[uint32]string{caller: "private", root: "private", stranger: forStranger} {
			got, _ := cliOutput(t, as(uid, exec.Command("bash", "-c", `cat </dev/tcp/127.0.0.1/"$0"`, port)), "", 0)
			if got != want {
				t.Errorf("with %q, user %d read %q", flag, uid, got)
			}
		}
		if flag == "" {
			forward.stderr.await(t, "it belongs to user 4002 (see --all-users)", 1)
		}
		check(t, forward.Process.Signal(os.Interrupt))
		forward.finish(t, 130)
	}
}

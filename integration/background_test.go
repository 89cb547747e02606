package integration

import (
	"bytes"
	"context"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// follow returns a process's output from offset on, until it holds want or ends.
func follow(t testing.TB, lease *pool.Lease, id int, offset int64, want string) string {
	t.Helper()
	var text []byte
	for want == "" || !bytes.Contains(text, []byte(want)) {
		out, err := lease.Output(t.Context(), id, offset, true)
		check(t, err)
		if text, offset = append(text, out.Data...), out.Offset+int64(len(out.Data)); out.Done {
			break
		}
	}
	return string(text)
}

func startShell(t testing.TB, lease *pool.Lease, script string) int {
	t.Helper()
	p, err := lease.Start(t.Context(), container.Shell(script))
	check(t, err)
	return p.ID
}

func TestBackgroundProcesses(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 1})
	lease := acquire(t, p)

	t.Run("converse through stdin", func(t *testing.T) {
		id := startShell(t, lease, `while read -r line; do echo "got $line"; done; echo bye >&2; exit 3`)
		check(t, lease.WriteStdin(t.Context(), id, []byte("one\n"), false))
		wantText(t, "the answer", follow(t, lease, id, 0, "\n"), "got one\n")
		check(t, lease.WriteStdin(t.Context(), id, []byte("two\n"), true))
		wantText(t, "the rest", follow(t, lease, id, 8, ""), "got two\nbye\n")
		if ended, err := lease.Wait(t.Context(), id); err != nil || ended.ExitCode != 3 || ended.OutputBytes != 20 {
			t.Errorf("got %+v, %v", ended, err)
		}
	})
	t.Run("keep the end of a flood", func(t *testing.T) {
		id := startShell(t, lease, "seq 1000000")
		ended, err := lease.Wait(t.Context(), id)
		check(t, err)
		out, err := lease.Output(t.Context(), id, 0, false)
		check(t, err)
		if len(out.Data) != 1<<20 || out.Offset != ended.OutputBytes-1<<20 || !bytes.HasSuffix(out.Data, []byte("\n999999\n1000000\n")) {
			t.Errorf("got %d bytes from %d of %d", len(out.Data), out.Offset, ended.OutputBytes)
		}
	})
	t.Run("are signalled with their whole tree", func(t *testing.T) {
		id := startShell(t, lease, "(setsid sleep 301 &); echo up; sleep 302")
		follow(t, lease, id, 0, "up")
		wantError(t, "an unknown signal", lease.Signal(t.Context(), id, "NOPE"), syscall.EINVAL)
		check(t, lease.Signal(t.Context(), id, "KILL"))
		if ended, err := lease.Wait(t.Context(), id); err != nil || ended.Signal != "SIGKILL" {
			t.Errorf("got %+v, %v", ended, err)
		}
		wantText(t, "survivors", sh(t, lease, "grep -lx sleep /proc/*/comm || true"), "")
	})
	t.Run("are unknown to the next lease", func(t *testing.T) {
		id := startShell(t, lease, "echo secret; sleep 300")
		lease.Release()
		_, err := acquire(t, p).Output(t.Context(), id, 0, false)
		wantError(t, "its output", err, container.ErrNoProcess)
	})
}

func TestForwardReachesAPortWithNoNetwork(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	wantError(t, "a closed port", lease.Forward(t.Context(), 8000, nil, io.Discard), syscall.ECONNREFUSED)

	follow(t, lease, startShell(t, lease, `python3 -uc '
import socket
server = socket.create_server(("127.0.0.1", 8000))
print("listening")
while True:
    with server.accept()[0] as c, c.makefile("rb") as f:
        c.sendall(f.read().upper())'`), 0, "listening")
	var answer strings.Builder
	check(t, lease.Forward(t.Context(), 8000, strings.NewReader(strings.Repeat("ping", 1<<20)), &answer))
	if answer.String() != strings.Repeat("PING", 1<<20) {
		t.Errorf("got %d bytes: %.20q", answer.Len(), answer.String())
	}

	ctx, cancel := context.WithCancel(t.Context())
	in, typed := io.Pipe()
	defer in.Close()
	go func() { _, _ = typed.Write([]byte("x")); cancel() }()
	wantError(t, "a cancelled connection", lease.Forward(ctx, 8000, in, io.Discard), context.Canceled)
}

func TestShellStateCarriesOver(t *testing.T) {
	t.Parallel()
	w, err := newManager(t, pool.ManagerConfig{}).Workspace(t.Context(), "w", pool.WorkspaceOptions{Env: map[string]string{"A": "first", "B": "first"}})
	check(t, err)
	shell := func(script string) string {
		t.Helper()
		res, err := w.ExecShell(t.Context(), container.Shell(script))
		check(t, err)
		return strings.TrimSpace(string(res.Stdout) + string(res.Stderr))
	}
	shell(`mkdir -p 'a dir' && cd 'a dir' && python3 -m venv --without-pip env && . env/bin/activate; export A='$(x) "q"'; unset B LANG; exit 7`)
	const show = `echo "$PWD|$A|${B-unset}|${LANG-unset}|$(command -v python3)"`
	const want = `/workspace/a dir|$(x) "q"|unset|unset|/workspace/a dir/env/bin/python3`
	wantText(t, "the next shell", shell(show), want)
	wantText(t, "a command that did not ask", wsh(t, w, `echo "$PWD|$A|$B"`), "/workspace|first|first")

	shell("cd /; kill -9 $$")
	check(t, w.Stop(t.Context()))
	wantText(t, "after a killed shell and a restore", shell(show), want)
}

package integration

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
)

const (
	// escapingTree leaves its parent, its session and its environment, and ignores SIGTERM.
	escapingTree = `trap '' TERM; (sleep 901 &); setsid sleep 902 & (env -i setsid sleep 903 &); echo planted; sleep 904`
	// listEscaped prints what is left of escapingTree.
	listEscaped = `pgrep -fa '^sleep 90' || true`
)

func TestTimeoutEndsTheWholeTreeAndSparesOthers(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	sh(t, lease, "mkfifo started finish; sleep 800 &")
	sibling := make(chan container.Result, 1)
	go func() {
		res, _ := lease.Exec(t.Context(), container.Shell(": > started; cat finish"))
		sibling <- res
	}()
	sh(t, lease, "cat started")

	cmd := container.Shell(escapingTree)
	cmd.Timeout = time.Second
	if res := execute(t, lease, cmd); res.Status != container.StatusTimeout || res.Signal != "SIGKILL" || string(res.Stdout) != "planted\n" {
		t.Errorf("got %+v, want a timeout by SIGKILL with the output so far", res)
	}
	wantPrinted(t, lease, listEscaped, "")
	sh(t, lease, "pgrep -f '^sleep 800' && echo spared > finish")
	if res := <-sibling; res.Status != container.StatusOK || string(res.Stdout) != "spared\n" {
		t.Errorf("the sibling ended with %+v", res)
	}
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	for name, tt := range map[string]struct{ script, stdout string }{
		"lets a command clean up":   {`trap 'echo tidy; exit 0' TERM; sleep 900 & wait`, "tidy\n"},
		"wakes a stopped command":   {`trap 'echo tidy; exit 0' TERM; kill -STOP $$`, "tidy\n"},
		"needs no open output":      {`exec >&- 2>&-; sleep 900`, ""},
		"catches a tree that grows": {`trap '' TERM; while :; do (setsid sleep 900 &); sleep 0.05; done`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := container.Shell(tt.script)
			cmd.Timeout = 500 * time.Millisecond
			if res := execute(t, lease, cmd); res.Status != container.StatusTimeout || string(res.Stdout) != tt.stdout {
				t.Errorf("got %+v, want a timeout and %q", res, tt.stdout)
			}
			wantPrinted(t, lease, listEscaped, "")
		})
	}
}

func TestCancellation(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})

	t.Run("ends the whole tree", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		cmd := container.Shell("echo so far >&2; " + escapingTree)
		cmd.Stdout = onWrite(func([]byte) error { cancel(); return nil })
		if res, err := lease.Exec(ctx, cmd); !errors.Is(err, context.Canceled) || string(res.Stderr) != "so far\n" {
			t.Errorf("got %v and %q, want the context's error and the output so far", err, res.Stderr)
		}
		wantPrinted(t, lease, listEscaped, "")
	})

	t.Run("gets past a backlog of stdin", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, err := lease.Exec(ctx, container.Cmd{Args: []string{"sleep", "900"}, Stdin: noise(), Stdout: io.Discard})
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
		wantPrinted(t, lease, listEscaped, "")
	})

	t.Run("beforehand runs nothing", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := lease.Exec(ctx, container.Command("touch", "ran")); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want the context's error", err)
		}
		sh(t, lease, "test ! -e ran")
	})
}

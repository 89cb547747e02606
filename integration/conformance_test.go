package integration

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/pool/pooltest"
)

// The suite that holds pooltest to a real engine. Each of its scripts has a twin.
const (
	greet     = `echo "$GREETING $(pwd)"; echo oops >&2; exit 3`
	copyIn    = `exec cat`
	hang      = `echo up; exec sleep 1000`
	trapping  = `trap 'sleep 1.5; echo cleaned; exit 0' TERM; echo up; while :; do sleep 0.05; done 2>/dev/null`
	stubborn  = `trap '' TERM; echo up; while :; do sleep 1; done`
	manyZeros = `echo noise >&2; head -c 9000000 /dev/zero`
	hog       = `exec tail /dev/zero`
	copyFile  = `cat in > out`
)

var twins = map[string]pooltest.Handler{
	greet: func(_ context.Context, c *pooltest.Command) pooltest.Exit {
		fmt.Fprintln(c.Stdout, c.Env["GREETING"], c.Dir)
		fmt.Fprintln(c.Stderr, "oops")
		return 3
	},
	copyIn: func(_ context.Context, c *pooltest.Command) pooltest.Exit {
		_, _ = io.Copy(c.Stdout, c.Stdin)
		return 0
	},
	hang: func(ctx context.Context, c *pooltest.Command) pooltest.Exit {
		fmt.Fprintln(c.Stdout, "up")
		return pooltest.Hang(ctx, c)
	},
	trapping: func(ctx context.Context, c *pooltest.Command) pooltest.Exit {
		fmt.Fprintln(c.Stdout, "up")
		<-ctx.Done()
		time.Sleep(1500 * time.Millisecond)
		return pooltest.Reply("cleaned\n", 0)(ctx, c)
	},
	stubborn: func(_ context.Context, c *pooltest.Command) pooltest.Exit {
		for _, err := fmt.Fprintln(c.Stdout, "up"); err == nil; _, err = c.Stderr.Write(nil) {
			time.Sleep(10 * time.Millisecond)
		}
		return 0
	},
	manyZeros: func(ctx context.Context, c *pooltest.Command) pooltest.Exit {
		fmt.Fprintln(c.Stderr, "noise")
		return pooltest.Reply(string(make([]byte, 9_000_000)), 0)(ctx, c)
	},
	hog: pooltest.Reply("", pooltest.OOM),
	copyFile: func(_ context.Context, c *pooltest.Command) pooltest.Exit {
		if data, err := c.ReadFile("in"); err != nil || c.WriteFile("out", data, 0) != nil {
			return 1
		}
		return 0
	},
}

// onBothEngines gives test a pool of one container, and a way to kill that.
func onBothEngines(t *testing.T, test func(t *testing.T, p *pool.Pool, lose func(id string))) {
	t.Parallel()
	config := pool.Config{MaxSize: 1, Spec: container.Spec{Memory: 128 << 20}}
	t.Run("real", func(t *testing.T) {
		test(t, newPool(t, config), func(id string) { check(t, removeOutside(t.Context(), id)) })
	})
	t.Run("pooltest", func(t *testing.T) {
		e := new(pooltest.Engine)
		e.Handle("/bin/sh", func(ctx context.Context, c *pooltest.Command) pooltest.Exit { return twins[c.Args[2]](ctx, c) })
		config.Engine = e
		p, err := pool.New(t.Context(), config)
		check(t, err)
		defer p.Close()
		test(t, p, e.Lose)
	})
}

func summary(res container.Result) string {
	return fmt.Sprintf("%s %d %s %.30q %q %d", res.Status, res.ExitCode, res.Signal, res.Stdout, res.Stderr, res.StdoutDropped)
}

func TestConformanceOfResults(t *testing.T) {
	onBothEngines(t, func(t *testing.T, p *pool.Pool, _ func(string)) {
		run := func(script string, cmd container.Cmd, want string) {
			t.Helper()
			if cmd.Args == nil {
				cmd.Args = container.Shell(script).Args
			}
			res, err := p.Run(t.Context(), cmd)
			check(t, err)
			wantText(t, script, summary(res), want)
		}
		hello := map[string]string{"GREETING": "hello"}
		run(greet, container.Cmd{Env: hello}, `failed 3  "hello /workspace\n" "oops\n" 0`)
		run(greet, container.Cmd{Env: hello, Dir: "/tmp", MergeStderr: true, MaxOutput: 13}, `failed 3  "hello /tmp\noo" "" 3`)
		run(copyIn, container.Cmd{Stdin: strings.NewReader("in")}, `ok 0  "in" "" 0`)
		run(copyIn, container.Cmd{Files: []container.File{{Name: "f", Data: []byte("1")}}, StdinPath: "f", Expect: &container.Expect{Stdout: strings.NewReader("2")}}, `wrong 0  "1" "" 0`)
		run(hang, container.Cmd{Timeout: time.Second}, `timeout 143 SIGTERM "up\n" "" 0`)
		run("", container.Command("missing"), `failed 127  "" "warmpool: missing: command not found\n" 0`)
		if _, err := p.Run(t.Context(), container.Cmd{Args: []string{"missing"}, Dir: "nowhere"}); !errors.Is(err, container.ErrNotRun) || !errors.Is(err, syscall.ENOENT) {
			t.Errorf("in a missing folder: %v", err)
		}
		if res, err := p.Run(t.Context(), container.Shell(hog)); err != nil || res.Status != container.StatusOOM || res.ExitCode != 137 {
			t.Errorf("got %s, %v", summary(res), err)
		}
	})
}

// spawnUntilUp returns once the script has printed its first line.
func spawnUntilUp(ctx context.Context, t *testing.T, on pool.Sandbox, script string, delay time.Duration) *container.Child {
	t.Helper()
	cmd := container.Shell(script)
	cmd.WaitDelay = delay
	child, err := on.Spawn(ctx, cmd)
	check(t, err)
	_, err = io.ReadFull(child.Stdout, make([]byte, len("up\n")))
	check(t, err)
	return child
}

func TestConformanceOfCancellation(t *testing.T) {
	onBothEngines(t, func(t *testing.T, p *pool.Pool, _ func(string)) {
		lease := acquire(t, p)
		for _, c := range []struct {
			script string
			delay  time.Duration
			want   string
		}{
			{hang, 0, "canceled 143 SIGTERM"},
			{hang, -1, "canceled 137 SIGKILL"},
			{stubborn, 50 * time.Millisecond, "canceled 137 SIGKILL"},
			{trapping, time.Minute, "canceled 0 cleaned\n"},
		} {
			ctx, cancel := context.WithCancel(t.Context())
			child := spawnUntilUp(ctx, t, lease, c.script, c.delay)
			cancel()
			rest, readErr := io.ReadAll(child.Stdout)
			res, err := child.Wait()
			wantError(t, "the wait", err, context.Canceled)
			wantError(t, "the read", readErr, context.Canceled)
			wantText(t, c.script, fmt.Sprint(res.Status, " ", res.ExitCode, " ", res.Signal, string(rest)), c.want)
		}
	})
}

func TestConformanceOfSpawn(t *testing.T) {
	onBothEngines(t, func(t *testing.T, p *pool.Pool, lose func(string)) {
		ctx, lease := t.Context(), acquire(t, p)
		spawn := func(ctx context.Context, cmd container.Cmd) *container.Child {
			t.Helper()
			child, err := lease.Spawn(ctx, cmd)
			check(t, err)
			return child
		}
		ended := func(child *container.Child) string {
			t.Helper()
			res, err := child.Wait()
			check(t, err)
			return summary(res)
		}

		cat := spawn(ctx, container.Shell(copyIn))
		lines := bufio.NewScanner(cat.Stdout)
		for _, line := range []string{"one", "two"} {
			fmt.Fprintln(cat.Stdin, line)
			lines.Scan()
			wantText(t, "the answer", lines.Text(), line)
		}
		check(t, cat.Stdin.Close())
		wantText(t, "cat", ended(cat), `ok 0  "" "" 0`)

		sleeper := spawnUntilUp(ctx, t, lease, hang, 0)
		wantError(t, "an unknown signal", sleeper.Signal(ctx, "NOSUCH"), syscall.EINVAL)
		check(t, sleeper.Signal(ctx, "WINCH"))
		check(t, sleeper.Signal(ctx, "usr1"))
		wantText(t, "the sleeper", ended(sleeper), `failed 138 SIGUSR1 "" "" 0`)
		check(t, sleeper.Signal(ctx, "KILL"))
		_, err := sleeper.Stdin.Write([]byte("late"))
		wantError(t, "a late write", err, syscall.EPIPE)

		flooding := spawn(ctx, container.Shell(manyZeros))
		n, err := io.Copy(io.Discard, flooding.Stdout)
		check(t, err)
		ended(flooding)
		noise, err := io.ReadAll(flooding.Stderr)
		wantText(t, "the flood", fmt.Sprint(n, " ", string(noise), err), "9000000 noise\n<nil>")

		soon, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err = spawn(soon, container.Shell(manyZeros)).Wait()
		wantError(t, "with its output unread", err, context.DeadlineExceeded)
		limited := container.Shell(manyZeros)
		limited.Timeout, limited.WaitDelay = time.Second, -1
		if res, err := spawn(ctx, limited).Wait(); res.Status != container.StatusTimeout {
			t.Errorf("a timeout with its output unread: %s, %v", summary(res), err)
		}
		flooding = spawn(ctx, container.Shell(manyZeros))
		time.Sleep(300 * time.Millisecond) // most likely it is blocked by now
		check(t, flooding.Signal(ctx, "KILL"))
		wantText(t, "a kill with its output unread", ended(flooding), `failed 137 SIGKILL "" "" 0`)

		wantText(t, "a missing program", ended(spawn(ctx, container.Command("missing"))), `failed 127  "" "" 0`)
		_, err = lease.Spawn(ctx, container.Cmd{Args: []string{"cat"}, Dir: "nowhere"})
		wantError(t, "in a missing folder", err, container.ErrNotRun)

		sleeper = spawnUntilUp(ctx, t, lease, hang, 0)
		lease.Release()
		_, err = sleeper.Wait()
		wantError(t, "after the release", err, pool.ErrReleased)

		lease = acquire(t, p)
		sleeper = spawnUntilUp(ctx, t, lease, hang, 0)
		lose(lease.ID())
		_, err = sleeper.Wait()
		wantError(t, "after a loss", err, container.ErrUnknownOutcome)
		wantError(t, "after a loss", err, container.ErrLost)
		lease.Release()
		if next := acquire(t, p); next.ID() == lease.ID() {
			t.Error("a lost container was lent again")
		}
	})
}

func TestConformanceOfBackgroundProcessesAndTheReset(t *testing.T) {
	onBothEngines(t, func(t *testing.T, p *pool.Pool, _ func(string)) {
		ctx, lease := t.Context(), acquire(t, p)
		cat, err := lease.Start(ctx, container.Shell(copyIn))
		check(t, err)
		check(t, lease.WriteStdin(ctx, cat.ID, []byte("abc"), true))
		cat, err = lease.Wait(ctx, cat.ID)
		check(t, err)
		out, err := lease.Output(ctx, cat.ID, 1, true)
		wantText(t, "cat", fmt.Sprintln(cat.ID, cat.Status, cat.OutputBytes, out.Offset, string(out.Data), out.Done, err), "1 ok 3 1 bc true <nil>\n")
		wantError(t, "an unknown id", lease.Signal(ctx, 9, "TERM"), container.ErrNoProcess)

		for range 2 {
			_, err = lease.Start(ctx, container.Shell(hang))
			check(t, err)
		}
		check(t, lease.Signal(ctx, 2, "KILL"))
		_, err = lease.Wait(ctx, 2)
		check(t, err)
		list, err := lease.Processes(ctx)
		check(t, err)
		wantText(t, "the others", fmt.Sprintln(list[1].Signal, list[2].Status), "SIGKILL running\n")

		check(t, lease.WriteFile(ctx, "in", []byte("text"), 0))
		execute(t, lease, container.Shell(copyFile))
		data, err := lease.ReadFile(ctx, "out")
		wantText(t, "the copy", fmt.Sprint(string(data), err), "text<nil>")

		lease.Release()
		next := acquire(t, p)
		list, listErr := next.Processes(ctx)
		entries, err := next.ReadDir(ctx, ".")
		wantText(t, "after the reset", fmt.Sprint(next.ID() == lease.ID(), list, listErr, entries, err), "true [] <nil> [] <nil>")
	})
}

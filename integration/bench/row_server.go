package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/client"
)

// server is a running `warmpool serve`.
type server struct {
	*client.Client
	state string
	pid   int
}

// serve starts one, and makes a workspace on it.
func (b *bench) serve(ctx context.Context, workspace string, args ...string) (c *server, done func(), err error) {
	state, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return nil, nil, err
	}
	b.states = append(b.states, state)
	ctx, stop := context.WithCancel(ctx)
	cmd := b.warmpool(ctx, "serve", append(args, "--state-dir", state, "--listen", "unix://"+filepath.Join(state, "api.sock"))...)
	done = func() { stop(); _ = cmd.Wait() } // the sweep removes the workspaces' containers
	cmd.Stderr = new(strings.Builder)        // its log is part of what a command costs
	stdout, err := cmd.StdoutPipe()
	if err := cmp.Or(err, cmd.Start()); err != nil {
		stop()
		return nil, nil, err
	}
	host, _ := bufio.NewReader(stdout).ReadString('\n')
	c = &server{state: state, pid: cmd.Process.Pid}
	if c.Client, err = client.New(strings.TrimSpace(host), os.Getenv("WARMPOOL_TOKEN")); err == nil {
		_, err = c.Create(ctx, workspace, api.WorkspaceOptions{})
	}
	if err != nil {
		done()
		return nil, nil, fmt.Errorf("%w: %s", err, cmd.Stderr)
	}
	return c, done, nil
}

func execIn(ctx context.Context, c *server, workspace string, argv ...string) (string, error) {
	res, err := c.Sandbox(workspace).Exec(ctx, api.Exec{Command: api.Command{Cmd: argv}}, api.Streams{})
	if err != nil {
		return "", err
	}
	return stdoutOf(container.Result{Status: res.Status, ExitCode: res.ExitCode, Stdout: []byte(res.Stdout), Stderr: []byte(res.Stderr)}, nil)
}

func overHTTP(ctx context.Context, b *bench) ([]line, error) {
	lease, release, err := b.lease(ctx, container.StorageDisk)
	if err != nil {
		return nil, err
	}
	defer release()
	c, done, err := b.serve(ctx, "w", "--min-idle=0")
	if err != nil {
		return nil, err
	}
	defer done()
	check, n := expect(""), b.size(250, 5)
	times, err := interleave(b.size(6, 1),
		timed(n, func() error { return check(execIn(ctx, c, "w", "/bin/true")) }),
		timed(n, func() error { return check(stdoutOf(lease.Exec(ctx, container.Command("/bin/true")))) }))
	if err != nil {
		return nil, err
	}
	return []line{overhead("`/bin/true` in a workspace, through HTTP", times[0], "a lease in process", times[1], time.Millisecond)}, nil
}

func resume(ctx context.Context, b *bench) ([]line, error) {
	c, done, err := b.serve(ctx, "w", "--min-idle=1", "--max-size=4")
	if err != nil {
		return nil, err
	}
	defer done()
	// Random bytes do not compress, which is the slow case.
	if _, err := execIn(ctx, c, "w", "sh", "-c", "head -c 10M /dev/urandom | split -b 40k"); err != nil {
		return nil, err
	}
	count := func(workspace string) error {
		return expect("256\n")(execIn(ctx, c, workspace, "sh", "-c", "set -- *; echo $#"))
	}
	// Each turn starts with a warm spare, and with the engine at rest.
	settle := func() error {
		for {
			status, err := c.Status(ctx)
			if err != nil || status.Pools[0].Idle > 0 {
				return errors.Join(err, pause(ctx, 200*time.Millisecond))
			}
			if err := pause(ctx, 20*time.Millisecond); err != nil {
				return err
			}
		}
	}
	before := func(step func() error, t turn) turn {
		return func() (samples, error) {
			if err := cmp.Or(step(), settle()); err != nil {
				return nil, err
			}
			return t()
		}
	}
	times, err := interleave(b.size(9, 1),
		before(func() error { _, err := c.Stop(ctx, "w"); return err }, timed(1, func() error { return count("w") })),
		before(func() error { return count("w") }, timed(1, func() error {
			_, err := c.Fork(ctx, "w", "copy")
			return cmp.Or(err, count("copy"))
		})).then(func() error { return c.Delete(ctx, "copy") }),
		before(func() error { return nil }, timed(1, func() error { return expect("")(b.runNew(ctx, "/bin/true")) })))
	if err != nil {
		return nil, err
	}
	return []line{
		faster("resume a 10 MiB workspace, and run a command", times[0], nameNew, times[2], atLeast(1)),
		faster("save and fork it, and run a command", times[1], nameNew, times[2], atLeast(1)),
	}, nil
}

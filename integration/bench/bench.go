package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/docker/docker/client"
	"github.com/google/uuid"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

const (
	image = "warmpool-test/debian:1"
	// runLabel marks every container of a run, whichever contender made it.
	runLabel = "warmpool-bench"
	mib      = 1 << 20
)

// bench is what the rows share.
type bench struct {
	options
	api    *client.Client
	id     string   // the value of runLabel
	dir    string   // removed at the end
	states []string // the servers' state folders, until the next sweep
	notes  []string
	panels []panel
}

func newBench(ctx context.Context, o options) (*bench, error) {
	if os.Getenv("DOCKER_HOST") == "" {
		return nil, errors.New("DOCKER_HOST is not set: use `make bench`")
	}
	for _, path := range []string{o.cli, o.humanEval, o.goJudge} {
		if _, err := os.Stat(path); path != "" && err != nil {
			return nil, err
		}
	}
	api, err := client.NewClientWithOpts(client.FromEnv, client.WithAPIVersionNegotiation())
	if err != nil {
		return nil, err
	}
	if _, err := api.ImageInspect(ctx, image); err != nil {
		return nil, fmt.Errorf("looking for the image, which `make bench` loads: %w", err)
	}
	dir, err := os.MkdirTemp("", "warmpool-bench-")
	return &bench{options: o, api: api, id: uuid.NewString(), dir: dir}, err
}

// size picks an amount of work.
func (b *bench) size(full, quick int) int {
	if b.quick {
		return quick
	}
	return full
}

func (b *bench) labels() map[string]string { return map[string]string{runLabel: b.id} }

// pool returns a pool once all its containers are warm.
func (b *bench) pool(ctx context.Context, size int, storage container.Storage) (*pool.Pool, error) {
	p, err := pool.New(ctx, pool.Config{
		Spec:    container.Spec{Image: image, User: user, Storage: storage, Labels: b.labels()},
		MinIdle: size, MaxSize: size,
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for stats := p.Stats(); stats.Idle < size; stats = p.Stats() {
		if err := errors.Join(stats.CreateErr, pause(ctx, 20*time.Millisecond)); err != nil {
			p.Close()
			return nil, fmt.Errorf("warming %d containers: %w", size, err)
		}
	}
	return p, nil
}

// lease holds the only container of a new pool, until done is called.
func (b *bench) lease(ctx context.Context, storage container.Storage) (l *pool.Lease, done func(), err error) {
	p, err := b.pool(ctx, 1, storage)
	if err != nil {
		return nil, nil, err
	}
	if l, err = p.Acquire(ctx); err != nil {
		p.Close()
		return nil, nil, err
	}
	return l, func() { p.Close() }, nil
}

// warmpool prepares a subcommand of the CLI.
func (b *bench) warmpool(ctx context.Context, verb string, args ...string) *exec.Cmd {
	common := []string{verb, "--engine=docker", "--image", image, "--pull=never", "--user", user, "--label", runLabel + "=" + b.id}
	return command(ctx, b.cli, append(common, args...)...)
}

// command prepares a program that gets time to clean up when ctx ends.
func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 15 * time.Second
	return cmd
}

// output runs cmd with a pipe for each stream, and returns its stdout.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd.Path, err, &stderr)
	}
	return stdout.String(), nil
}

// stdoutOf is output for a command that warmpool ran.
func stdoutOf(res container.Result, err error) (string, error) {
	if err == nil && res.Status != container.StatusOK {
		err = fmt.Errorf("status %s, exit code %d: %s", res.Status, res.ExitCode, res.Stderr)
	}
	return string(res.Stdout), err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

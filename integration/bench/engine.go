package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/pkg/stdcopy"
	"golang.org/x/sync/errgroup"

	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
)

// diskDir is open to all in the image, so a volume there is too.
const diskDir = "/var/tmp"

var removal = container.RemoveOptions{Force: true, RemoveVolumes: true}

func (b *bench) create(ctx context.Context, argv []string, mounts []mount.Mount) (string, error) {
	config, host := b.hardenedAPI(argv)
	host.Mounts = mounts
	// A cancelled create could finish after the sweep.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	created, err := b.api.ContainerCreate(ctx, config, host, nil, nil, "")
	return created.ID, err
}

// sleeper starts a container for exec API calls. The sweep removes it.
func (b *bench) sleeper(ctx context.Context, mounts ...mount.Mount) (string, error) {
	id, err := b.create(ctx, []string{"sleep", "infinity"}, mounts)
	if err != nil {
		return "", err
	}
	return id, b.api.ContainerStart(ctx, id, container.StartOptions{})
}

// exec runs a command through the exec API: create, attach, inspect. stdin may be nil.
func (b *bench) exec(ctx context.Context, id string, stdin io.Reader, stdout io.Writer, argv ...string) error {
	created, err := b.api.ContainerExecCreate(ctx, id, container.ExecOptions{
		Cmd: argv, AttachStdin: stdin != nil, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return err
	}
	stream, err := b.api.ContainerExecAttach(ctx, created.ID, container.ExecAttachOptions{})
	if err != nil {
		return err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()

	var feed errgroup.Group
	if stdin != nil {
		feed.Go(func() error {
			_, err := io.Copy(stream.Conn, stdin)
			return errors.Join(err, stream.CloseWrite())
		})
	}
	var stderr bytes.Buffer
	_, err = stdcopy.StdCopy(stdout, &stderr, stream.Reader)
	if err := errors.Join(err, feed.Wait()); err != nil {
		return fmt.Errorf("%s: %w: %s", argv[0], err, &stderr)
	}
	for {
		state, err := b.api.ContainerExecInspect(ctx, created.ID)
		if err != nil {
			return err
		}
		if !state.Running {
			return exited(argv, int64(state.ExitCode), &stderr)
		}
	}
}

func (b *bench) execOutput(ctx context.Context, id string, argv ...string) (string, error) {
	var stdout bytes.Buffer
	err := b.exec(ctx, id, nil, &stdout, argv...)
	return stdout.String(), err
}

// runNew runs a command in a container of its own: create, attach, start, wait, remove.
func (b *bench) runNew(ctx context.Context, argv ...string) (string, error) {
	id, err := b.create(ctx, argv, nil)
	if err != nil {
		return "", err
	}
	stream, err := b.api.ContainerAttach(ctx, id, container.AttachOptions{Stream: true, Stdout: true, Stderr: true})
	if err != nil {
		return "", err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	if err := b.api.ContainerStart(ctx, id, container.StartOptions{}); err != nil {
		return "", err
	}
	var stdout, stderr bytes.Buffer
	if _, err := stdcopy.StdCopy(&stdout, &stderr, stream.Reader); err != nil {
		return "", err
	}
	ended, failed := b.api.ContainerWait(ctx, id, container.WaitConditionNotRunning)
	select {
	case err := <-failed:
		return "", err
	case end := <-ended:
		return stdout.String(), errors.Join(exited(argv, end.StatusCode, &stderr), b.api.ContainerRemove(ctx, id, removal))
	}
}

func exited(argv []string, code int64, stderr *bytes.Buffer) error {
	if code != 0 {
		return fmt.Errorf("%s: exit code %d: %s", argv[0], code, stderr)
	}
	return nil
}

// containers lists this run's containers.
func (b *bench) containers(ctx context.Context) ([]container.Summary, error) {
	return b.api.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", runLabel+"="+b.id))})
}

// sweep removes this run's containers and its workspaces' claims, even after ctx has ended.
func (b *bench) sweep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	left, err := b.containers(ctx)
	for _, c := range left {
		if e := b.api.ContainerRemove(ctx, c.ID, removal); !errdefs.IsNotFound(e) && !errdefs.IsConflict(e) {
			err = errors.Join(err, e)
		}
	}
	if len(b.states) > 0 { // a claim has none of this run's labels, but names its state folder
		for _, state := range b.states {
			err = errors.Join(err, os.RemoveAll(state))
		}
		_, pruneErr := pool.Prune(ctx, docker.Engine{}, b.states...)
		b.states, err = nil, errors.Join(err, pruneErr)
	}
	return err
}

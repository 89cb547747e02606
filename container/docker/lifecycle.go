package docker

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/google/uuid"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Create implements driver.Driver.
func (c *conn) Create(ctx context.Context, plan *driver.Plan) (string, error) {
	id, err := c.start(ctx, plan)
	if err != nil && strings.Contains(err.Error(), wire.GuestPath) {
		// The guest's volume was pruned while no container used it.
		err = c.withProbe(ctx, plan.Image.ID, func(probe string) (err error) {
			if err = c.deliver(ctx, probe); err == nil {
				id, err = c.start(ctx, plan) // the probe keeps the volume in use meanwhile
			}
			return err
		})
	}
	return id, err
}

// start goes without the optional settings that the engine refuses.
func (c *conn) start(ctx context.Context, plan *driver.Plan) (string, error) {
	for tries := 0; ; tries++ {
		id, err := c.startOnce(ctx, plan)
		if err == nil || tries == len(optional) || !c.noteRefusal(err) {
			return id, err
		}
	}
}

func (c *conn) startOnce(ctx context.Context, plan *driver.Plan) (string, error) {
	begun := time.Now()
	config, host, err := c.config(plan)
	if err != nil {
		return "", err
	}
	id, err := c.create(ctx, config, host)
	if err != nil {
		return id, err
	}
	if err = c.checkVacant(ctx, id, plan); err == nil {
		err = c.ownVolumes(ctx, id, plan)
	}
	if err == nil {
		err = c.explain(c.api.ContainerStart(ctx, id, container.StartOptions{}))
	}
	if err != nil {
		c.discard(ctx, id)
	} else if took := int64(time.Since(begun)); took > c.slowestStart.Load() {
		c.slowestStart.Store(took)
	}
	return id, err
}

// create returns the new container's name, which serves as its id. It sees the
// request through even if ctx ends, since a cancelled create may still create.
func (c *conn) create(ctx context.Context, config *container.Config, host *container.HostConfig) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	ctx, cancel := driver.SeeThrough(ctx)
	defer cancel()
	name := "warmpool-" + uuid.NewString()
	var err error
	if c.podman {
		err = c.createOnPodman(ctx, name, config, host)
	} else {
		_, err = c.api.ContainerCreate(ctx, config, host, nil, c.platform, name)
	}
	if err != nil {
		if ctx.Err() != nil {
			c.discard(ctx, name)
			err = context.Cause(ctx)
		}
		return name, c.explain(err)
	}
	return name, nil
}

// Check implements driver.Driver.
func (c *conn) Check(ctx context.Context, id string) error {
	found, err := inspect(ctx, c.api.ContainerInspect, id)
	switch {
	case errdefs.IsNotFound(err) && c.gVisor && c.diedOfMemory(ctx, id):
		return fmt.Errorf("%w: %w", driver.ErrStopped, driver.ErrOutOfMemory)
	case errdefs.IsNotFound(err):
		return fmt.Errorf("%w: it has exited or was removed", driver.ErrStopped)
	case err != nil:
		return c.explain(err)
	case found.ContainerJSONBase == nil || found.State == nil:
		return fmt.Errorf("the engine gave no state for %s", id)
	case found.State.Paused:
		return driver.ErrPaused
	case found.State.OOMKilled && c.gVisor: // no process dies alone there, though the engine may not know yet
		return fmt.Errorf("%w: %w", driver.ErrStopped, driver.ErrOutOfMemory)
	case found.State.Running:
		return nil
	case found.State.OOMKilled:
		return fmt.Errorf("%w: it exited with code %d, and had run out of memory at some point", driver.ErrStopped, found.State.ExitCode)
	default:
		return fmt.Errorf("%w: it exited with code %d", driver.ErrStopped, found.State.ExitCode)
	}
}

// Remove implements driver.Driver. The engine may be removing the container by
// itself, and then answers with a conflict until it is done.
func (c *conn) Remove(ctx context.Context, id string) error {
	for wait := 2 * time.Millisecond; ; wait = min(wait+wait/8, time.Second) {
		err := c.api.ContainerRemove(ctx, id, container.RemoveOptions{Force: true, RemoveVolumes: true})
		if err == nil || errdefs.IsNotFound(err) {
			return nil
		}
		if !errdefs.IsConflict(err) && !errdefs.IsInternal(err) {
			return c.explain(err)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return c.explain(err)
		}
	}
}

// discard removes a container on the way out of a call. If that fails, Create's
// caller tries again, or else Prune gets it.
func (c *conn) discard(ctx context.Context, id string) {
	ctx, cancel := driver.CleanupContext(ctx)
	defer cancel()
	_ = c.Remove(ctx, id)
}

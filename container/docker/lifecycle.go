package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/google/uuid"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// How the names of containers start.
const (
	namePrefix    = "warmpool-"
	resumedPrefix = namePrefix + "resumed-" // one that was started on a claim
	claimPrefix   = namePrefix + "claim-"   // a claim's anchor, and its record
)

var errGone = fmt.Errorf("%w: it has exited or was removed", driver.ErrStopped)

// Create implements driver.Driver.
func (c *conn) Create(ctx context.Context, plan *driver.Plan) (string, error) {
	if plan.Claim != nil {
		return c.createOnClaim(ctx, plan)
	}
	return c.startWithGuest(ctx, plan)
}

func (c *conn) startWithGuest(ctx context.Context, plan *driver.Plan) (string, error) {
	id, err := c.start(ctx, plan)
	if err != nil && (strings.Contains(err.Error(), wire.GuestPath) || strings.Contains(err.Error(), accountsVolumePrefix)) {
		// That volume was pruned while no container used it.
		if strings.Contains(err.Error(), "is a directory") { // which Podman has then made in a file's place
			_ = c.api.VolumeRemove(ctx, accountsVolume(plan), false)
		}
		err = c.withAccounts(ctx, plan, func(probe string) (err error) {
			if err = c.deliver(ctx, probe); err == nil {
				id, err = c.start(ctx, plan) // the probe keeps the volumes in use meanwhile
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
	accounts, err := c.mountAccounts(ctx, plan)
	if err != nil {
		return "", err
	}
	host.Mounts = append(host.Mounts, accounts...)
	id, err := c.create(ctx, config, host)
	if err != nil {
		return id, err
	}
	start := func() error {
		if err := cmp.Or(c.copyAccounts(ctx, id, plan), c.writeSeeds(ctx, id, plan)); err != nil {
			return err
		}
		return c.explain(c.api.ContainerStart(ctx, id, container.StartOptions{}))
	}
	if err = c.checkVacant(ctx, id, plan); err == nil && plan.Claim != nil {
		err = c.checkVolumes(ctx, *plan.Claim)
	}
	if err == nil {
		err = c.withOwnVolumes(ctx, id, plan, start)
	}
	if err != nil && len(plan.Ulimits) > 0 && strings.Contains(strings.ToLower(err.Error()), "rlimit") {
		err = fmt.Errorf("the engine's machine does not allow so high a --ulimit: %w", err)
	}
	if err != nil {
		c.discard(ctx, id)
	} else if took := int64(time.Since(begun)); took > c.slowestStart.Load() {
		c.slowestStart.Store(took)
	}
	return id, err
}

// create returns the new container's name, which serves as its id.
func (c *conn) create(ctx context.Context, config *container.Config, host *container.HostConfig) (string, error) {
	name := namePrefix + uuid.NewString()
	if config.Labels[labelClaim] != "" {
		name = resumedPrefix + uuid.NewString()
	}
	return name, c.cleaner.Create(ctx, func(ctx context.Context) error { return c.createNamed(ctx, name, config, host) }, c.leftover(name))
}

func (c *conn) createNamed(ctx context.Context, name string, config *container.Config, host *container.HostConfig) error {
	if c.podman {
		return c.explain(c.createOnPodman(ctx, name, config, host))
	}
	_, err := c.api.ContainerCreate(ctx, config, host, nil, c.platform, name)
	return c.explain(err)
}

// Check implements driver.Driver.
func (c *conn) Check(ctx context.Context, id string) error {
	found, err := inspect(ctx, c.api.ContainerInspect, id)
	switch {
	case errdefs.IsNotFound(err) && c.gVisor && c.diedOfMemory(ctx, id):
		return fmt.Errorf("%w: %w", driver.ErrStopped, driver.ErrOutOfMemory)
	case errdefs.IsNotFound(err):
		return errGone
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

// Unpause implements driver.Unpauser.
func (c *conn) Unpause(ctx context.Context, id string) error {
	err := c.api.ContainerUnpause(ctx, id)
	if err == nil {
		return nil
	}
	if state := c.Check(ctx, id); state == nil || errors.Is(state, driver.ErrStopped) {
		return nil
	}
	return c.explain(err)
}

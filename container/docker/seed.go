package docker

import (
	"context"
	"fmt"
	"strconv"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// The archives of a driver's seeds lie in a volume of its own, which goes when it
// closes. A prune may take that while no container has it, so each one looks.

const seedVolumePrefix = "warmpool-seed-"

func (c *conn) seedMount(readOnly bool) mount.Mount {
	return mount.Mount{
		Type: mount.TypeVolume, Source: c.seedVolume, Target: wire.SeedDir, ReadOnly: readOnly,
		VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: map[string]string{driver.LabelOwner: "seed"}},
	}
}

// writeSeeds is for a container that is yet to start, and that keeps the volume in use.
func (c *conn) writeSeeds(ctx context.Context, id string, plan *driver.Plan) error {
	seeds := plan.Seeds()
	if len(seeds) == 0 {
		return nil
	}
	c.seeded.Store(true)
	missing := func() (bool, error) {
		_, err := c.api.ContainerStatPath(ctx, id, seeds[len(seeds)-1])
		if errdefs.IsNotFound(err) {
			return true, nil
		}
		return false, c.explain(err)
	}
	select {
	case c.seeding <- struct{}{}:
		defer func() { <-c.seeding }()
	case <-ctx.Done():
		return c.explain(ctx.Err())
	}
	if isMissing, err := missing(); !isMissing {
		return err
	}

	// Only the guest runs here, and it must read files of any owner and mode.
	config, host, err := c.config(&driver.Plan{Image: plan.Image, CapAdd: []string{"DAC_OVERRIDE", "CHOWN"}})
	if err != nil {
		return err
	}
	config.Entrypoint = append([]string{wire.GuestPath, wire.ModePrepare, strconv.Itoa(plan.UID), strconv.Itoa(plan.GID), "", ""}, seeds...)
	host.Mounts, host.UsernsMode = append(host.Mounts, c.seedMount(false)), usernsMode(plan)
	said, err := c.runGuest(ctx, config, host)
	if err != nil {
		return err
	}
	if isMissing, err := missing(); !isMissing {
		return err
	}
	return fmt.Errorf("copy the image's files: %q", said)
}

// removeSeeds leaves the volume to a prune if a workspace's container still has it.
func (c *conn) removeSeeds() {
	if !c.seeded.Load() {
		return
	}
	ctx, cancel := driver.CleanupContext(context.Background())
	defer cancel()
	users, err := c.api.ContainerList(ctx, container.ListOptions{Filters: filters.NewArgs(filters.Arg("volume", c.seedVolume))})
	if err == nil && len(users) == 0 {
		_ = c.removeVolume(ctx, c.seedVolume)
	}
}

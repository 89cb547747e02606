package docker

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// Remove implements driver.Driver.
func (c *conn) Remove(ctx context.Context, id string) error {
	_, err := c.remove(ctx, id)
	return err
}

func (c *conn) remove(ctx context.Context, id string) (found bool, err error) {
	if !c.podman || !strings.HasPrefix(id, resumedPrefix) && !strings.HasPrefix(id, claimPrefix) {
		return c.forceRemove(ctx, id, true)
	}
	// Podman would also take an anonymous volume that the container mounts by its
	// name, as it does a claim's. So only those that came with the image are removed.
	was, err := inspect(ctx, c.api.ContainerInspect, id)
	if errdefs.IsNotFound(err) {
		return false, nil
	} else if err != nil || was.Config == nil {
		return false, c.explain(err)
	}
	if found, err = c.forceRemove(ctx, id, false); err != nil {
		return found, err
	}
	claimed := slices.Collect(maps.Values(parseClaim(was.Config.Labels).Volumes))
	for _, m := range was.Mounts {
		if anonymousVolumeName.MatchString(m.Name) && !slices.Contains(claimed, m.Name) {
			if err := c.removeVolume(ctx, m.Name); err != nil {
				return found, err
			}
		}
	}
	return found, nil
}

// forceRemove outlasts the engine's own removal of the container. Meanwhile Docker
// answers with a conflict, for minutes if a volume is large, and Podman with errors.
func (c *conn) forceRemove(ctx context.Context, id string, volumes bool) (found bool, _ error) {
	for begun, wait := time.Now(), 2*time.Millisecond; ; wait = min(wait+wait/8, time.Second) {
		err := c.api.ContainerRemove(ctx, id, container.RemoveOptions{Force: true, RemoveVolumes: volumes})
		if err == nil || errdefs.IsNotFound(err) {
			return found || err == nil, nil
		}
		if !errdefs.IsConflict(err) && (!errdefs.IsInternal(err) || time.Since(begun) > driver.CleanupTimeout) {
			return found, c.explain(err)
		}
		found = true
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return found, c.explain(err)
		}
	}
}

// discard removes a container on the way out of a call, or else once the engine answers.
func (c *conn) discard(ctx context.Context, id string) {
	ctx, cancel := driver.CleanupContext(ctx)
	defer cancel()
	if c.Remove(ctx, id) != nil {
		c.cleaner.Retry(c.leftover(id))
	}
}

// leftover also removes the volumes that an interrupted start has left with no container.
func (c *conn) leftover(id string) driver.Removal {
	return func(ctx context.Context) (bool, error) {
		found, err := c.remove(ctx, id)
		if err == nil {
			_, err = c.pruneVolumes(ctx, filters.Arg("label", driver.LabelOwner))
		}
		return found, err
	}
}

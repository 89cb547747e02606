package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// Prune implements driver.Driver. It never forces a removal, so the engine
// itself refuses whatever has come into use since it was listed.
//
// The claims are listed after the candidates, so that one which was made before
// its container ended is always seen. A later one is protected by its anchor.
func (c *conn) Prune(ctx context.Context) (driver.Pruned, error) {
	var pruned driver.Pruned
	var containersErr, volumesErr error
	pruned.Containers, containersErr = c.pruneContainers(ctx)
	pruned.Volumes, volumesErr = c.pruneVolumes(ctx)
	if c.containerdStore { // elsewhere only built images are held, which PruneImages sees to
		return pruned, errors.Join(containersErr, volumesErr, c.pruneHolds(ctx))
	}
	return pruned, errors.Join(containersErr, volumesErr)
}

func (c *conn) pruneContainers(ctx context.Context) (removed int, err error) {
	ours, err := c.api.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", driver.LabelOwner))})
	if err != nil {
		return 0, fmt.Errorf("list containers: %w", c.explain(err))
	}
	clock := sync.OnceValues(func() (time.Time, error) { return c.now(ctx) }) // slow, and rarely needed
	claimed := sync.OnceValues(func() (map[string]bool, error) { return c.claimedNames(ctx) })
	for _, found := range ours {
		switch found.State {
		case container.StateExited, container.StateDead, "stopped":
		case container.StateCreated, "configured", "initialized":
			if now, err := clock(); err != nil {
				return removed, err
			} else if now.Sub(time.Unix(found.Created, 0)) < driver.AbandonedAfter {
				continue
			}
		default:
			continue
		}
		spared, err := claimed()
		if err != nil {
			return removed, err
		}
		isFirst := slices.ContainsFunc(found.Names, func(name string) bool { return spared[strings.TrimPrefix(name, "/")] })
		if isFirst || spared[found.Labels[labelClaim]] {
			continue
		}
		if c.api.ContainerRemove(ctx, found.ID, container.RemoveOptions{RemoveVolumes: true}) == nil {
			removed++
		}
	}
	return removed, nil
}

// now reads the engine's clock, which dated the containers. The host's may be
// far from it, as when a virtual machine has slept.
func (c *conn) now(ctx context.Context) (time.Time, error) {
	info, err := c.api.Info(ctx)
	if err != nil {
		return time.Time{}, fmt.Errorf("read the engine's clock: %w", c.explain(err))
	}
	now, err := time.Parse(time.RFC3339Nano, info.SystemTime)
	if err != nil {
		return time.Time{}, fmt.Errorf("read the engine's clock: %w", err)
	}
	return now, nil
}

func (c *conn) pruneVolumes(ctx context.Context, only ...filters.KeyValuePair) (removed int, err error) {
	unused, err := c.api.VolumeList(ctx, volume.ListOptions{Filters: filters.NewArgs(append(only, filters.Arg("dangling", "true"))...)})
	if err != nil {
		return 0, fmt.Errorf("list volumes: %w", c.explain(err))
	}
	claimed := sync.OnceValues(func() (map[string]bool, error) { return c.claimedNames(ctx) })
	for _, found := range unused.Volumes {
		ours := strings.HasPrefix(found.Name, guestVolumePrefix) || found.Labels[driver.LabelOwner] != ""
		if made, err := time.Parse(time.RFC3339, found.CreatedAt); err == nil && strings.HasPrefix(found.Name, accountsVolumePrefix) {
			ours = time.Since(made) > accountsLifetime
		}
		if !ours || found.Name == c.guestVolume() || found.Name == c.seedVolume {
			continue
		}
		spared, err := claimed()
		if err != nil {
			return removed, err
		}
		if !spared[found.Name] && c.api.VolumeRemove(ctx, found.Name, false) == nil {
			removed++
		}
	}
	return removed, nil
}

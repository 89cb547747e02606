package docker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/mount"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// A mount of a volume that is missing makes an empty one: a placeholder. It can
// always be told from the real one, by a label on Docker, and on Podman since it
// is not anonymous. So the volumes are checked again once a container holds them.

// placeholderOwner is a placeholder's [driver.LabelOwner].
const placeholderOwner = "placeholder"

func claimedMount(name, target string) mount.Mount {
	return mount.Mount{
		Type: mount.TypeVolume, Source: name, Target: target,
		VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: map[string]string{driver.LabelOwner: placeholderOwner}},
	}
}

// isPlaceholder returns the API client's own error.
func (c *conn) isPlaceholder(ctx context.Context, name string) (bool, error) {
	if c.podman {
		var found struct{ Anonymous bool }
		err := c.request(ctx, http.MethodGet, "/libpod/volumes/"+name+"/json", nil, &found)
		return err == nil && !found.Anonymous, err
	}
	found, err := c.api.VolumeInspect(ctx, name)
	return found.Labels[driver.LabelOwner] == placeholderOwner, err
}

func (c *conn) checkVolumes(ctx context.Context, claim driver.Claim) error {
	for role, name := range claim.Volumes {
		if placeholder, err := c.isPlaceholder(ctx, name); placeholder || errdefs.IsNotFound(err) {
			return fmt.Errorf("%w: the %s volume %.12s was removed", driver.ErrFilesGone, role, name)
		} else if err != nil {
			return c.explain(err)
		}
	}
	return nil
}

func (c *conn) removePlaceholders(ctx context.Context, claim driver.Claim) (err error) {
	for _, name := range claim.Volumes {
		if placeholder, _ := c.isPlaceholder(ctx, name); placeholder {
			err = errors.Join(err, c.removeVolume(ctx, name))
		}
	}
	return err
}

// removeVolume tries again for about 10 s while the volume is in use, since Docker
// forgets a container before it lets go of its volumes.
func (c *conn) removeVolume(ctx context.Context, name string) error {
	const first, last = 5 * time.Millisecond, 6 * time.Second
	for wait := first; ; wait *= 2 {
		err := c.api.VolumeRemove(ctx, name, false)
		if err == nil || errdefs.IsNotFound(err) {
			return nil
		}
		if !errdefs.IsConflict(err) && !errdefs.IsInternal(err) || wait > last {
			return fmt.Errorf("remove the volume %s: %w", name, c.explain(err))
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return c.explain(ctx.Err())
		}
	}
}

// createOnClaim is Create for a plan that has a claim.
func (c *conn) createOnClaim(ctx context.Context, plan *driver.Plan) (string, error) {
	if err := checkClaim(*plan.Claim); err != nil {
		return "", err
	}
	if err := c.checkVolumes(ctx, *plan.Claim); err != nil {
		return "", err
	}
	id, err := c.startWithGuest(ctx, plan)
	if err != nil && !errors.Is(err, driver.ErrUnavailable) {
		ctx, cancel := driver.CleanupContext(ctx)
		defer cancel()
		err = errors.Join(err, c.removePlaceholders(ctx, *plan.Claim))
	}
	return id, err
}

package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// A warm container's volumes are anonymous, so that they go with it, and neither
// a volume's name nor its labels can change. So a claim is two more objects, of
// one name. The record is an empty volume, whose labels tell a prune what to spare.
// The anchor is a container that never starts. It mounts the record and the claimed
// volumes, and an engine removes no volume that a container mounts.
//
// Neither has driver.LabelOwner, by which any release's prune finds its work.

func claimName(claim driver.Claim, owner driver.Owner) string {
	folder := sha256.Sum256([]byte(owner.Folder))
	return fmt.Sprintf("%s%s-%x", claimPrefix, strings.TrimPrefix(claim.Container, namePrefix), folder[:4])
}

// Describe implements driver.Claimer.
func (c *conn) Describe(ctx context.Context, id string, roles map[string]string) (driver.Claim, error) {
	found, err := inspect(ctx, c.api.ContainerInspect, id)
	switch {
	case errdefs.IsNotFound(err):
		return driver.Claim{}, errGone
	case err != nil:
		return driver.Claim{}, c.explain(err)
	case found.Config == nil:
		return driver.Claim{}, fmt.Errorf("the engine gave no settings for %s", id)
	case found.Config.Labels[labelClaim] != "":
		return parseClaim(found.Config.Labels).Claim, nil
	}
	claim := driver.Claim{Container: id, Volumes: volumesAt(found.Mounts, roles)}
	if _, err := fmt.Sscanf(cmp.Or(found.Config.Labels[labelUser], found.Config.User), "%d:%d", &claim.UID, &claim.GID); err != nil {
		return driver.Claim{}, fmt.Errorf("the user of %s is %q, not UID:GID", id, found.Config.User)
	}
	if c.info.IDs == driver.IDsChoosable {
		claim.KeepID, err = c.hasKeepID(ctx, id)
	}
	return claim, err
}

// volumesAt returns the volume at each role's path, or nil unless all have one.
func volumesAt(mounts []container.MountPoint, roles map[string]string) (volumes map[string]string) {
	for role, dir := range roles {
		i := slices.IndexFunc(mounts, func(m container.MountPoint) bool { return m.Type == mount.TypeVolume && m.Destination == dir })
		if i < 0 {
			return nil
		}
		if volumes == nil {
			volumes = map[string]string{}
		}
		volumes[role] = mounts[i].Name
	}
	return volumes
}

// Retain implements driver.Claimer.
func (c *conn) Retain(ctx context.Context, claim driver.Claim, owner driver.Owner) error {
	if err := checkClaim(claim); err != nil {
		return err
	}
	if err := c.checkVolumes(ctx, claim); err != nil {
		return err
	}
	name := claimName(claim, owner)
	records, err := c.records(ctx, labelClaim+"="+claim.Container)
	if err != nil {
		return err
	}
	if _, err = inspect(ctx, c.api.ContainerInspect, name); errdefs.IsNotFound(err) {
		err = c.createAnchor(ctx, name, driver.Claimed{Claim: claim, Owner: owner})
	} else {
		err = c.explain(err)
	}
	if err != nil {
		return fmt.Errorf("claim the files of %s: %w", claim.Container, err)
	}
	for old := range records {
		if old == name {
			continue
		}
		if err := c.Remove(ctx, old); err != nil {
			return err
		}
		if err := c.removeVolume(ctx, old); err != nil {
			return err
		}
	}
	return nil
}

// createAnchor makes the record too, by mounting it.
func (c *conn) createAnchor(ctx context.Context, name string, claimed driver.Claimed) error {
	labels := claimLabels(claimed.Claim)
	maps.Copy(labels, ownerLabels(claimed.Owner))
	host := &container.HostConfig{NetworkMode: "none", Mounts: []mount.Mount{{
		Type: mount.TypeVolume, Source: name, Target: "/.warmpool-claim", VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: labels},
	}}}
	for role, volume := range claimed.Volumes {
		host.Mounts = append(host.Mounts, claimedMount(volume, "/.warmpool-"+role))
	}
	// The program is not there, so it cannot be started by mistake.
	config := &container.Config{Image: c.image, Entrypoint: []string{wire.GuestPath}, Labels: labels}
	create := func(ctx context.Context) error { return c.createNamed(ctx, name, config, host) }
	if err := c.cleaner.Create(ctx, create, c.lateAnchor(name, claimed.Claim)); err != nil {
		if _, inspectErr := c.api.ContainerInspect(ctx, name); inspectErr != nil { // else another call won
			return err
		}
	}
	ctx, cancel := driver.CleanupContext(ctx)
	defer cancel()
	err := c.checkVolumes(ctx, claimed.Claim)
	if errors.Is(err, driver.ErrFilesGone) {
		return errors.Join(err, c.Remove(ctx, name), c.removePlaceholders(ctx, claimed.Claim))
	}
	return err
}

// lateAnchor removes an anchor that a frozen engine has made after its claim was
// released. One that comes in time stays.
func (c *conn) lateAnchor(name string, claim driver.Claim) driver.Removal {
	return func(ctx context.Context) (bool, error) {
		if _, err := inspect(ctx, c.api.ContainerInspect, name); errdefs.IsNotFound(err) {
			return false, nil
		}
		err := c.checkVolumes(ctx, claim)
		if len(claim.Volumes) == 0 {
			err = c.Check(ctx, claim.Container)
		}
		if errors.Is(err, driver.ErrFilesGone) || errors.Is(err, driver.ErrStopped) {
			err = errors.Join(c.Remove(ctx, name), c.removePlaceholders(ctx, claim), c.removeVolume(ctx, name))
		} else if errors.Is(err, driver.ErrPaused) {
			err = nil
		}
		return true, err
	}
}

// Release implements driver.Claimer.
func (c *conn) Release(ctx context.Context, claim driver.Claim) error {
	if err := checkClaim(claim); err != nil {
		return err
	}
	if err := c.Remove(ctx, claim.Container); err != nil {
		return err
	}
	ours := labelClaim + "=" + claim.Container
	users := []filters.KeyValuePair{filters.Arg("label", ours)}
	for _, name := range claim.Volumes {
		users = append(users, filters.Arg("volume", name))
	}
	for _, filter := range users {
		list, err := c.api.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filter)})
		if err != nil {
			return fmt.Errorf("list containers: %w", c.explain(err))
		}
		for _, found := range list {
			if err := c.Remove(ctx, found.ID); err != nil {
				return err
			}
		}
	}
	records, err := c.records(ctx, ours)
	if err != nil {
		return err
	}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Values(claim.Volumes)), maps.Keys(records)) {
		if err := c.removeVolume(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// Claims implements driver.Claimer.
func (c *conn) Claims(ctx context.Context) ([]driver.Claimed, error) {
	records, err := c.records(ctx, labelClaim)
	return slices.SortedFunc(maps.Values(records), func(a, b driver.Claimed) int {
		return cmp.Or(cmp.Compare(a.Folder, b.Folder), cmp.Compare(a.Workspace, b.Workspace), cmp.Compare(a.Container, b.Container))
	}), err
}

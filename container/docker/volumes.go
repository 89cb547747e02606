package docker

import (
	"archive/tar"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// ownVolumes gives the user the scratch space on disk, which on Docker starts as
// root's. The guest has no capability with which to take it.
//
// An archive sets a folder's owner only when it is unpacked above that folder,
// where a read-only root refuses it. So the volumes are lent to a probe.
func (c *conn) ownVolumes(ctx context.Context, id string, plan *driver.Plan) error {
	if c.podman || !slices.ContainsFunc(plan.Scratch, func(area driver.Scratch) bool { return area.Disk }) {
		return nil // Podman gives a new volume to the container's user
	}
	found, err := inspect(ctx, c.api.ContainerInspect, id)
	if err != nil {
		return c.explain(err)
	}
	var lent []mount.Mount
	var folders []*tar.Header
	for i, area := range plan.Scratch {
		at := slices.IndexFunc(found.Mounts, func(m container.MountPoint) bool { return m.Destination == area.Path })
		if !area.Disk || at < 0 {
			continue
		}
		name := ".warmpool-" + strconv.Itoa(i)
		lent = append(lent, mount.Mount{
			Type: mount.TypeVolume, Source: found.Mounts[at].Name, Target: "/" + name,
			VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: plan.Labels},
		})
		folders = append(folders, &tar.Header{
			Typeflag: tar.TypeDir, Name: name, Mode: int64(area.Mode), Uid: plan.UID, Gid: plan.GID, ModTime: time.Now(),
		})
	}
	err = c.withProbe(ctx, plan.Image.ID, func(probe string) error {
		return c.upload(ctx, probe, "/", func(w *tar.Writer) error {
			for _, folder := range folders {
				if err := w.WriteHeader(folder); err != nil {
					return err
				}
			}
			return nil
		})
	}, lent...)
	if err != nil {
		return fmt.Errorf("give the volumes to uid %d: %w", plan.UID, err)
	}
	return nil
}

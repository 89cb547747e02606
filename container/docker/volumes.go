package docker

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// withOwnVolumes calls start, and gives the user the new scratch space on disk. The
// guest has no capability with which to take it, so the volumes are lent to a probe.
//
// On Docker a volume starts as root's. On Podman it is the user's, unless the image
// has a folder there. Podman then copies that folder's files into the volume if it is
// empty, and gives it that folder's owner when the container starts.
func (c *conn) withOwnVolumes(ctx context.Context, id string, plan *driver.Plan, start func() error) error {
	areas := slices.DeleteFunc(slices.Clone(plan.Scratch), func(area driver.Scratch) bool {
		return !area.Disk || area.Volume != "" || c.podman && !area.InImage && len(area.Parents) == 0
	})
	if len(areas) == 0 {
		return start()
	}
	found, err := inspect(ctx, c.api.ContainerInspect, id)
	if err != nil {
		return c.explain(err)
	}
	host := container.HostConfig{UsernsMode: usernsMode(plan)}
	for i, area := range areas {
		at := slices.IndexFunc(found.Mounts, func(m container.MountPoint) bool { return m.Destination == area.Path })
		if at < 0 {
			return fmt.Errorf("the engine made no volume for %s", area.Path)
		}
		host.Mounts = append(host.Mounts, mount.Mount{
			Type: mount.TypeVolume, Source: found.Mounts[at].Name, Target: "/" + lentName(i),
			VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: plan.Labels},
		})
	}
	err = c.withProbeOn(ctx, plan.Image.ID, host, func(probe string) error {
		if err := c.ownVolumes(ctx, probe, plan, areas); err != nil || !c.podman {
			return err
		} else if err := start(); err != nil {
			return err
		}
		return c.ownVolumes(ctx, probe, plan, areas)
	})
	if err != nil || c.podman {
		return err
	}
	return start()
}

func lentName(i int) string { return ".warmpool-" + strconv.Itoa(i) }

// ownVolumes unpacks folders of the user's. Docker sets a folder's owner only from an
// archive that is unpacked above it, and Podman reaches a volume only from inside.
func (c *conn) ownVolumes(ctx context.Context, probe string, plan *driver.Plan, areas []driver.Scratch) (err error) {
	add := func(w *tar.Writer, top string, area driver.Scratch, more ...string) (err error) {
		for _, dir := range slices.Concat([]string{"."}, area.Parents, more) {
			err = cmp.Or(err, w.WriteHeader(&tar.Header{
				Typeflag: tar.TypeDir, Name: path.Join(top, dir), Mode: int64(area.Mode), Uid: plan.UID, Gid: plan.GID, ModTime: time.Now(),
			}))
		}
		return err
	}
	if c.podman {
		for i, area := range areas {
			err = cmp.Or(err, c.upload(ctx, probe, "/"+lentName(i), func(w *tar.Writer) error { return add(w, ".", area, wire.Filler) }))
		}
	} else {
		err = c.upload(ctx, probe, "/", func(w *tar.Writer) (err error) {
			for i, area := range areas {
				err = cmp.Or(err, add(w, lentName(i), area))
			}
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("give the volumes to uid %d: %w", plan.UID, err)
	}
	return nil
}

package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/moby/sys/user"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// maxAccountFile bounds an image's /etc/passwd and /etc/group.
const maxAccountFile = 4 << 20

// withProbe calls use with a container that is never started, in which the
// guest's volume is writable. The archive API has had races with running ones.
func (c *conn) withProbe(ctx context.Context, imageID string, use func(id string) error, more ...mount.Mount) error {
	id, err := c.create(ctx,
		&container.Config{Image: imageID, Entrypoint: []string{wire.GuestPath}, Labels: map[string]string{driver.LabelOwner: "probe"}},
		&container.HostConfig{NetworkMode: "none", Mounts: append(more, c.guestMount(false))})
	if err != nil {
		return err
	}
	defer c.discard(ctx, id)
	return use(id)
}

// examine answers req's questions about the image, and delivers the guest.
func (c *conn) examine(ctx context.Context, req driver.ImageRequest, img *driver.Image) error {
	if req.Workdir == "" && req.User == "" {
		// A probe adds a third to a cold start. If the volume turns out to be
		// empty, Create delivers the guest after all.
		if _, err := c.api.VolumeInspect(ctx, c.guestVolume()); err == nil && c.isNative(*img) {
			return nil
		}
	}
	return c.withProbe(ctx, img.ID, func(id string) (err error) {
		if req.Workdir != "" {
			if img.WorkdirInUse, err = c.hasFiles(ctx, id, req.Workdir); err != nil {
				return fmt.Errorf("look at %s: %w", req.Workdir, err)
			}
		}
		if req.User != "" {
			if img.UID, img.GID, err = c.lookupUser(ctx, id, req.User); err != nil {
				return fmt.Errorf("user %q: %w", req.User, err)
			}
		}
		return c.deliver(ctx, id)
	})
}

// checkVacant looks for plan.Vacant in a container that is yet to start. Most
// images lack that folder, and then no probe is needed.
func (c *conn) checkVacant(ctx context.Context, id string, plan *driver.Plan) error {
	if plan.Vacant == "" || c.vacant.Load() {
		return nil
	}
	// Only Docker is known to look at the image, not at the tmpfs to come.
	if _, err := c.api.ContainerStatPath(ctx, id, plan.Vacant); c.podman || !errdefs.IsNotFound(err) {
		err := c.withProbe(ctx, plan.Image.ID, func(probe string) error {
			occupied, err := c.hasFiles(ctx, probe, plan.Vacant)
			if err == nil && occupied {
				return driver.ErrOccupied
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	c.vacant.Store(true)
	return nil
}

// openArchive returns name as a tar, after one link. It is nil if name is missing.
func (c *conn) openArchive(ctx context.Context, id, name string) (io.ReadCloser, error) {
	body, stat, err := c.api.CopyFromContainer(ctx, id, name)
	if err == nil && stat.Mode&fs.ModeSymlink != 0 {
		body.Close()
		body, _, err = c.api.CopyFromContainer(ctx, id, stat.LinkTarget) // the engine has resolved it fully
	}
	if errdefs.IsNotFound(err) {
		return nil, nil
	}
	return body, c.explain(err)
}

// hasFiles reports whether dir is anything but an empty or missing folder.
func (c *conn) hasFiles(ctx context.Context, id, dir string) (bool, error) {
	body, err := c.openArchive(ctx, id, dir)
	if body == nil {
		return false, err
	}
	defer body.Close()
	entries := tar.NewReader(body)
	first, err := entries.Next()
	if err == nil && first.Typeflag == tar.TypeDir {
		_, err = entries.Next()
	}
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return true, c.explain(err)
}

func (c *conn) lookupUser(ctx context.Context, id, name string) (uid, gid int, err error) {
	passwd, err := c.readAccounts(ctx, id, "/etc/passwd")
	if err != nil {
		return 0, 0, err
	}
	group, err := c.readAccounts(ctx, id, "/etc/group")
	if err != nil {
		return 0, 0, err
	}
	found, err := user.GetExecUser(name, nil, bytes.NewReader(passwd), bytes.NewReader(group))
	if err != nil {
		return 0, 0, err
	}
	return found.Uid, found.Gid, nil
}

func (c *conn) readAccounts(ctx context.Context, id, name string) ([]byte, error) {
	body, err := c.openArchive(ctx, id, name)
	if body == nil {
		return nil, err
	}
	defer body.Close()
	entries := tar.NewReader(body)
	if _, err := entries.Next(); err != nil {
		return nil, c.explain(err)
	}
	return io.ReadAll(io.LimitReader(entries, maxAccountFile))
}

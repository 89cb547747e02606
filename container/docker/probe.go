package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/warmpool/warmpool/internal/sandbox/accounts"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/paths"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// withProbe calls use with a container that is never started, in which the
// guest's volume is writable. The archive API has had races with running ones.
func (c *conn) withProbe(ctx context.Context, imageID string, use func(id string) error, more ...mount.Mount) error {
	return c.withProbeOn(ctx, imageID, container.HostConfig{Mounts: more}, use)
}

func (c *conn) withProbeOn(ctx context.Context, imageID string, host container.HostConfig, use func(id string) error) error {
	host.NetworkMode, host.Mounts = "none", append(host.Mounts, c.guestMount(false))
	id, err := c.create(ctx,
		&container.Config{Image: imageID, Entrypoint: []string{wire.GuestPath}, Labels: map[string]string{driver.LabelOwner: "probe"}}, &host)
	if err != nil {
		return err
	}
	defer c.discard(ctx, id)
	return use(id)
}

// Examine implements driver.Examiner.
func (c *conn) Examine(ctx context.Context, look func(driver.ImageFiles) error) error {
	return c.withProbe(ctx, c.image, func(probe string) error { return look(imageFiles{c, probe}) })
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
			folder, err := imageFiles{c, probe}.Folder(ctx, plan.Vacant)
			if folder.HasFiles || folder.Exists && c.podman { // see withOwnVolumes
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

// imageFiles is a [driver.ImageFiles], by way of a container that was never started.
type imageFiles struct {
	*conn
	id string
}

// open returns name as a tar, after one link. It is nil if name is missing.
func (f imageFiles) open(ctx context.Context, name string) (io.ReadCloser, error) {
	body, stat, err := f.api.CopyFromContainer(ctx, f.id, name)
	if err == nil && stat.Mode&fs.ModeSymlink != 0 {
		body.Close()
		body, _, err = f.api.CopyFromContainer(ctx, f.id, stat.LinkTarget) // the engine has resolved it fully
	}
	if errdefs.IsNotFound(err) {
		return nil, nil
	}
	return body, f.explain(err)
}

func (f imageFiles) Workdir(context.Context) (string, error) { return f.workdir, nil }

func (imageFiles) Volumes(context.Context) ([]string, error) { return nil, nil }

func (f imageFiles) Lstat(ctx context.Context, name string) (*tar.Header, error) {
	stat, err := f.api.ContainerStatPath(ctx, f.id, name)
	switch {
	case errdefs.IsNotFound(err):
		return nil, nil //nolint:nilnil // as the interface has it
	case err != nil:
		return nil, f.explain(err)
	case stat.Mode&fs.ModeSymlink != 0:
		return &tar.Header{Typeflag: tar.TypeSymlink, Linkname: stat.LinkTarget}, nil
	case !stat.Mode.IsDir() || stat.Mode&0o111 == 0o111:
		return &tar.Header{Mode: int64(stat.Mode.Perm())}, nil
	}
	body, _, err := f.api.CopyFromContainer(ctx, f.id, name) // only an archive tells the owner
	if err != nil {
		return nil, f.explain(err)
	}
	defer body.Close()
	header, err := tar.NewReader(body).Next()
	return header, f.explain(err)
}

func (f imageFiles) Folder(ctx context.Context, dir string) (folder driver.Folder, err error) {
	if f.podman && slices.ContainsFunc(f.volumes, func(volume string) bool { return paths.Within(dir, volume) }) {
		return driver.Folder{Exists: true, HasFiles: true}, nil // only a container that starts gets the files of a VOLUME
	}
	body, err := f.open(ctx, dir)
	if body == nil {
		return folder, err
	}
	defer body.Close()
	archive, err := io.ReadAll(io.LimitReader(body, driver.MaxArchive+1))
	if err != nil {
		return folder, f.explain(err)
	} else if len(archive) <= driver.MaxArchive {
		folder.Archive = archive
	}
	entries := tar.NewReader(bytes.NewReader(archive))
	first, err := entries.Next()
	if err == nil && first.Typeflag != tar.TypeDir {
		return driver.Folder{HasFiles: true}, errors.New("it is not a folder")
	} else if err == nil {
		_, err = entries.Next()
	}
	folder.Exists, folder.HasFiles = true, !errors.Is(err, io.EOF)
	return folder, nil
}

func (f imageFiles) Accounts(ctx context.Context, name string) ([]byte, error) {
	body, err := f.open(ctx, name)
	if body == nil {
		return nil, err
	}
	defer body.Close()
	entries := tar.NewReader(body)
	if _, err := entries.Next(); err != nil {
		return nil, f.explain(err)
	}
	return io.ReadAll(io.LimitReader(entries, accounts.MaxFile))
}

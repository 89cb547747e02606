package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/google/uuid"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

const (
	guestVolumePrefix = "warmpool-guest-"
	labelGuest        = driver.LabelPrefix + "guest"
)

func (c *conn) guestVolume() string { return guestVolumePrefix + c.guest.Hash }

// guestMount creates the volume, empty, if it is missing.
func (c *conn) guestMount(readOnly bool) mount.Mount {
	return mount.Mount{
		Type: mount.TypeVolume, Source: c.guestVolume(), Target: wire.GuestDir, ReadOnly: readOnly,
		// NoCopy keeps an image from putting a guest of its own there.
		VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: map[string]string{labelGuest: c.guest.Hash}},
	}
}

// deliver copies the guest into its volume through a probe, unless it is there.
//
// Other hosts may do the same at once, or die halfway. So the program goes under
// a name of its own, and the link that containers run comes after it.
func (c *conn) deliver(ctx context.Context, probe string) error {
	c.delivery.Lock()
	defer c.delivery.Unlock()
	if _, err := c.api.ContainerStatPath(ctx, probe, wire.GuestPath); !errdefs.IsNotFound(err) {
		return c.explain(err)
	}
	program, err := c.guest.Bytes()
	if err != nil {
		return err
	}
	name := "guest-" + uuid.NewString()
	err = c.upload(ctx, probe, wire.GuestDir, func(w *tar.Writer) error {
		headerErr := w.WriteHeader(&tar.Header{Name: name, Mode: 0o555, Size: int64(len(program))})
		_, bodyErr := w.Write(program)
		return cmp.Or(headerErr, bodyErr, w.WriteHeader(&tar.Header{Name: "guest", Typeflag: tar.TypeSymlink, Linkname: name, Mode: 0o777}))
	})
	if err != nil {
		if _, statErr := c.api.ContainerStatPath(ctx, probe, wire.GuestPath); statErr != nil { // else another host won
			return fmt.Errorf("copy the guest to the engine: %w", err)
		}
	}
	return nil
}

// upload unpacks the tar that fill writes into dir, in a container that was never started.
func (c *conn) upload(ctx context.Context, id, dir string, fill func(*tar.Writer) error) error {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := cmp.Or(fill(w), w.Close()); err != nil {
		return err
	}
	return c.explain(c.api.CopyToContainer(ctx, id, dir, &archive, container.CopyToContainerOptions{}))
}

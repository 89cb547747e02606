package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"time"

	"github.com/containerd/errdefs"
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

// prepareGuest delivers the guest, unless its volume is there: a probe adds a third
// to a cold start. If the volume turns out to be empty, Create delivers it after all.
func (c *conn) prepareGuest(ctx context.Context, img driver.Image) error {
	if _, err := c.api.VolumeInspect(ctx, c.guestVolume()); err == nil && c.isNative(img) {
		return nil
	}
	return c.withProbe(ctx, img.ID, func(probe string) error { return c.deliver(ctx, probe) })
}

// deliver copies the guest into its volume through a probe, unless it is there.
func (c *conn) deliver(ctx context.Context, probe string) error {
	if err := c.publish(ctx, probe, wire.GuestPath, 0o555, c.guest.Bytes); err != nil {
		return fmt.Errorf("copy the guest to the engine: %w", err)
	}
	return nil
}

// publish puts a file in a volume that a probe has, unless it is there.
//
// Other hosts may do the same at once, or die halfway. So the content goes under
// a name of its own, and the link that containers use comes after it.
func (c *conn) publish(ctx context.Context, probe, file string, mode int64, read func() ([]byte, error)) error {
	c.delivery.Lock()
	defer c.delivery.Unlock()
	if _, err := c.api.ContainerStatPath(ctx, probe, file); !errdefs.IsNotFound(err) {
		return c.explain(err)
	}
	content, err := read()
	if err != nil {
		return err
	}
	dir, link := path.Split(file)
	name := link + "-" + uuid.NewString()
	err = c.upload(ctx, probe, path.Clean(dir), func(w *tar.Writer) error {
		return cmp.Or(addFile(w, name, mode, content), w.WriteHeader(&tar.Header{Name: link, Typeflag: tar.TypeSymlink, Linkname: name, Mode: 0o777}))
	})
	if err != nil {
		if _, statErr := c.api.ContainerStatPath(ctx, probe, file); statErr != nil { // else another host won
			return err
		}
	}
	return nil
}

func addFile(w *tar.Writer, name string, mode int64, content []byte) error {
	headerErr := w.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content)), ModTime: time.Now()})
	_, bodyErr := w.Write(content)
	return cmp.Or(headerErr, bodyErr)
}

// upload unpacks the tar that fill writes into dir, in a container that was never started.
func (c *conn) upload(ctx context.Context, id, dir string, fill func(*tar.Writer) error) error {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := cmp.Or(fill(w), w.Close()); err != nil {
		return err
	}
	// Unless it is told not to, Podman gives the files to the container's user.
	query := url.Values{"path": {dir}, "noOverwriteDirNonDir": {"true"}, "copyUIDGID": {"false"}}
	return c.explain(c.send(ctx, http.MethodPut, "/containers/"+id+"/archive?"+query.Encode(), "application/x-tar", &archive, nil))
}

package docker

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/driver"
	"github.com/warmpool/warmpool/internal/wire"
)

// checkRunnable refuses an image of an architecture that the engine cannot
// emulate. Its containers would start, and vanish before they could say why.
func (c *conn) checkRunnable(ctx context.Context, img driver.Image) error {
	if c.isNative(img) {
		return nil
	}
	version, err := c.api.ServerVersion(ctx)
	if err != nil || version.Arch == img.Arch {
		return c.explain(err)
	}
	said, err := c.tryGuest(ctx, img.ID)
	if strings.Contains(strings.ToLower(fmt.Sprint(said, err)), "exec format error") {
		return fmt.Errorf("it is for %s, and the engine runs on %s with no emulator for that: "+
			"ask for --platform linux/%[2]s, or register QEMU with binfmt_misc on the engine's machine", img.Arch, version.Arch)
	}
	if err != nil {
		return fmt.Errorf("try %s on the engine's %s: %w", img.Arch, version.Arch, err)
	}
	return nil
}

// isNative reports whether img is certain to run, with no question to the engine.
func (c *conn) isNative(img driver.Image) bool { return !c.info.Remote && img.Arch == runtime.GOARCH }

// tryGuest starts the guest in no known mode, so that it exits at once, and
// returns the start of the container's output. Engines do not list their emulators.
func (c *conn) tryGuest(ctx context.Context, imageID string) (string, error) {
	id, err := c.create(ctx,
		&container.Config{
			Image: imageID, Entrypoint: []string{wire.GuestPath, "try"}, User: "65534:65534", WorkingDir: "/",
			Healthcheck: &container.HealthConfig{Test: []string{"NONE"}}, Labels: map[string]string{driver.LabelOwner: "probe"},
		},
		&container.HostConfig{
			NetworkMode: "none", Mounts: []mount.Mount{c.guestMount(true)}, Runtime: c.runtime,
			ReadonlyRootfs: true, Tmpfs: map[string]string{}, CapDrop: []string{"ALL"}, SecurityOpt: []string{"no-new-privileges"},
		})
	if err != nil {
		return "", err
	}
	defer c.discard(ctx, id)
	attached, err := c.api.ContainerAttach(ctx, id, container.AttachOptions{Stream: true, Stdout: true, Stderr: true})
	if err != nil {
		return "", c.explain(err)
	}
	defer attached.Close()
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, attached.Close)()
	if err := c.api.ContainerStart(ctx, id, container.StartOptions{}); err != nil {
		return "", c.explain(err)
	}
	said := demux.NewCapture(1<<10, demux.Head)
	_, _ = io.Copy(said, demux.NewReader(attached.Reader, said)) // some engines end it with a reset
	return string(said.Bytes()), c.explain(ctx.Err())
}

package docker

import (
	"context"
	"fmt"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"

	"github.com/warmpool/warmpool/internal/driver"
	"github.com/warmpool/warmpool/internal/guestbin"
)

// Prepare implements driver.Driver.
func (c *conn) Prepare(ctx context.Context, req driver.ImageRequest) (driver.Image, error) {
	img, err := c.pin(ctx, req)
	if err == nil {
		c.guest, err = guestbin.Load(img.Arch)
	}
	if err == nil {
		err = c.examine(ctx, req, &img)
	}
	if err == nil {
		err = c.checkRunnable(ctx, img)
	}
	if err != nil {
		return img, fmt.Errorf("image %s: %w", req.Ref, err)
	}
	return img, nil
}

// pin returns the image's id and platform, after at most one pull.
func (c *conn) pin(ctx context.Context, req driver.ImageRequest) (driver.Image, error) {
	var err error
	if req.Platform, _, err = guestbin.ParsePlatform(req.Platform); err != nil {
		return driver.Image{}, err
	}
	imageInspect := func(ctx context.Context, ref string) (image.InspectResponse, error) {
		return c.api.ImageInspect(ctx, ref)
	}
	found, err := inspect(ctx, imageInspect, req.Ref)
	if err != nil && !errdefs.IsNotFound(err) {
		return driver.Image{}, c.explain(err)
	}
	missing := err != nil || !fits(found, req.Platform)
	if req.Pull == "always" || req.Pull == "missing" && missing {
		if err := c.pull(ctx, req); err != nil {
			return driver.Image{}, fmt.Errorf("pull: %w", err)
		}
		found, err = inspect(ctx, imageInspect, req.Ref)
	}
	switch {
	case errdefs.IsNotFound(err):
		return driver.Image{}, fmt.Errorf("not on the engine, and --pull is %s", req.Pull)
	case err != nil:
		return driver.Image{}, c.explain(err)
	case !fits(found, req.Platform):
		return driver.Image{}, fmt.Errorf("it is for %s/%s, not %s", found.Os, found.Architecture, req.Platform)
	case found.Os != "linux":
		return driver.Image{}, fmt.Errorf("it is for %s, not linux", found.Os)
	}
	img := driver.Image{ID: found.ID, OS: found.Os, Arch: found.Architecture}
	if found.Config != nil {
		img.Env = found.Config.Env
	}
	return img, nil
}

// fits reports whether img is for platform, which is empty or OS/ARCH[/VARIANT].
func fits(img image.InspectResponse, platform string) bool {
	return platform == "" || strings.HasPrefix(platform+"/", img.Os+"/"+img.Architecture+"/")
}

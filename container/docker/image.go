package docker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/guestbin"
)

// Prepare implements driver.Driver.
func (c *conn) Prepare(ctx context.Context, req driver.ImageRequest) (driver.Image, error) {
	img, err := c.pin(ctx, req)
	if err == nil {
		c.image, c.workdir, c.volumes = img.ID, img.Workdir, img.Volumes
		c.guest, err = guestbin.Load(img.Arch)
	}
	if err == nil {
		err = c.prepareGuest(ctx, img)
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
	found, err := c.findImage(ctx, req)
	if err != nil && !errdefs.IsNotFound(err) {
		return driver.Image{}, c.explain(err)
	}
	missing := err != nil || !fits(found, req.Platform) || !hasVariant(found, req.Platform)
	if req.Pull == "always" || req.Pull == "missing" && missing {
		if err := c.pull(ctx, req); err != nil {
			return driver.Image{}, fmt.Errorf("pull: %w", err)
		}
		found, err = c.findImage(ctx, req)
		missing = false // the engine chose the variant that suits
	}
	switch {
	case errdefs.IsNotFound(err):
		return driver.Image{}, fmt.Errorf("%s, and --pull is %s", strings.TrimSuffix("not on the engine for "+req.Platform, " for "), req.Pull)
	case err != nil:
		return driver.Image{}, c.explain(err)
	case !fits(found, req.Platform) && c.containerdStore && !c.inspectsPlatforms():
		return driver.Image{}, fmt.Errorf("the engine shows only its %s/%s variant, not %s: name that one by its digest, or upgrade to Docker 28.1",
			found.Os, found.Architecture, req.Platform)
	case missing, !fits(found, req.Platform):
		return driver.Image{}, fmt.Errorf("it is for %s, not %s", path.Join(found.Os, found.Architecture, found.Variant), req.Platform)
	case found.Os != "linux":
		return driver.Image{}, fmt.Errorf("it is for %s, not linux", found.Os)
	}
	if c.containerdStore {
		c.platform = &ocispec.Platform{OS: found.Os, Architecture: found.Architecture, Variant: found.Variant}
	}
	if c.containerdStore && len(found.RepoTags) > 0 || driver.IsBuilt(req.Ref) { // an image with no tag would go with ours
		err = c.hold(ctx, found.ID)
	}
	return describeImage(found), err
}

func describeImage(found image.InspectResponse) driver.Image {
	img := driver.Image{ID: found.ID, OS: found.Os, Arch: found.Architecture}
	if config := found.Config; config != nil {
		img.Env, img.User, img.Workdir, img.Entrypoint, img.Cmd = config.Env, config.User, config.WorkingDir, config.Entrypoint, config.Cmd
		img.OnBuild = len(config.OnBuild) > 0
		for _, dir := range slices.Sorted(maps.Keys(config.Volumes)) {
			img.Volumes = append(img.Volumes, path.Join("/", dir))
		}
		if config.Healthcheck != nil {
			img.Healthcheck = healthCommand(config.Healthcheck.Test)
		}
	}
	return img
}

func healthCommand(test []string) []string {
	switch {
	case len(test) < 2:
		return nil
	case test[0] == "CMD-SHELL":
		return []string{"/bin/sh", "-c", test[1]}
	}
	return test[1:]
}

// inspectsPlatforms reports whether the engine can describe one platform of several that a tag holds.
func (c *conn) inspectsPlatforms() bool {
	return c.containerdStore && versions.GreaterThanOrEqualTo(c.api.ClientVersion(), "1.49")
}

// findImage describes req's variant of the image, under the id of the whole.
func (c *conn) findImage(ctx context.Context, req driver.ImageRequest) (image.InspectResponse, error) {
	ask := func(ref string, options ...client.ImageInspectOption) (image.InspectResponse, error) {
		return inspect(ctx, func(ctx context.Context, ref string) (image.InspectResponse, error) {
			return c.api.ImageInspect(ctx, ref, options...)
		}, ref)
	}
	whole, err := ask(req.Ref)
	if err != nil || req.Platform == "" || !c.inspectsPlatforms() {
		return whole, err
	}
	found, err := ask(whole.ID, client.ImageInspectWithPlatform(new(platforms.MustParse(req.Platform)))) // Prepare has parsed it
	found.ID = whole.ID                                                                                  // no container can be made from a variant's own
	return found, err
}

// fits reports whether img is for platform, which is empty or OS/ARCH[/VARIANT].
func fits(img image.InspectResponse, platform string) bool {
	return platform == "" || strings.HasPrefix(platform+"/", img.Os+"/"+img.Architecture+"/")
}

// hasVariant reports whether img is the variant that platform names, if it names one.
func hasVariant(img image.InspectResponse, platform string) bool {
	base := map[string]string{"amd64": "v1", "arm64": "v8"}[img.Architecture]
	return strings.Count(platform, "/") < 2 || path.Base(platform) == cmp.Or(img.Variant, base)
}

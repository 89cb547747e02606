package docker

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/volume"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// This file implements driver.Builder.

// A state folder's use of a built image is on record as an empty volume, with
// these labels and those of a claim's owner.
const (
	useVolumePrefix = "warmpool-uses-"
	labelUses       = driver.LabelPrefix + "uses"
)

func (c *conn) FindImage(ctx context.Context, ref string) (driver.Image, error) {
	found, err := c.findImage(ctx, driver.ImageRequest{Ref: ref})
	if errdefs.IsNotFound(err) {
		return driver.Image{}, nil
	}
	img := describeImage(found)
	img.OnBuild = img.OnBuild || c.podman // which does not tell
	return img, c.explain(err)
}

func (c *conn) TagImage(ctx context.Context, ref, tag string) error {
	return c.explain(c.api.ImageTag(ctx, ref, tag))
}

func (c *conn) UntagImage(ctx context.Context, tag string) error {
	_, err := c.api.ImageRemove(ctx, tag, image.RemoveOptions{PruneChildren: true})
	return c.explain(err)
}

// BuildCommand leaves a remote engine that was found as docker finds it to be found
// so again, with its context's certificates.
func (c *conn) BuildCommand() (args, env []string) {
	switch {
	case c.podman:
		return []string{"podman", "--url=" + c.info.Endpoint, "build", "--format=docker"}, nil
	case c.info.Remote && !c.named:
		return []string{"docker", "build"}, nil
	}
	return []string{"docker", "build"}, []string{"DOCKER_HOST=" + c.info.Endpoint, "DOCKER_CONTEXT="}
}

var plainUser = regexp.MustCompile(`^[\w.@:-]+$`)

// Commit puts back what the container had of the guest's. Only a Dockerfile's
// syntax does that on every engine.
func (c *conn) Commit(ctx context.Context, id string, base driver.Image, tag string) error {
	entrypoint, _ := json.Marshal(append([]string{}, base.Entrypoint...)) // strings cannot fail
	cmd, _ := json.Marshal(append([]string{}, base.Cmd...))
	changes := []string{"ENTRYPOINT " + string(entrypoint), "CMD " + string(cmd)}
	if plainUser.MatchString(base.User) {
		changes = append(changes, "USER "+base.User)
	} else if base.User != "" {
		return fmt.Errorf("the image's USER %q cannot be kept: use --dockerfile", base.User)
	}
	repository, version, _ := strings.Cut(tag, ":")
	// A paused guest would be given up for lost.
	query := url.Values{"container": {id}, "repo": {repository}, "tag": {version}, "pause": {"false"}, "changes": {strings.Join(changes, "\n")}}
	if err := c.request(ctx, http.MethodPost, "/commit?"+query.Encode(), struct{}{}, nil); err != nil {
		return fmt.Errorf("commit the image: %w", c.explain(err))
	}
	return nil
}

func (c *conn) MarkUse(ctx context.Context, tag string, by driver.Owner) error {
	labels := map[string]string{labelUses: tag, labelClaimMachine: by.Machine, labelClaimFolder: by.Folder}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", labels))
	return c.explain(c.ensureVolume(ctx, fmt.Sprintf("%s%x", useVolumePrefix, sum[:12]), labels))
}

func (c *conn) PruneImages(ctx context.Context, needs func(string, driver.Owner) bool) (removed int, err error) {
	if err := c.pruneHolds(ctx); err != nil {
		return 0, err
	}
	images, imagesErr := c.api.ImageList(ctx, image.ListOptions{})
	containers, containersErr := c.api.ContainerList(ctx, container.ListOptions{All: true})
	uses, usesErr := c.api.VolumeList(ctx, volume.ListOptions{Filters: filters.NewArgs(filters.Arg("label", labelUses))})
	if err := errors.Join(imagesErr, containersErr, usesErr); err != nil {
		return 0, fmt.Errorf("list what uses the images: %w", c.explain(err))
	}
	for _, found := range images {
		tags := shortTags(found)
		if slices.ContainsFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, holdRepository+":") }) ||
			slices.ContainsFunc(containers, func(user container.Summary) bool { return sameID(user.ImageID, found.ID) }) {
			continue
		}
		for _, tag := range tags {
			marks := slices.DeleteFunc(slices.Clone(uses.Volumes), func(mark *volume.Volume) bool { return mark.Labels[labelUses] != tag })
			needed := slices.ContainsFunc(marks, func(mark *volume.Volume) bool { return needs(tag, parseClaim(mark.Labels).Owner) })
			if !driver.IsBuilt(tag) || needed {
				continue
			}
			_, refusal := c.api.ImageRemove(ctx, tag, image.RemoveOptions{PruneChildren: true})
			if errdefs.IsConflict(refusal) || errdefs.IsNotFound(refusal) { // it has come into use, or another prune was first
				continue
			} else if refusal != nil {
				return removed, fmt.Errorf("remove %s: %w", tag, c.explain(refusal))
			}
			removed++
			for _, mark := range marks {
				err = errors.Join(err, c.removeVolume(ctx, mark.Name))
			}
		}
	}
	return removed, err
}

// shortTags drops what Podman puts before a name that has no registry.
func shortTags(found image.Summary) (tags []string) {
	for _, tag := range found.RepoTags {
		tags = append(tags, strings.TrimPrefix(strings.TrimPrefix(tag, "localhost/"), "docker.io/library/"))
	}
	return tags
}

func sameID(a, b string) bool {
	return strings.TrimPrefix(a, "sha256:") == strings.TrimPrefix(b, "sha256:")
}

package docker

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// Podman serves Docker's API by turning each request into its own command-line
// options. This file makes up for what is lost or added on the way.

// createOnPodman creates a container whose environment has nothing of Podman's
// own. Docker's client cannot send the field that asks for that.
func (c *conn) createOnPodman(ctx context.Context, name string, config *container.Config, host *container.HostConfig) error {
	if err := c.adaptToPodman(ctx, host); err != nil {
		return err
	}
	// Podman gives HOSTNAME to PID 1, but not to the guest of another user.
	config.Env = append([]string{"HOSTNAME=" + config.Hostname}, config.Env...)
	return c.request(ctx, http.MethodPost, "/containers/create?name="+name, struct {
		*container.Config
		HostConfig  *container.HostConfig
		UnsetEnvAll bool
	}{config, host, true}, nil)
}

// adaptToPodman rewrites the mounts so that Podman does with them what Docker would.
func (c *conn) adaptToPodman(ctx context.Context, host *container.HostConfig) error {
	if err := checkPodmanPaths(host); err != nil {
		return err
	}
	if host.ReadonlyRootfs {
		sealPodmanTmpfs(host)
	}

	// Podman drops a mount's VolumeOptions, so the volume gets its labels from a
	// call of its own, and NoCopy from the older syntax.
	var rest []mount.Mount
	for _, m := range host.Mounts {
		if m.Type != mount.TypeVolume || m.Source == "" {
			rest = append(rest, m)
			continue
		}
		if labels := m.VolumeOptions.Labels; labels[driver.LabelOwner] != placeholderOwner {
			if err := c.ensureVolume(ctx, m.Source, labels); err != nil {
				return err
			}
		}
		bind := m.Source + ":" + m.Target + ":nocopy"
		if m.ReadOnly {
			bind += ",ro"
		}
		host.Binds = append(host.Binds, bind)
	}
	host.Mounts = rest
	return nil
}

func (c *conn) ensureVolume(ctx context.Context, name string, labels map[string]string) error {
	if _, err := c.api.VolumeCreate(ctx, volume.CreateOptions{Name: name, Labels: labels}); err != nil {
		if _, inspectErr := c.api.VolumeInspect(ctx, name); inspectErr != nil { // else another host won
			return fmt.Errorf("create the volume %s: %w", name, err)
		}
	}
	return nil
}

// hasKeepID reports whether a container was made with [driver.Plan.KeepID], which
// only Podman's own API shows.
func (c *conn) hasKeepID(ctx context.Context, id string) (bool, error) {
	var found struct {
		HostConfig struct{ IDMappings *struct{ UIDMap []string } }
	}
	err := c.request(ctx, http.MethodGet, "/libpod/containers/"+id+"/json", nil, &found)
	return found.HostConfig.IDMappings != nil && len(found.HostConfig.IDMappings.UIDMap) > 0, c.explain(err)
}

// checkPodmanPaths refuses a path that Podman would read as further options.
// One of those could name a source that the policy never judged.
func checkPodmanPaths(host *container.HostConfig) error {
	check := func(path, separators string) error {
		if i := strings.IndexAny(path, separators); i >= 0 {
			return fmt.Errorf("cannot mount %q on Podman, which takes %q for a separator: choose a path without it", path, path[i:i+1])
		}
		return nil
	}
	for _, m := range host.Mounts {
		for _, path := range []string{m.Source, m.Target} {
			if err := check(path, ",\"\r\n"); err != nil {
				return err
			}
		}
	}
	for path := range host.Tmpfs {
		if err := check(path, ":"); err != nil {
			return err
		}
	}
	return nil
}

// sealPodmanTmpfs takes the places where Podman would add a writable tmpfs with
// no size to a read-only root. They keep the image's files.
func sealPodmanTmpfs(host *container.HostConfig) {
	if host.Tmpfs == nil {
		host.Tmpfs = map[string]string{}
	}
	for _, path := range []string{"/run", "/var/tmp"} {
		_, scratch := host.Tmpfs[path]
		if !scratch && !slices.ContainsFunc(host.Mounts, func(m mount.Mount) bool { return m.Target == path }) {
			host.Tmpfs[path] = "ro"
		}
	}
}

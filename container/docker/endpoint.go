package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// minAPIVersion is that of Docker 20.10 and of Podman 4.
const minAPIVersion = "1.41"

var errNotPodman = errors.New("it is not Podman")

// endpoint is where an engine was found.
type endpoint struct {
	host   string
	remote bool // it does not see this machine's files
}

// connect returns a client that has agreed on an API version with the first
// engine that answers. With podman, no other kind of engine will do.
func connect(ctx context.Context, host string, podman bool, known sockets) (*client.Client, endpoint, error) {
	list, err := candidates(host, podman, known)
	if err != nil {
		return nil, endpoint{}, err
	}
	var looked strings.Builder
	for _, c := range list {
		api, err := c.newClient()
		if err != nil {
			return nil, endpoint{}, fmt.Errorf("engine address %s: %w", c, err)
		}
		ping, err := api.Ping(ctx)
		if err == nil {
			if err = agree(ctx, api, ping, podman); err == nil {
				return api, endpoint{c.host, !c.local()}, nil
			}
		}
		api.Close()
		passOver := c.mayBeDocker && errors.Is(err, errNotPodman)
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil, endpoint{}, context.Canceled
		}
		if _, unfit := errors.AsType[unfitError](err); unfit && !passOver {
			return nil, endpoint{}, fmt.Errorf("the engine at %s: %w", c, err)
		}
		fmt.Fprintf(&looked, "\n  %s: %s", c, c.diagnose(err))
		if c.source != "" && !passOver || ctx.Err() != nil {
			break
		}
	}
	remedy := "start Docker or Podman, or set DOCKER_HOST"
	if podman {
		remedy = "run `systemctl --user start podman.socket` or `podman machine start`, or set CONTAINER_HOST"
	}
	return nil, endpoint{}, fmt.Errorf("%w: %s; looked at:%s", driver.ErrUnavailable, remedy, &looked)
}

// unfitError is about an engine that answers but cannot be used. Waiting does not help.
type unfitError struct{ error }

func (e unfitError) Unwrap() error { return e.error }

// agree settles on the newest API version that both sides know, unless
// DOCKER_API_VERSION names one. It makes a request only if ping leaves a doubt.
func agree(ctx context.Context, api *client.Client, ping types.Ping, podman bool) error {
	if ping.APIVersion == "" {
		return errors.New("what answers there is not a container engine")
	}
	if versions.LessThan(ping.APIVersion, minAPIVersion) {
		return unfitError{fmt.Errorf("its API version is %s, and warmpool needs %s: upgrade to Docker 20.10, Podman 4 or later", ping.APIVersion, minAPIVersion)}
	}
	api.NegotiateAPIVersionPing(ping)
	ours := api.ClientVersion()
	if versions.LessThan(ours, minAPIVersion) {
		return unfitError{fmt.Errorf("DOCKER_API_VERSION is %s, and warmpool needs %s or later", ours, minAPIVersion)}
	}
	if !podman && ours == ping.APIVersion {
		return nil
	}
	version, err := api.ServerVersion(ctx)
	switch {
	case errdefs.IsInvalidArgument(err):
		return unfitError{fmt.Errorf("it speaks API version %s and refuses %s: upgrade warmpool, or set DOCKER_API_VERSION=%[1]s to try that one: %[3]s", ping.APIVersion, ours, err.Error())}
	case err == nil && podman && !isPodman(version):
		return unfitError{errNotPodman}
	}
	return err
}

func isPodman(version types.Version) bool {
	return slices.ContainsFunc(version.Components, func(part types.ComponentVersion) bool {
		return strings.HasPrefix(part.Name, "Podman")
	})
}

// diagnose says why c did not answer. The API client has one text for most causes.
func (c candidate) diagnose(err error) string {
	if socket, ok := strings.CutPrefix(c.host, "unix://"); ok {
		_, statErr := os.Stat(socket)
		switch {
		case errors.Is(statErr, fs.ErrNotExist):
			return "no such socket"
		case errors.Is(statErr, fs.ErrPermission), errors.Is(err, fs.ErrPermission):
			return "permission denied: join the group that owns the socket (for Docker, " +
				"`sudo usermod -aG docker $USER`, then log in again), or run a rootless engine"
		}
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "no answer in time"
	case strings.HasPrefix(err.Error(), "Cannot connect to the Docker daemon"):
		return "nothing is listening"
	default:
		return strings.TrimSpace(err.Error())
	}
}

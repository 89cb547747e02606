package docker

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/docker/docker/client"

	"github.com/warmpool/warmpool/internal/driver"
)

// endpoint is where an engine was found.
type endpoint struct {
	host   string
	remote bool // it does not see this machine's files
}

// connect returns a client that has agreed on an API version with the engine.
func connect(ctx context.Context, host string) (*client.Client, endpoint, error) {
	host = cmp.Or(host, os.Getenv(client.EnvOverrideHost), client.DefaultDockerHost)
	at := endpoint{host, !strings.HasPrefix(host, "unix://") && !strings.HasPrefix(host, "npipe://")}
	api, err := client.NewClientWithOpts(client.WithTLSClientConfigFromEnv(), client.WithHost(host))
	if err != nil {
		return nil, at, fmt.Errorf("engine address %q: %w", host, err)
	}
	ping, err := api.Ping(ctx)
	if err != nil {
		api.Close()
		return nil, at, fmt.Errorf("%w: looked at %s; start Docker, or set DOCKER_HOST: %w", driver.ErrUnavailable, host, err)
	}
	api.NegotiateAPIVersionPing(ping)
	return api, at, nil
}

package docker

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/client"

	"github.com/warmpool/warmpool/internal/driver"
	"github.com/warmpool/warmpool/internal/guestbin"
)

// openTimeout bounds the first contact with an engine that hangs.
const openTimeout = 20 * time.Second

// Engine is Docker or Podman. The zero value finds it as the docker command does.
type Engine struct {
	// Host is the engine's address, such as "unix:///var/run/docker.sock".
	Host string
	// Runtime names one of the engine's OCI runtimes. Empty means its default.
	Runtime string
	// Podman accepts no other engine, and looks only where Podman is: at Host,
	// CONTAINER_HOST, DOCKER_HOST if that is a Podman, then Podman's own sockets.
	Podman bool
}

// conn is a [driver.Driver].
type conn struct {
	api     *client.Client
	info    driver.Info
	runtime string
	podman  bool

	guest    guestbin.Build // set by Prepare
	vacant   atomic.Bool    // Plan.Vacant has been checked
	delivery sync.Mutex     // held while the guest is copied to the engine
}

// Open implements container.Engine.
func (e Engine) Open(ctx context.Context) (driver.Driver, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	api, at, err := connect(ctx, e.Host, e.Podman, wellKnownSockets())
	if err != nil {
		return nil, err
	}
	c := &conn{api: api, runtime: e.Runtime, info: driver.Info{Name: "docker", Endpoint: at.host, Remote: at.remote}}
	if err := c.describe(ctx, at); err != nil {
		api.Close()
		return nil, err
	}
	return c, nil
}

func (c *conn) describe(ctx context.Context, at endpoint) error {
	info, err := c.api.Info(ctx)
	if err != nil {
		return fmt.Errorf("describe the engine: %w", c.explain(err))
	}
	if info.OSType != "linux" {
		return fmt.Errorf("the engine at %s runs %s containers: switch it to Linux ones", c.info.Endpoint, info.OSType)
	}
	c.info.Version, c.info.CPUs, c.info.Memory = info.ServerVersion, info.NCPU, info.MemTotal
	if !at.docker { // the question makes an engine run several programs
		version, err := c.api.ServerVersion(ctx)
		if err != nil {
			return fmt.Errorf("ask for the engine's version: %w", c.explain(err))
		}
		c.podman = isPodman(version)
	}
	if c.podman {
		// Podman looks for its detach keys in an exec's stdin, with or without a terminal.
		c.info.Name, c.info.EscapeInput = "podman", true
	}
	if socket, ok := strings.CutPrefix(c.info.Endpoint, "unix://"); ok {
		c.info.Private = append(c.info.Private, socket)
	}
	if info.DockerRootDir != "" {
		c.info.Private = append(c.info.Private, info.DockerRootDir)
	}
	return nil
}

func (c *conn) Info() driver.Info { return c.info }

func (c *conn) Close() error { return c.api.Close() }

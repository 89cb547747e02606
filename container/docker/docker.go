package docker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/guestbin"
)

// openTimeout bounds the first contact with an engine that hangs.
const openTimeout = 20 * time.Second

// Engine is Docker or Podman. The zero value finds it as the docker command does.
type Engine struct {
	// Host is the engine's address, such as "unix:///var/run/docker.sock".
	Host string
	// Runtime names one of the engine's OCI runtimes. Empty means its default.
	// Podman's API cannot choose one, so there any but the default is refused.
	Runtime string
	// Podman accepts no other engine, and looks only where Podman is: at Host,
	// CONTAINER_HOST, DOCKER_HOST if that is a Podman, then Podman's own sockets.
	Podman bool
}

var _ interface {
	driver.Diagnoser
	driver.Surveyor
	driver.Claimer
	driver.Unpauser
	driver.HostDetector
} = (*conn)(nil)

// conn is a [driver.Driver].
type conn struct {
	api     *client.Client
	info    driver.Info
	runtime string
	cleaner *driver.Cleaner

	// describe sets these.
	podman          bool
	gVisor          bool   // the runtime seems to be that
	containerdStore bool   // a tag may hold several platforms, and an image goes with its last tag
	unconfined      bool   // the engine applies no seccomp profile unless asked to
	selinuxLevel    string // what this driver's containers share, for a mount with Z

	// Prepare sets these.
	image    string // its id
	guest    guestbin.Build
	platform *ocispec.Platform // nil if the image's id says it all
	release  func()            // lets go of the image, if it is held

	vacant       atomic.Bool  // Plan.Vacant has been checked
	slowestStart atomic.Int64 // a time.Duration
	refused      sync.Map     // its keys are the indexes of the optional settings that the engine cannot apply
	delivery     sync.Mutex   // held while the guest is copied to the engine
}

// Open implements container.Engine.
func (e Engine) Open(ctx context.Context) (driver.Driver, error) {
	finding, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	api, at, err := connect(finding, e.Host, e.Podman, wellKnownSockets())
	if err != nil {
		return nil, err
	}
	c := &conn{api: api, runtime: e.Runtime, cleaner: driver.NewCleaner(at.host), info: driver.Info{Name: "docker", Endpoint: at.host, Remote: at.remote}}
	if err := c.describe(ctx); err != nil {
		api.Close()
		return nil, err
	}
	return c, nil
}

func (c *conn) Info() driver.Info { return c.info }

func (c *conn) Ping(ctx context.Context) error {
	_, err := c.api.Ping(ctx)
	return c.explain(err)
}

func (c *conn) Close() error {
	if c.release != nil {
		c.release()
	}
	return errors.Join(c.cleaner.Close(), c.api.Close())
}

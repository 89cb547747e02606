package docker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/client"
	"github.com/google/uuid"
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
	driver.Builder
	driver.Diagnoser
	driver.Examiner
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
	named   bool // Engine.Host was given
	cleaner *driver.Cleaner

	// describe sets these.
	podman          bool
	gVisor          bool   // the runtime seems to be that
	containerdStore bool   // a tag may hold several platforms, and an image goes with its last tag
	unconfined      bool   // the engine applies no seccomp profile unless asked to
	selinuxLevel    string // what this driver's containers share, for a mount with Z

	// Prepare sets these.
	image    string   // its id
	workdir  string   // its WORKDIR
	volumes  []string // its VOLUMEs
	guest    guestbin.Build
	platform *ocispec.Platform // nil if the image's id says it all
	release  func()            // lets go of the image, if it is held

	seedVolume string
	seeding    chan struct{} // held while it is looked at or filled
	seeded     atomic.Bool   // it may exist

	filledAccounts sync.Map // when each volume that has been looked into was made, by its name

	vacant       atomic.Bool  // Plan.Vacant has been checked
	slowestStart atomic.Int64 // a time.Duration
	refused      sync.Map     // its keys are the indexes of the optional settings that the engine cannot apply
	delivery     sync.Mutex   // held while a file is published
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
	c.named, c.seedVolume, c.seeding = e.Host != "", seedVolumePrefix+uuid.NewString(), make(chan struct{}, 1)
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
	c.removeSeeds()
	if c.release != nil {
		c.release()
	}
	return errors.Join(c.cleaner.Close(), c.api.Close())
}

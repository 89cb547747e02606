package container

import (
	"context"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// Engine names what runs containers, with its options: a value from one of
// this package's subpackages, such as docker.Engine{}. It holds no connection,
// so it can be shared and needs no closing.
type Engine interface {
	// Open is for warmpool's own use. What it returns is not part of the API.
	Open(ctx context.Context) (driver.Driver, error)
}

// Info describes an engine, and what it made of a [Spec].
type Info struct {
	Engine   string // "docker", "podman", …
	Version  string
	Endpoint string // where the engine was found
	Cluster  bool   // containers run on many machines
	CPUs     int    // of the engine's machine; 0 for a cluster
	Memory   int64  // of the engine's machine, in bytes; 0 if unknown

	ImageID  string // on a cluster, that of the first pod's image, and empty until then
	Platform string // of the image, such as "linux/amd64"; for a cluster, it may be just "linux"
	Spec     Spec   // with its defaults filled in, and those that the image gives

	// Entrypoint, Cmd and Healthcheck are the image's. A cluster does not tell them.
	Entrypoint, Cmd, Healthcheck []string
}

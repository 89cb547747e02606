package api

import "context"

// Leases lends clean containers for longer than one job.
type Leases interface {
	Sandboxes

	Acquire(ctx context.Context, options LeaseOptions) (Lease, error)
	// KeepAlive puts off a lease's idle timeout, as any call does.
	KeepAlive(ctx context.Context, id string) error
	Release(id string) error
}

// LeaseOptions name a pool of the server, or ask for one of an image on demand.
type LeaseOptions struct {
	Pool  string `json:"pool,omitzero"`
	Image string `json:"image,omitzero"`
}

// Lease describes a lease.
type Lease struct {
	ID            string `json:"id"`
	Container     string `json:"container"`
	Workdir       string `json:"workdir"`
	IdleTimeoutMS int64  `json:"idle_timeout_ms,omitzero" doc:"How long it lasts without a call; absent if for ever."`

	Entrypoint  []string `json:"entrypoint,omitempty" doc:"The image's ENTRYPOINT, which is not started."`
	Cmd         []string `json:"cmd,omitempty" doc:"The image's CMD, which is not started."`
	Healthcheck []string `json:"healthcheck,omitempty" doc:"The command of the image's HEALTHCHECK, which is not run."`
}

package pool

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/security"
)

// Config describes a pool. The zero value works. A zero limit or duration
// means its default and a negative one no limit, except for MinIdle.
type Config struct {
	// Spec describes every container of the pool.
	Spec container.Spec
	// Engine runs the containers. Nil means Docker, found as its CLI finds it.
	Engine container.Engine
	// Policy judges Spec and every command.
	Policy security.Policy

	// MinIdle containers are kept warm, as far as MaxSize allows.
	MinIdle int
	// MaxSize bounds the containers, counting those that are being created or
	// removed. Only [Pool.Update] can pass it. The default is twice the engine's CPUs, within its memory, or 8 on a cluster.
	MaxSize int
	// AcquireTimeout bounds the wait for a free slot, but not the start of a
	// container in it. The default is 30 seconds.
	AcquireTimeout time.Duration
	// MaxWaiting bounds the callers who wait for another's lease to end. One more gets
	// [ErrExhausted] at once. The default is no limit; for none at all, use [Pool.TryAcquire].
	MaxWaiting int

	// IdleTimeout destroys an unused container above MinIdle.
	// The default is 5 minutes.
	IdleTimeout time.Duration
	// MaxLifetime destroys an older container once it is not lent. Each one
	// gets up to a tenth less, so that they do not all go at once.
	// The default is an hour.
	MaxLifetime time.Duration
	// MaxUses destroys a container after that many leases. The default is no limit.
	MaxUses int
	// Reuse says what happens between two leases. Empty means [ReuseReset].
	Reuse Reuse

	// LeaseIdleTimeout ends a lease that had no call in progress for that long.
	// The default is 15 minutes.
	LeaseIdleTimeout time.Duration
	// LeaseLifetime ends a lease whatever it is doing. The default is 24 hours.
	LeaseLifetime time.Duration
	// CommandTimeout replaces a zero [container.Cmd.Timeout].
	// The default is [container.DefaultTimeout].
	CommandTimeout time.Duration

	// OnPull, if set, is called from one goroutine while [New] pulls the image.
	OnPull func(container.PullProgress)
	// BuildOutput, if set, gets the output of the Spec's Dockerfile and Setup as it comes.
	BuildOutput io.Writer
	// Logger receives the pool's events. They never hold environment values,
	// arguments or file contents. The zero value is silent. The events of a lease
	// and a command go to their context's logger instead, if zerolog's WithContext has set one.
	Logger zerolog.Logger
	// Tracer, if set, is told of each wait for a container and of each command.
	Tracer Tracer

	onDemand bool // its Spec was written for another image
}

// Reuse says what happens to a container between two leases.
type Reuse string

// The values of [Config.Reuse].
const (
	// ReuseReset resets the container, and destroys it if that fails.
	ReuseReset Reuse = "reset"
	// ReuseNever destroys it. Choose this for tenants who are hostile to each
	// other: counters of the kernel, such as the next pid, survive a reset.
	ReuseNever Reuse = "never"
)

const defaultAcquireTimeout = 30 * time.Second

// withDefaults fills in all but MaxSize, which depends on the engine.
func (c Config) withDefaults() (Config, error) {
	if c.Engine == nil {
		c.Engine = docker.Engine{}
	}
	c.AcquireTimeout = cmp.Or(c.AcquireTimeout, defaultAcquireTimeout)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 5*time.Minute)
	c.MaxLifetime = cmp.Or(c.MaxLifetime, time.Hour)
	c.LeaseIdleTimeout = cmp.Or(c.LeaseIdleTimeout, 15*time.Minute)
	c.LeaseLifetime = cmp.Or(c.LeaseLifetime, 24*time.Hour)
	c.CommandTimeout = cmp.Or(c.CommandTimeout, container.DefaultTimeout)
	c.Reuse = cmp.Or(c.Reuse, ReuseReset)

	switch {
	case c.Reuse != ReuseReset && c.Reuse != ReuseNever:
		return c, fmt.Errorf("reuse %q: want %q or %q", c.Reuse, ReuseReset, ReuseNever)
	case c.MinIdle < 0:
		return c, fmt.Errorf("min idle %d: want 0 or more", c.MinIdle)
	case c.MaxSize > 0 && c.MinIdle > c.MaxSize:
		return c, fmt.Errorf("min idle %d is above max size %d", c.MinIdle, c.MaxSize)
	}
	return c, nil
}

// defaultMaxSize is twice the engine's CPUs, but no more than fit in its
// memory and no fewer than MinIdle.
func defaultMaxSize(info container.Info, minIdle int) int {
	const onACluster = 8
	size := 2 * info.CPUs
	if info.Cluster {
		size = onACluster
	}
	if each := info.Spec.Memory; each > 0 && info.Memory > 0 {
		size = min(size, int(info.Memory/each))
	}
	return max(size, minIdle, 1)
}

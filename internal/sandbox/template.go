package sandbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/egress"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

// Blueprint is a container's Spec, translated for each of its readers.
type Blueprint struct {
	Plan         driver.Plan       // the engine makes this,
	Setup        wire.Setup        // the guest is told this,
	Want         security.Boundary // and what it measures is held against this,
	AllowMissing []string          // but for these gaps.

	// Revise makes it anew, for an image that is not as [driver.Plan.Vacant] assumed.
	Revise func(context.Context) (*Blueprint, error)

	// Image is spelled as in the Spec, and User as there or in the image.
	Image, User string
	// Policy judges each command.
	Policy security.Policy
	// CommandEnv is what any user's commands get over the image's environment.
	CommandEnv map[string]string
	// Gate says where the tunnels may lead.
	Gate egress.Gate
}

// Template makes identical containers. It is safe for concurrent use.
type Template struct {
	driver    driver.Driver
	blueprint atomic.Pointer[Blueprint] // it changes at most once, before any container has started
	revising  sync.Mutex
	logger    zerolog.Logger

	stranded sync.Map // its keys are containers that the engine was not there to remove
}

// NewTemplate takes over d, which has prepared the image of b.
func NewTemplate(d driver.Driver, b *Blueprint, logger zerolog.Logger) *Template {
	t := &Template{driver: d, logger: logger}
	t.blueprint.Store(b)
	return t
}

// Driver returns the connection to the engine, which ends with Close.
func (t *Template) Driver() driver.Driver { return t.driver }

// Blueprint returns what the containers are made from. It must not be changed.
func (t *Template) Blueprint() *Blueprint { return t.blueprint.Load() }

// Start returns a running container whose boundary has been verified. Nothing is
// left behind on any error. ctx covers only this call.
func (t *Template) Start(ctx context.Context) (*Container, error) {
	b := t.Blueprint()
	c, err := t.start(ctx, b)
	if !errors.Is(err, driver.ErrOccupied) {
		return c, err
	}
	if err := t.revise(ctx, b); err != nil {
		return nil, err
	}
	return t.start(ctx, t.Blueprint())
}

func (t *Template) revise(ctx context.Context, assumed *Blueprint) error {
	t.revising.Lock()
	defer t.revising.Unlock()
	if t.Blueprint() != assumed {
		return nil
	}
	b, err := assumed.Revise(ctx)
	if err == nil {
		t.blueprint.Store(b)
	}
	return err
}

// start tries a second container if the first one's stream ends without a word. Nothing
// has run in it, and a fault that lasts shows again.
func (t *Template) start(ctx context.Context, b *Blueprint) (*Container, error) {
	c, err := t.startOnce(ctx, b)
	if errors.Is(err, wire.ErrSilent) && !errors.Is(err, driver.ErrUnavailable) && ctx.Err() == nil {
		t.logger.Warn().Err(err).Msg("a new container did not answer, so another is started")
		return t.startOnce(ctx, b)
	}
	return c, err
}

func (t *Template) startOnce(ctx context.Context, b *Blueprint) (*Container, error) {
	sources, err := statSources(b.Plan.Mounts)
	if err != nil {
		return nil, fmt.Errorf("start a container: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, wire.StartTimeout, startTimeoutError{})
	defer cancel()
	begun := time.Now()
	id, err := t.create(ctx, &b.Plan)
	if t.driver.Info().Cluster {
		begun = time.Now() // until now, the pod was waiting for a node and its image
	}
	if err != nil {
		return nil, fmt.Errorf("start a container: %w", t.blameDelay(err, time.Since(begun)))
	}
	c := newContainer(t, b, id)
	if err := c.connect(ctx, sources, begun); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// blameDelay makes a start that failed very late match [driver.ErrUnavailable]. An
// engine that was frozen wakes to find that its own timeouts, or the new guest's
// wait for a stream, have run out, and reports that as any other failure.
func (t *Template) blameDelay(err error, took time.Duration) error {
	if took < wire.FirstLinger || errors.Is(err, driver.ErrUnavailable) || errors.Is(err, driver.ErrFilesGone) ||
		errors.Is(err, driver.ErrOccupied) || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%w: %s answered after %v: %w", driver.ErrUnavailable, t.driver.Info().Endpoint, took.Round(time.Second), err)
}

// startTimeoutError is a deadline to a driver whose request it ends.
type startTimeoutError struct{}

func (startTimeoutError) Error() string {
	return fmt.Sprintf("the engine took more than %v", wire.StartTimeout)
}
func (startTimeoutError) Unwrap() error { return context.DeadlineExceeded }

// Close removes the containers that an outage left, and ends the connection to
// the engine. Close or detach the containers first.
func (t *Template) Close() error {
	t.Blueprint().Gate.Upstreams.Close()
	return errors.Join(t.removeStranded(context.Background()), t.driver.Close())
}

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

// ResetTimeout leaves time to delete a large tree from a disk.
const ResetTimeout = 20 * time.Second

var (
	// ErrLost means that a container died, stopped answering or was closed.
	ErrLost = errors.New("the container is lost")
	// ErrNotReusable means that a container cannot be brought back to its first state.
	ErrNotReusable = errors.New("the container cannot be reused")

	errClosed = errors.New("it was closed")
)

// Container is a running container. It is safe for concurrent use: any number
// of commands and file operations may be in progress at once.
type Container struct {
	template  *Template
	blueprint *Blueprint // the template's, unless it was started on a claim
	version   int        // its guest's
	id        string
	boundary  security.Boundary
	remedies  map[string]string // the engine's own, by the name of a gap

	// life ends when the container is lost or closed; its cause says why.
	life context.Context
	end  context.CancelCauseFunc

	supervisor sync.WaitGroup
	link       atomic.Pointer[link]
	calls      callTracker
	commands   sync.RWMutex // see BeginCommand; no one waits for it
	uploads    uploads
	tunnels    *tunnels      // nil if the blueprint lets nothing out
	handles    atomic.Uint64 // the last id given to a terminal or a command
	busy       chan struct{} // wakes the supervisor when a call starts

	mu     sync.Mutex // held while a guest for another user starts
	others map[User]*wire.Client

	close func() error
}

func newContainer(t *Template, b *Blueprint, id string) *Container {
	c := &Container{template: t, blueprint: b, id: id, version: wire.Version, busy: make(chan struct{}, 1), others: map[User]*wire.Client{}}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.close = sync.OnceValue(c.remove)
	return c
}

// connect opens the first stream and verifies the boundary. sources describes the
// mounts' as they were before the container was made, which began at begun.
func (c *Container) connect(ctx context.Context, sources []fs.FileInfo, begun time.Time) error {
	client, report, err := c.openGuest(ctx, "", c.blueprint.Setup)
	if err != nil {
		return fmt.Errorf("start a container: %w", c.explainSilence(ctx, err, time.Since(begun)))
	}
	c.link.Store(newLink(client))
	c.supervisor.Go(c.supervise)
	if err := c.measure(ctx, report, sources); err != nil {
		return fmt.Errorf("start a container: %w", err)
	}
	if report.PreloadError != "" {
		c.template.logger.Warn().Str("error", fmt.Sprintf("%.500s", report.PreloadError)).Msg("Python commands start cold in this image")
	}
	c.startTunnels()
	return c.verify()
}

// explainSilence adds what the engine knows to the error of a guest that never answered.
func (c *Container) explainSilence(ctx context.Context, err error, took time.Duration) error {
	_, timedOut := errors.AsType[startTimeoutError](context.Cause(ctx))
	if _, answered := errors.AsType[*wire.Error](err); answered || ctx.Err() != nil && !timedOut {
		return err
	}
	if timedOut {
		return driver.NoAnswer(c.template.driver.Info().Endpoint)
	}
	if stopped := c.template.driver.Check(ctx, c.id); stopped != nil {
		err = fmt.Errorf("%w (%w)", err, stopped)
	}
	if engine, ok := c.template.driver.(driver.Diagnoser); ok && !errors.Is(err, driver.ErrUnavailable) {
		if said := engine.Diagnose(ctx, &c.blueprint.Plan); said != "" {
			return fmt.Errorf("%s; %w", said, err)
		}
	}
	return c.template.blameDelay(err, took)
}

// openGuest dials a guest that is new, and sets it up.
func (c *Container) openGuest(ctx context.Context, user string, setup wire.Setup) (*wire.Client, *wire.Report, error) {
	client, err := c.dial(ctx, user)
	if err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { client.Fail(context.Cause(ctx)) })
	reply, err := client.Call(ctx, &wire.Request{Op: wire.OpSetup, Setup: &setup}, wire.IO{}, 0)
	switch {
	case !stop():
		err = context.Cause(ctx)
	case err != nil:
	case reply.Err != nil:
		err = reply.Err
	case reply.Report == nil:
		err = errors.New("the guest sent no report")
	default:
		return client, reply.Report, nil
	}
	client.Fail(err)
	return nil, nil, err
}

func (c *Container) dial(ctx context.Context, user string) (*wire.Client, error) {
	conn, err := c.template.driver.Dial(ctx, c.id, user)
	if err != nil {
		return nil, err
	}
	return wire.Connect(ctx, conn, c.template.driver.Info().EscapeInput)
}

// ID returns the engine's name for the container.
func (c *Container) ID() string { return c.id }

// Template returns the template that started or attached the container.
func (c *Container) Template() *Template { return c.template }

// Blueprint returns what the container was made from. It must not be changed.
func (c *Container) Blueprint() *Blueprint { return c.blueprint }

// NextHandle returns an id that no other terminal or command of the container has.
func (c *Container) NextHandle() uint64 { return c.handles.Add(1) }

// Done is closed once the container is known to be lost, or is closed.
func (c *Container) Done() <-chan struct{} { return c.life.Done() }

// Err returns nil until Done is closed, and then an error that matches
// [ErrLost] and says why.
func (c *Container) Err() error {
	if c.life.Err() == nil {
		return nil
	}
	return lost(context.Cause(c.life))
}

func lost(cause error) error { return fmt.Errorf("%w: %w", ErrLost, cause) }

// Ping makes a round trip to the guest. Unlike other calls, it returns as soon
// as ctx ends.
func (c *Container) Ping(ctx context.Context) error {
	answer := make(chan error, 1)
	go func() {
		_, err := c.Call(context.Background(), &wire.Request{Op: wire.OpPing}, wire.IO{}, 0)
		answer <- err
	}()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Resettable reports whether the guest can reset at all.
func (c *Container) Resettable() bool { return c.blueprint.Setup.Reset && !c.boundary.GVisor }

// Reset brings the container back to its first state, unless the last call did.
// No other call may be in progress. After an error it must be closed.
func (c *Container) Reset(ctx context.Context) error {
	c.mu.Lock()
	shared := len(c.others) > 0
	c.mu.Unlock()
	switch {
	case shared:
		return fmt.Errorf("%w: it ran a command for another user", ErrNotReusable)
	case !c.boundary.Isolated:
		return fmt.Errorf("%w: its engine never resets", ErrNotReusable)
	case c.boundary.GVisor:
		return fmt.Errorf("%w: a reset cannot be verified under gVisor", ErrNotReusable)
	case !c.blueprint.Setup.Reset:
		return fmt.Errorf("%w: it has a writable root or added capabilities", ErrNotReusable)
	}
	defer c.tunnels.renew(c.life)
	if _, clean := c.calls.read(); clean {
		return c.Err()
	}
	reply, err := c.Call(ctx, &wire.Request{Op: wire.OpReset}, wire.IO{}, ResetTimeout)
	if err == nil && reply.Err != nil {
		return fmt.Errorf("%w: %w", ErrNotReusable, reply.Err)
	}
	return err
}

// Close removes the container, and fails the calls in progress. It can be repeated.
// If the engine is away, the template tries again at its next Start or its Close.
func (c *Container) Close() error { return c.close() }

func (c *Container) remove() error {
	c.end(errClosed)
	c.supervisor.Wait()
	return c.template.remove(context.Background(), c.id)
}

package container

import (
	"context"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

// Container is a running container. It is safe for concurrent use: any number
// of commands and file operations may be in progress at once.
type Container sandbox.Container

func (c *Container) sandbox() *sandbox.Container { return (*sandbox.Container)(c) }

// ID returns the engine's name for the container.
func (c *Container) ID() string { return c.sandbox().ID() }

// Boundary returns what was measured when the container started.
func (c *Container) Boundary() security.Boundary { return c.sandbox().Boundary() }

// Gaps returns the parts of the boundary that are missing, and that
// [Spec.AllowMissing] waived. With no container, nothing was promised.
func (c *Container) Gaps() []security.Gap { return c.sandbox().Gaps() }

// Done is closed once the container is known to be lost, or is closed.
func (c *Container) Done() <-chan struct{} { return c.sandbox().Done() }

// Err returns nil until Done is closed, and then an error that matches
// [ErrLost] and says why.
func (c *Container) Err() error { return c.sandbox().Err() }

// Ping makes a round trip to the guest. Unlike other calls, it returns as soon
// as ctx ends.
func (c *Container) Ping(ctx context.Context) error { return c.sandbox().Ping(ctx) }

// Reset brings the container back to the state that its first command found:
// it kills every process, empties the scratch space, and verifies the rest.
// Mounts are left alone. No other call may be in progress. After an error the
// container must be closed; [ErrNotReusable] means that a check did not pass.
func (c *Container) Reset(ctx context.Context) error { return c.sandbox().Reset(ctx) }

// Terminate sends SIGTERM to every process of [Spec.User], and waits up to
// grace for them to exit. It kills nothing: follow it with Reset or Close.
func (c *Container) Terminate(ctx context.Context, grace time.Duration) error {
	_, err := c.sandbox().Call(ctx, &wire.Request{Op: wire.OpStop, Grace: grace}, wire.IO{}, max(grace, 1))
	return err
}

// KillAll kills every process that commands of [Spec.User] have left, and returns
// once it is certain that none remains. Files stay. Call it before you write what
// an earlier command must not read.
func (c *Container) KillAll(ctx context.Context) error {
	_, err := c.sandbox().Ask(ctx, &wire.Request{Op: wire.OpKillAll}, wire.IO{})
	return err
}

// Close removes the container with its scratch space, and fails the calls in
// progress. It can be repeated. If the engine cannot be reached, the error says
// so, and the container ends by itself soon after. Its [Template]
// also tries again, at its next Start or its Close.
func (c *Container) Close() error { return c.sandbox().Close() }

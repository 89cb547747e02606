package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

const (
	// While a call is in progress, the guest is pinged at this interval. Once a
	// ping is as late as that, the engine is asked about the container.
	probeInterval = time.Second
	// maxProbes ends a container that is running but silent. It counts
	// intervals, not time, so that a host that was paused blames no one.
	maxProbes = int(wire.MaxSilence / probeInterval)
	// checkTimeout bounds a question to the engine.
	checkTimeout = 5 * time.Second
)

// link is one stream to PID 1.
type link struct {
	client   *wire.Client
	replaced chan struct{} // closed once Container.link holds its successor
}

func newLink(client *wire.Client) *link { return &link{client, make(chan struct{})} }

// Call makes a call to PID 1.
func (c *Container) Call(ctx context.Context, req *wire.Request, ends wire.IO, limit time.Duration) (*wire.Reply, error) {
	if isUpload(req, ends) {
		end, err := c.beginUpload(ctx)
		if err != nil {
			return nil, err
		}
		defer end()
	}
	l := c.link.Load()
	if l.client.Err() != nil {
		c.awaitRedial(ctx, l)
		l = c.link.Load()
	}
	return c.callOn(ctx, l.client, req, ends, limit)
}

// Ask is Call with no limit, and returns the guest's error as its own.
func (c *Container) Ask(ctx context.Context, req *wire.Request, ends wire.IO) (*wire.Reply, error) {
	reply, err := c.Call(ctx, req, ends, 0)
	if err == nil && reply.Err != nil {
		return nil, reply.Err
	}
	return reply, err
}

// Violation gives up on a guest whose reply makes no sense. The error matches kind.
func (c *Container) Violation(kind error, what string) error {
	c.end(fmt.Errorf("%w: %s", wire.ErrViolation, what))
	return fmt.Errorf("%w: %w", kind, c.Err())
}

// callOn is [wire.Client.Call], but a failure of the stream matches ErrLost and
// carries the engine's explanation.
func (c *Container) callOn(ctx context.Context, client *wire.Client, req *wire.Request, ends wire.IO, limit time.Duration) (*wire.Reply, error) {
	if err := c.Err(); err != nil {
		return nil, &wire.NotSentError{Err: err}
	}
	c.calls.begin()
	select {
	case c.busy <- struct{}{}:
	default:
	}

	reply, err := client.Call(ctx, req, ends, limit)
	c.calls.end(reply != nil && reply.Clean)
	if reply != nil || client.Err() == nil {
		return reply, err
	}
	_, notSent := errors.AsType[*wire.NotSentError](err)
	if l := c.link.Load(); l.client == client && !notSent {
		c.awaitRedial(ctx, l) // by then the supervisor knows why
	}
	if err = c.Err(); err == nil {
		err = lost(client.Err())
	}
	if notSent {
		err = &wire.NotSentError{Err: err}
	}
	return nil, err
}

// awaitRedial gives a broken stream a part of the guest's linger to be replaced, or explained.
func (c *Container) awaitRedial(ctx context.Context, l *link) {
	wait := c.template.linger() / 5
	if c.boundary.GVisor || c.template.driver.Info().Cluster { // the explanation may be a command's verdict, that it ran out of memory
		wait = c.template.linger() + 2*checkTimeout
	}
	select {
	case <-l.replaced:
	case <-c.life.Done():
	case <-ctx.Done():
	case <-time.After(wait):
	}
}

// supervise owns the stream to PID 1 for the container's life. While there is
// no call it does nothing but wait.
func (c *Container) supervise() {
	for {
		l := c.link.Load()
		c.watch(l.client)
		client, err := c.redial(l.client.Err())
		if err != nil {
			c.end(err)
			l.client.Fail(context.Cause(c.life))
			return
		}
		c.link.Store(newLink(client))
		close(l.replaced)
	}
}

// watch returns when the session or the container has ended.
func (c *Container) watch(client *wire.Client) {
	var tick <-chan time.Time
	busy := c.busy
	for {
		select {
		case <-client.Done():
			return
		case <-c.life.Done():
			return
		case <-busy:
			busy, tick = nil, time.After(probeInterval)
		case <-tick:
			if running, _ := c.calls.read(); running == 0 {
				busy, tick = c.busy, nil
			} else if err := c.probe(client); err != nil {
				c.end(err)
			} else {
				tick = time.After(probeInterval)
			}
		}
	}
}

// probe returns an error if the guest will not answer.
func (c *Container) probe(client *wire.Client) error {
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		_, _ = client.Call(context.Background(), &wire.Request{Op: wire.OpPing}, wire.IO{}, 0) // watch sees a failure
	}()
	for silent, received := 0, client.Received(); silent < maxProbes; silent++ {
		select {
		case <-answered:
			return nil
		case <-c.life.Done():
			return nil
		case <-time.After(probeInterval):
		}
		if err := c.check(probeInterval); halted(err) {
			return err
		}
		if now := client.Received(); now != received { // it is slow, not dead
			silent, received = -1, now
		}
	}
	return fmt.Errorf("the guest has not answered for %v", wire.MaxSilence)
}

// halted reports whether the engine has said that the guest cannot answer.
func halted(err error) bool {
	return errors.Is(err, driver.ErrStopped) || errors.Is(err, driver.ErrPaused)
}

func (c *Container) check(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(c.life, timeout)
	defer cancel()
	return c.template.driver.Check(ctx, c.id)
}

// linger is how long a guest waits for a new stream.
func (t *Template) linger() time.Duration { return cmp.Or(t.driver.Info().Linger, wire.Linger) }

// redial replaces a stream that broke, for as long as the guest waits for one.
// A guest that broke the protocol gets no second chance.
func (c *Container) redial(cause error) (*wire.Client, error) {
	if c.life.Err() != nil || errors.Is(cause, wire.ErrViolation) {
		return nil, cmp.Or(context.Cause(c.life), cause)
	}
	ctx, cancel := context.WithTimeout(c.life, c.template.linger())
	defer cancel()
	for wait := 20 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		err := c.check(checkTimeout)
		down := errors.Is(err, driver.ErrUnavailable) && !errors.Is(err, context.DeadlineExceeded)
		if halted(err) || down && c.template.driver.Info().Linger == 0 {
			return nil, err
		}
		if err == nil {
			var client *wire.Client
			if client, err = c.dial(ctx, ""); err == nil {
				return client, nil
			}
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			if stopped := c.check(checkTimeout); halted(stopped) { // it died under the dial
				return nil, stopped
			}
			return nil, fmt.Errorf("%w, and no new one could be opened: %w", cause, err)
		}
	}
}

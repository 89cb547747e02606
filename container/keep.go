package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/warmpool/warmpool/internal/wire"
)

// This file holds what package pool builds its workspaces from.

// ErrOutdated is returned by [Template.Attach], with a container whose guest is
// of another release. Only Save, Detach and Close work on it.
var ErrOutdated = errors.New("the container's guest speaks another version of the protocol")

var errDetached = errors.New("it was detached")

// Save writes the workdir and HOME to w as one tar archive, under "workdir/" and
// "home/". It leaves out mounts, sockets and FIFOs. Commands may go on meanwhile.
func (c *Container) Save(ctx context.Context, w io.Writer) error {
	return c.moveFiles(ctx, wire.OpSave, wire.IO{Stdout: w})
}

// Restore replaces the workdir and HOME by an archive from Save. It never
// writes into a mount.
func (c *Container) Restore(ctx context.Context, r io.Reader) error {
	return c.moveFiles(ctx, wire.OpRestore, wire.IO{In: r})
}

func (c *Container) moveFiles(ctx context.Context, op wire.Op, ends wire.IO) error {
	_, err := c.ask(ctx, &wire.Request{Op: op}, ends)
	if guestErr, ok := errors.AsType[*wire.Error](err); ok && guestErr.Path != "" {
		return fmt.Errorf("%s: %w", guestErr.Path, err)
	}
	return err
}

// Fingerprint returns a number that changes when what Save would write does.
func (c *Container) Fingerprint(ctx context.Context) (uint64, error) {
	reply, err := c.ask(ctx, &wire.Request{Op: wire.OpFingerprint}, wire.IO{})
	if err != nil {
		return 0, err
	}
	return reply.Fingerprint, nil
}

// Busy reports whether any process of [Spec.User] is running.
func (c *Container) Busy(ctx context.Context) (bool, error) {
	reply, err := c.ask(ctx, &wire.Request{Op: wire.OpBusy}, wire.IO{})
	return err == nil && reply.Flag, err
}

// Keep makes the container outlive its host: only Close or [Template.Remove]
// ends it then, unless Unkeep is called. Once it has had no host for idle, or
// life from now if that is sooner, its processes are killed and its files stay.
// A negative duration is no limit.
func (c *Container) Keep(ctx context.Context, idle, life time.Duration) error {
	_, err := c.ask(ctx, &wire.Request{Op: wire.OpKeep, Keep: &wire.Keep{Idle: idle, Life: life}}, wire.IO{})
	return err
}

// Unkeep undoes Keep.
func (c *Container) Unkeep(ctx context.Context) error {
	_, err := c.ask(ctx, &wire.Request{Op: wire.OpKeep}, wire.IO{})
	return err
}

// Detach lets go of the container without removing it, and fails the calls in progress.
func (c *Container) Detach() {
	c.end(errDetached)
	c.supervisor.Wait()
}

// Attach connects to a container that was kept, by this host or an earlier one.
// The container keeps the Spec that it was made with.
func (t *Template) Attach(ctx context.Context, id string) (*Container, error) {
	ctx, cancel := context.WithTimeout(ctx, t.linger())
	defer cancel()
	if err := t.driver.Check(ctx, id); err != nil {
		return nil, lost(err)
	}
	c := newContainer(t, id)
	client, err := c.dial(ctx, "")
	if err != nil {
		return nil, lost(err)
	}
	c.link.Store(newLink(client))
	c.supervisor.Go(c.supervise)
	if client.Version() != wire.Version {
		return c, ErrOutdated
	}
	reply, err := c.ask(ctx, &wire.Request{Op: wire.OpMeasure}, wire.IO{})
	if err == nil && reply.Report == nil {
		err = c.violation(ErrLost, "the guest sent no report")
	}
	if err == nil {
		inUse := t.plan
		inUse.Pids = 0
		err = c.measure(ctx, reply.Report, inUse)
	}
	if err != nil {
		c.Detach()
		return nil, err
	}
	c.startTunnels()
	return c, nil
}

// Remove removes a container by its id, attached or not.
func (t *Template) Remove(ctx context.Context, id string) error { return t.remove(ctx, id) }

// Package kept is how package pool reaches the parts of package container that
// workspaces are built from, without making them public. Package container sets
// the variables; each any is its *Container or its *Template.
package kept

import (
	"context"
	"errors"
	"io"
	"time"
)

// ErrOutdated is returned by [Attach], with a container whose guest is of another
// release. Only Save, Detach and Close work on it.
var ErrOutdated = errors.New("the container's guest speaks another version of the protocol")

// Container is a container that can outlive its host, and whose files can outlive it.
type Container interface {
	// Save writes the workdir and HOME to w as one tar archive, under "workdir/" and
	// "home/". It leaves out mounts, sockets and FIFOs. Commands may go on meanwhile.
	Save(ctx context.Context, w io.Writer) error
	// Restore replaces the workdir and HOME by an archive from Save. It never
	// writes into a mount.
	Restore(ctx context.Context, r io.Reader) error
	// Fingerprint returns a number that changes when what Save would write does.
	Fingerprint(ctx context.Context) (uint64, error)
	// Busy reports whether any process of the container's user is running.
	Busy(ctx context.Context) (bool, error)

	// Keep makes the container outlive its host: only Close or [Remove] ends it
	// then, unless Unkeep is called. Once it has had no host for idle, or life from
	// now if that is sooner, its processes are killed and its files stay. A negative
	// duration is no limit.
	Keep(ctx context.Context, idle, life time.Duration) error
	Unkeep(ctx context.Context) error
	// Detach lets go of the container without removing it, and fails the calls in progress.
	Detach()
}

var (
	// Of returns that side of a container.
	Of func(container any) Container
	// Attach connects to a container that was kept, by this host or an earlier one.
	// The container keeps the Spec that it was made with.
	Attach func(ctx context.Context, template any, id string) (container any, err error)
	// Remove removes a container by its id, attached or not.
	Remove func(ctx context.Context, template any, id string) error
)

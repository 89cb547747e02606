package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Save writes the workdir and HOME to w as one tar archive, under "workdir/" and
// "home/". It leaves out mounts, sockets and FIFOs. Commands may go on meanwhile.
func (c *Container) Save(ctx context.Context, w io.Writer) error {
	return c.moveFiles(ctx, wire.OpSave, wire.IO{Stdout: w})
}

// Restore replaces the workdir and HOME by an archive from Save. It never writes
// into a mount.
func (c *Container) Restore(ctx context.Context, r io.Reader) error {
	return c.moveFiles(ctx, wire.OpRestore, wire.IO{In: r})
}

func (c *Container) moveFiles(ctx context.Context, op wire.Op, ends wire.IO) error {
	_, err := c.Ask(ctx, &wire.Request{Op: op}, ends)
	if guestErr, ok := errors.AsType[*wire.Error](err); ok && guestErr.Path != "" {
		return fmt.Errorf("%s: %w", guestErr.Path, err)
	}
	return err
}

// Fingerprint returns a number that changes when what Save would write does.
func (c *Container) Fingerprint(ctx context.Context) (uint64, error) {
	reply, err := c.Ask(ctx, &wire.Request{Op: wire.OpFingerprint}, wire.IO{})
	if err != nil {
		return 0, err
	}
	return reply.Fingerprint, nil
}

// Busy reports whether any process of the container's user is running.
func (c *Container) Busy(ctx context.Context) (bool, error) {
	reply, err := c.Ask(ctx, &wire.Request{Op: wire.OpBusy}, wire.IO{})
	return err == nil && reply.Flag, err
}

// Worked reports whether processes have computed or printed since it was last called.
func (c *Container) Worked(ctx context.Context) (bool, error) {
	reply, err := c.Ask(ctx, &wire.Request{Op: wire.OpWorked}, wire.IO{})
	return err == nil && reply.Flag, err
}

// SkipProcessIDs gives later background processes ids above last.
func (c *Container) SkipProcessIDs(ctx context.Context, last int) error {
	_, err := c.Ask(ctx, &wire.Request{Op: wire.OpSkipIDs, Process: last}, wire.IO{})
	return err
}

// Persist makes the container outlive its host, until it is removed. With no host,
// its processes are killed once none has worked for idle, or life from now if that
// is sooner, and its files stay. A negative duration is no limit.
func (c *Container) Persist(ctx context.Context, idle, life time.Duration) error {
	_, err := c.Ask(ctx, &wire.Request{Op: wire.OpPersist, Persist: &wire.Persist{Idle: idle, Life: life}}, wire.IO{})
	return err
}

// EndProcesses sends SIGTERM to every process of the container's user, and SIGKILL
// to those that are left after grace. An outdated guest sends only the first.
func (c *Container) EndProcesses(ctx context.Context, grace time.Duration) error {
	reply, err := c.Call(ctx, &wire.Request{Op: wire.OpStop, Grace: grace, Flag: true}, wire.IO{}, max(grace, 0)+wire.KillGrace)
	if err == nil && reply.Err != nil {
		return reply.Err
	}
	return err
}

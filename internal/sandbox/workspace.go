package sandbox

import (
	"context"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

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
// to those that are left after grace.
func (c *Container) EndProcesses(ctx context.Context, grace time.Duration) error {
	reply, err := c.Call(ctx, &wire.Request{Op: wire.OpStop, Grace: grace, Flag: true}, wire.IO{}, max(grace, 0)+wire.KillGrace)
	switch {
	case err != nil:
		return err
	case reply.Err != nil:
		return reply.Err
	case c.Outdated():
		return c.killBackground(ctx)
	}
	return nil
}

// killBackground does for the background processes what the first release's OpStop does not.
func (c *Container) killBackground(ctx context.Context) error {
	reply, err := c.Ask(ctx, &wire.Request{Op: wire.OpProcesses}, wire.IO{})
	if err != nil {
		return err
	}
	for _, p := range reply.Processes {
		if _, err := c.Ask(ctx, &wire.Request{Op: wire.OpSignal, Process: p.ID, Signal: "KILL"}, wire.IO{}); err != nil {
			return err
		}
	}
	return nil
}

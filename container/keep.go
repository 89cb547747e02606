package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/warmpool/warmpool/internal/kept"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

func init() {
	kept.Of = func(c any) kept.Container { return keptContainer{c.(*Container)} }
	kept.Attach = func(ctx context.Context, t any, id string) (any, error) { return t.(*Template).attach(ctx, id) }
	kept.Remove = func(ctx context.Context, t any, id string) error { return t.(*Template).remove(ctx, id) }
}

// keptContainer is a [kept.Container].
type keptContainer struct{ *Container }

var errDetached = errors.New("it was detached")

func (c keptContainer) Save(ctx context.Context, w io.Writer) error {
	return c.moveFiles(ctx, wire.OpSave, wire.IO{Stdout: w})
}

func (c keptContainer) Restore(ctx context.Context, r io.Reader) error {
	return c.moveFiles(ctx, wire.OpRestore, wire.IO{In: r})
}

func (c keptContainer) moveFiles(ctx context.Context, op wire.Op, ends wire.IO) error {
	_, err := c.ask(ctx, &wire.Request{Op: op}, ends)
	if guestErr, ok := errors.AsType[*wire.Error](err); ok && guestErr.Path != "" {
		return fmt.Errorf("%s: %w", guestErr.Path, err)
	}
	return err
}

func (c keptContainer) Fingerprint(ctx context.Context) (uint64, error) {
	reply, err := c.ask(ctx, &wire.Request{Op: wire.OpFingerprint}, wire.IO{})
	if err != nil {
		return 0, err
	}
	return reply.Fingerprint, nil
}

func (c keptContainer) Busy(ctx context.Context) (bool, error) {
	reply, err := c.ask(ctx, &wire.Request{Op: wire.OpBusy}, wire.IO{})
	return err == nil && reply.Flag, err
}

func (c keptContainer) Keep(ctx context.Context, idle, life time.Duration) error {
	_, err := c.ask(ctx, &wire.Request{Op: wire.OpPersist, Persist: &wire.Persist{Idle: idle, Life: life}}, wire.IO{})
	return err
}

func (c keptContainer) Unkeep(ctx context.Context) error {
	_, err := c.ask(ctx, &wire.Request{Op: wire.OpPersist}, wire.IO{})
	return err
}

func (c keptContainer) Detach() {
	c.end(errDetached)
	c.supervisor.Wait()
}

func (t *Template) attach(ctx context.Context, id string) (*Container, error) {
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
		return c, kept.ErrOutdated
	}
	reply, err := c.ask(ctx, &wire.Request{Op: wire.OpMeasure}, wire.IO{})
	if err == nil && reply.Report == nil {
		err = c.violation(ErrLost, "the guest sent no report")
	}
	if err != nil {
		keptContainer{c}.Detach()
		return nil, err
	}
	c.boundary = t.boundary(reply.Report) // with no survey, it may understate
	c.startTunnels()
	return c, nil
}

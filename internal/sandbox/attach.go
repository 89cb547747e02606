package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

var errDetached = errors.New("it was detached")

// Layout is what a workspace keeps of its pool's settings and its image's. It is stored in the state folder.
type Layout struct {
	// User is as [Blueprint.User]. It is empty for [CallerIDs].
	User       string   `json:"user,omitzero"`
	Workdir    string   `json:"workdir"`
	Home       string   `json:"home"`
	Entrypoint []string `json:"entrypoint,omitempty"`
}

// Layout returns that of b's containers.
func (b *Blueprint) Layout() Layout {
	return Layout{User: b.User, Workdir: b.Setup.Workdir, Home: b.Setup.Home, Entrypoint: b.Setup.Entrypoint}
}

// Attach connects to a container that persists, from this host or an earlier one.
// It stays as it was made, with that layout and perhaps another image. An error matches [driver.ErrStopped] only
// if it will never run again.
func (t *Template) Attach(ctx context.Context, id string, layout Layout) (*Container, error) {
	ctx, cancel := context.WithTimeout(ctx, t.linger())
	defer cancel()
	if err := t.driver.Check(ctx, id); err != nil {
		return nil, err
	}
	b := *t.Blueprint()
	b.User, b.Setup.Workdir, b.Setup.Home, b.Setup.Entrypoint = layout.User, layout.Workdir, layout.Home, layout.Entrypoint
	c := newContainer(t, &b, id)
	client, err := c.dial(ctx, "")
	if err != nil {
		if why := c.check(checkTimeout); why != nil {
			err = why
		} else if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("it is running, but its guest has not answered within %v", t.linger())
		}
		return nil, err
	}
	c.version = client.Version()
	c.link.Store(newLink(client))
	c.supervisor.Go(c.supervise)
	if err := c.remeasure(ctx); err != nil && (!c.Outdated() || c.Err() != nil) {
		c.Detach()
		return nil, err
	}
	if !c.Outdated() {
		c.startTunnels()
	}
	return c, nil
}

// remeasure sets the boundary of a container that is in use. A cluster's survey
// would run into the limits, so there it may understate.
func (c *Container) remeasure(ctx context.Context) error {
	reply, err := c.Ask(ctx, &wire.Request{Op: wire.OpMeasure}, wire.IO{})
	if err != nil {
		return err
	}
	if reply.Report == nil {
		return c.Violation(ErrLost, "the guest sent no report")
	}
	c.boundary = c.blueprint.boundary(reply.Report)
	if c.template.driver.Info().Cluster {
		return nil
	}
	return c.survey(ctx)
}

// Outdated reports whether the guest has another [wire.Version]. Its files can
// still be saved, and its processes listed, read and ended.
func (c *Container) Outdated() bool { return c.version != wire.Version }

// Detach lets go of the container without removing it, and fails the calls in progress.
func (c *Container) Detach() {
	c.end(errDetached)
	c.supervisor.Wait()
}

package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/capacity"
	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/paths"
	"github.com/warmpool/warmpool/internal/workspace"
	"github.com/warmpool/warmpool/security"
)

// This file gives package workspace what it asks for, from a Manager's pools.

// workspacePools is a [workspace.Pools].
type workspacePools struct{ *Manager }

func (m workspacePools) Pool(ctx context.Context, name, image string, layout *sandbox.Layout) (workspace.Pool, error) {
	p, err := m.Manager.Pool(name)
	if err != nil {
		return nil, err
	}
	own := p.Info().Spec.Image
	v := variant{pool: cmp.Or(name, DefaultPool), image: cmp.Or(image, own)}
	switch {
	case v.image == own, layout == nil && image == p.current().Spec.Image: // what that one has built on it is meant
		name = v.pool
	case name != "" && driver.IsBuilt(image):
		p, err = m.poolOnDemand(ctx, v)
	default:
		// An image that a named pool had was the operator's own choice, until its policy says otherwise.
		if err = m.checkOnDemand(image); err != nil && name != "" {
			err = security.Policy{AllowImages: p.current().Policy.AllowImages}.CheckImage(image)
		}
		if err == nil {
			p, err = m.poolOnDemand(ctx, v)
		}
	}
	if err == nil && layout != nil {
		if kept := v.keeping(p, *layout); kept != v {
			p, err = m.poolOnDemand(ctx, kept)
		}
	}
	passing := []error{container.ErrUnavailable, ErrExhausted, ErrLimit, ErrClosed}
	switch {
	case err == nil:
		return workspacePool{p, name, m.queue}, nil
	case ctx.Err() != nil, slices.ContainsFunc(passing, func(class error) bool { return errors.Is(err, class) }):
		return nil, err
	}
	return nil, &workspace.ImageError{Err: err}
}

func (m *Manager) namedOrDefault(name string) *Pool {
	named := m.current().named
	return cmp.Or(named[name], named[DefaultPool])
}

func (m workspacePools) Engine(name string) workspace.Engine {
	return workspaceEngine{m.namedOrDefault(name)}
}

func (m workspacePools) DiskLimit(name string) int64 {
	return m.namedOrDefault(name).measured().template.Blueprint().Setup.DiskLimit
}

func (m workspacePools) WorkdirIsMounted(name string, layout sandbox.Layout) bool {
	p := m.namedOrDefault(name)
	workdir := cmp.Or(p.current().Spec.Workdir, p.recorded(layout).Workdir)
	return slices.ContainsFunc(p.Info().Spec.Mounts, func(m container.Mount) bool { return paths.Within(path.Clean(workdir), m.Target) })
}

// workspacePool is a [workspace.Pool].
type workspacePool struct {
	pool  *Pool
	name  string
	queue *capacity.Queue
}

func (p workspacePool) Name() string  { return p.name }
func (p workspacePool) Image() string { return p.pool.Info().Spec.Image }

func (p workspacePool) Layout() sandbox.Layout {
	return p.pool.measured().template.Blueprint().Layout()
}

func (p workspacePool) Take(ctx context.Context) (c workspace.Container, slot *capacity.Slot, err error) {
	c, err = p.pool.forWorkspace(ctx, func(p *Pool) (*sandbox.Container, *generation, error) {
		m, taken, err := p.transfer(ctx)
		if slot = taken; err != nil {
			return nil, nil, err
		}
		return (*sandbox.Container)(m.Container), m.generation, nil
	})
	if errors.Is(err, ErrExhausted) {
		err = &workspace.NoSlotError{Err: err}
	}
	return c, slot, err
}

func (p workspacePool) Reserve(ctx context.Context) (*capacity.Slot, error) {
	slot, err := p.queue.Reserve(ctx, p.pool.current().AcquireTimeout)
	return slot, p.pool.explainWait(ctx, err)
}

func (p workspacePool) StartOn(ctx context.Context, claim driver.Claim) (workspace.Container, error) {
	return p.pool.forWorkspace(ctx, fromTemplate(func(t *sandbox.Template) (*sandbox.Container, error) { return t.StartOn(ctx, claim) }))
}

// source gives a container of a pool, with a hold on its generation.
type source func(*Pool) (*sandbox.Container, *generation, error)

func fromTemplate(get func(*sandbox.Template) (*sandbox.Container, error)) source {
	return func(p *Pool) (*sandbox.Container, *generation, error) {
		g := p.hold()
		c, err := get(p.templateOf(g))
		if err != nil {
			p.release(g)
		}
		return c, g, err
	}
}

// forWorkspace counts the container as a user of the pool, whose connection to the engine it needs.
func (p *Pool) forWorkspace(ctx context.Context, get source) (workspace.Container, error) {
	p, err := p.enter(ctx)
	if err != nil {
		return nil, err
	}
	return p.entered(get)
}

// entered is forWorkspace, for a caller who is a user of the pool already.
func (p *Pool) entered(get source) (workspace.Container, error) {
	c, g, err := get(p)
	if err != nil {
		p.leave()
		return nil, err
	}
	go func() {
		<-c.Done()
		p.leave()
		time.AfterFunc(changeTimeout, func() { p.release(g) }) // its removal follows
	}()
	return workspaceContainer{c, p}, nil
}

// workspaceContainer is a [workspace.Container].
type workspaceContainer struct {
	*sandbox.Container
	pool *Pool
}

func (c workspaceContainer) public() *container.Container { return (*container.Container)(c.Container) }
func (c workspaceContainer) Attachable() bool             { return c.Boundary().Isolated }

func (c workspaceContainer) Processes(ctx context.Context) ([]container.Process, error) {
	return c.public().Processes(ctx)
}

func (c workspaceContainer) Output(ctx context.Context, id int, offset int64, wait bool) (container.Output, error) {
	return c.public().Output(ctx, id, offset, wait)
}

func (c workspaceContainer) Remove(ctx context.Context) error {
	c.Detach()
	return workspaceEngine{c.pool}.Remove(ctx, c.ID())
}

// An engine that takes longer than these is unavailable.
const (
	questionTimeout = 10 * time.Second
	changeTimeout   = time.Minute
)

// workspaceEngine is a [workspace.Engine].
type workspaceEngine struct{ pool *Pool }

// call bounds a request to a driver. One that is no D has nothing to do.
func call[D any](ctx context.Context, e workspaceEngine, timeout time.Duration, request func(context.Context, D) error) error {
	g := e.pool.hold()
	defer e.pool.release(g)
	d, ok := e.pool.templateOf(g).Driver().(D)
	if !ok {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := request(limited, d)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil && !errors.Is(err, driver.ErrUnavailable) {
		return fmt.Errorf("%w: %s", driver.ErrUnavailable, err.Error())
	}
	return err
}

func (e workspaceEngine) Attach(ctx context.Context, id string, layout sandbox.Layout) (workspace.Container, error) {
	e.pool.mu.Lock()
	e.pool.users++ // even if it no longer lends: a workspace is saved after that
	e.pool.mu.Unlock()
	return e.pool.entered(fromTemplate(func(t *sandbox.Template) (*sandbox.Container, error) {
		return t.Attach(ctx, id, e.pool.recorded(layout))
	}))
}

func (e workspaceEngine) Check(ctx context.Context, id string) error {
	return call(ctx, e, questionTimeout, func(ctx context.Context, d driver.Driver) error { return d.Check(ctx, id) })
}

func (e workspaceEngine) Unpause(ctx context.Context, id string) error {
	return call(ctx, e, questionTimeout, func(ctx context.Context, d driver.Unpauser) error { return d.Unpause(ctx, id) })
}

func (e workspaceEngine) Remove(ctx context.Context, id string) error {
	return call(ctx, e, changeTimeout, func(ctx context.Context, d driver.Driver) error { return d.Remove(ctx, id) })
}

func (e workspaceEngine) HasHost(ctx context.Context, id string) (has bool, err error) {
	err = call(ctx, e, changeTimeout, func(ctx context.Context, d driver.HostDetector) (err error) {
		has, err = d.HasHost(ctx, id)
		return err
	})
	return has, err
}

func (e workspaceEngine) Retain(ctx context.Context, claim driver.Claim, owner driver.Owner) error {
	return call(ctx, e, changeTimeout, func(ctx context.Context, d driver.Claimer) error { return d.Retain(ctx, claim, owner) })
}

func (e workspaceEngine) Release(ctx context.Context, claim driver.Claim) error {
	return call(ctx, e, time.Hour, func(ctx context.Context, d driver.Claimer) error { return d.Release(ctx, claim) })
}

func (e workspaceEngine) Claims(ctx context.Context) (claims []driver.Claimed, err error) {
	err = call(ctx, e, changeTimeout, func(ctx context.Context, d driver.Claimer) (err error) {
		claims, err = d.Claims(ctx)
		return err
	})
	return claims, err
}

func (e workspaceEngine) MarkUse(ctx context.Context, tag string, by driver.Owner) error {
	return call(ctx, e, changeTimeout, func(ctx context.Context, d driver.Builder) error { return d.MarkUse(ctx, tag, by) })
}

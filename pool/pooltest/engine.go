package pooltest

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Engine is a container.Engine. The zero value has two CPUs, every image and no
// program. It is safe for concurrent use, and several pools can share one.
type Engine struct {
	// OnStart, if set, is called before each container starts, to delay that or to
	// make it fail. ctx ends if the pool gives up. Set it before the first use.
	OnStart func(ctx context.Context, image string) error

	mu       sync.Mutex
	handlers map[string]Handler
	guests   map[string]*guest
	started  int
}

// Handle makes handler the program of that name, as the first of a command's Args
// spells it. A nil handler removes it. container.Shell runs "/bin/sh". Any other
// program exits with 127.
func (e *Engine) Handle(program string, handler Handler) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.handlers == nil {
		e.handlers = map[string]Handler{}
	}
	e.handlers[program] = handler
}

func (e *Engine) handler(program string) Handler {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.handlers[program]
}

// Containers returns the ids of those that have not been removed, sorted. It is empty
// once every pool is closed.
func (e *Engine) Containers() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Sorted(maps.Keys(e.guests))
}

// Lose kills a container, as `docker kill` would. An id that it does not know is ignored.
func (e *Engine) Lose(id string) {
	if g := e.guest(id); g != nil {
		g.die()
	}
}

func (e *Engine) guest(id string) *guest {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.guests[id]
}

// Open implements container.Engine.
func (e *Engine) Open(context.Context) (driver.Driver, error) { return &connection{engine: e}, nil }

func unsupported(what string) error {
	return fmt.Errorf("pooltest has no %s: %w", what, errors.ErrUnsupported)
}

// connection is a [driver.Driver].
type connection struct {
	engine *Engine
	image  string
}

func (c *connection) Info() driver.Info {
	return driver.Info{Name: "pooltest", Endpoint: "memory", CPUs: 2}
}

func (c *connection) Ping(context.Context) error                   { return nil }
func (c *connection) Prune(context.Context) (driver.Pruned, error) { return driver.Pruned{}, nil }
func (c *connection) Close() error                                 { return nil }

func (c *connection) Prepare(_ context.Context, req driver.ImageRequest) (driver.Image, error) {
	c.image = req.Ref
	return driver.Image{ID: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(req.Ref))), OS: "linux", Arch: "amd64"}, nil
}

func (c *connection) Examine(_ context.Context, look func(driver.ImageFiles) error) error {
	return look(emptyImage{})
}

type emptyImage struct{}

func (emptyImage) Workdir(context.Context) (string, error)               { return "", nil }
func (emptyImage) Volumes(context.Context) ([]string, error)             { return nil, nil }
func (emptyImage) Accounts(context.Context, string) ([]byte, error)      { return nil, nil }
func (emptyImage) Lstat(context.Context, string) (*tar.Header, error)    { return nil, nil } //nolint:nilnil // it is missing
func (emptyImage) Folder(context.Context, string) (driver.Folder, error) { return driver.Folder{}, nil }

func (c *connection) Create(ctx context.Context, plan *driver.Plan) (string, error) {
	e := c.engine
	if len(plan.Mounts) > 0 {
		return "", unsupported("mounts")
	}
	if e.OnStart != nil {
		if err := e.OnStart(ctx, c.image); err != nil {
			return "", err
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.started++
	g := &guest{engine: e, id: "pooltest-" + strconv.Itoa(e.started), image: c.image, plan: plan}
	g.life, g.die = context.WithCancel(context.Background())
	if e.guests == nil {
		e.guests = map[string]*guest{}
	}
	e.guests[g.id] = g
	return g.id, nil
}

func (c *connection) Dial(ctx context.Context, id, user string) (io.ReadWriteCloser, error) {
	g := c.engine.guest(id)
	if err := c.Check(ctx, id); err != nil || g == nil {
		return nil, cmp.Or(err, driver.ErrStopped)
	} else if user != "" {
		return nil, unsupported("other users")
	}
	host, inside := net.Pipe()
	context.AfterFunc(g.life, func() { inside.Close() })
	go func() { _ = wire.Serve(inside, g.answer) }() // the host sees how it ends
	return host, nil
}

func (c *connection) Check(_ context.Context, id string) error {
	if g := c.engine.guest(id); g == nil || g.life.Err() != nil {
		return driver.ErrStopped
	}
	return nil
}

func (c *connection) Remove(_ context.Context, id string) error {
	e := c.engine
	e.Lose(id)
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.guests, id)
	return nil
}

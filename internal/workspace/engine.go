package workspace

import (
	"context"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/capacity"
	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/layer"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Pools is where workspaces get their containers. A pool's name is empty for one on demand.
type Pools interface {
	// Pool returns a pool like the named one, but of that image. With no image, it
	// is the named pool or the default one. It may fail with an *[ImageError].
	// A layout that is not nil stays, but for what the pool's own settings state.
	Pool(ctx context.Context, name, image string, layout *sandbox.Layout) (Pool, error)
	// Engine returns the engine of a pool, or of the default one.
	Engine(name string) Engine
	// DiskLimit is the bound on the files of a pool's containers, or 0.
	DiskLimit(name string) int64
	// WorkdirIsMounted reports whether a pool's workdir is a folder of the host, which no save includes.
	WorkdirIsMounted(name string, layout sandbox.Layout) bool
}

// Pool makes containers of one image.
type Pool interface {
	Name() string
	Image() string
	Layout() sandbox.Layout
	// Take waits for a warm container, and takes it out of the pool with its slot.
	// ctx ends once the container has been filled. It may fail with a *[NoSlotError].
	Take(ctx context.Context) (Container, *capacity.Slot, error)
	// Reserve waits as long for a slot alone.
	Reserve(ctx context.Context) (*capacity.Slot, error)
	// StartOn starts a container on a claim's volumes, or fails with [driver.ErrFilesGone].
	StartOn(ctx context.Context, claim driver.Claim) (Container, error)
}

// Engine reaches containers by their ids. Its methods are those of package driver,
// and do nothing where an engine lacks them.
type Engine interface {
	Attach(ctx context.Context, id string, layout sandbox.Layout) (Container, error)
	Check(ctx context.Context, id string) error
	Unpause(ctx context.Context, id string) error
	Remove(ctx context.Context, id string) error
	HasHost(ctx context.Context, id string) (bool, error)

	Retain(ctx context.Context, claim driver.Claim, owner driver.Owner) error
	Release(ctx context.Context, claim driver.Claim) error
	Claims(ctx context.Context) ([]driver.Claimed, error)
	MarkUse(ctx context.Context, tag string, by driver.Owner) error
}

// Container is a connection to a container. Its methods are those of packages sandbox and container.
type Container interface {
	ID() string
	Done() <-chan struct{}
	Err() error
	Ping(ctx context.Context) error
	// Outdated means that it is of another release, and can only be saved and stopped.
	Outdated() bool
	// Attachable means that it can outlive this process.
	Attachable() bool

	Save(ctx context.Context, req wire.Save, add func(layer.Source) error) (wire.Saved, error)
	Restore(ctx context.Context, id string, files layer.Source) error
	Claim(ctx context.Context) (driver.Claim, error)
	LimitDisk(ctx context.Context, bytes int64) error
	Persist(ctx context.Context, idle, life time.Duration) error

	Busy(ctx context.Context) (bool, error)
	Worked(ctx context.Context) (bool, error)
	Processes(ctx context.Context) ([]container.Process, error)
	Output(ctx context.Context, id int, offset int64, wait bool) (container.Output, error)
	SkipProcessIDs(ctx context.Context, last int) error
	EndProcesses(ctx context.Context, grace time.Duration) error

	// Detach ends the connection, and Remove the container too.
	Detach()
	Remove(ctx context.Context) error
}

package sandbox

import (
	"context"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// LimitDisk bounds what the workdir and HOME may hold together, on any storage.
// It replaces the bound that the container started with. Zero or less is none.
func (c *Container) LimitDisk(ctx context.Context, bytes int64) error {
	_, err := c.Ask(ctx, &wire.Request{Op: wire.OpLimitDisk, Limit: bytes}, wire.IO{})
	return err
}

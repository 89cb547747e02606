package sandbox

import (
	"cmp"
	"context"
	"sync"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// memoryPerUpload is how much of a container's memory each upload in progress
// must have. The guest buffers about a third of that for it.
const memoryPerUpload = 8 << 20

// uploads makes large uploads wait on the host, where that costs nothing. Too
// many at once would have the guest killed for memory.
type uploads struct {
	once  sync.Once
	slots chan struct{}
}

func isUpload(req *wire.Request, ends wire.IO) bool {
	return (req.Op == wire.OpWrite || req.Op == wire.OpUnpack) && wire.Streamed(ends.In)
}

// beginUpload waits for a slot, which end gives back.
func (c *Container) beginUpload(ctx context.Context) (end func(), err error) {
	u := &c.uploads
	u.once.Do(func() { // the boundary is not known when c is made
		u.slots = make(chan struct{}, max(cmp.Or(c.boundary.Memory, 1<<30)/memoryPerUpload, 1))
	})
	select {
	case u.slots <- struct{}{}:
		return func() { <-u.slots }, nil
	case <-ctx.Done():
		return nil, &wire.NotSentError{Err: ctx.Err()}
	case <-c.life.Done():
		return nil, &wire.NotSentError{Err: c.Err()}
	}
}

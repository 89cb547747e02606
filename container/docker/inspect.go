package docker

import (
	"context"
	"time"

	"github.com/containerd/errdefs"
)

// inspect asks the engine about one object, and asks again for about 0.3 s if
// it answers with an internal error. Podman does so while the container that is
// asked about, or any image at all, is being removed.
func inspect[T any](ctx context.Context, ask func(context.Context, string) (T, error), name string) (T, error) {
	const first, last = 10 * time.Millisecond, 160 * time.Millisecond
	for wait := first; ; wait *= 2 {
		found, err := ask(ctx, name)
		if !errdefs.IsInternal(err) || wait > last {
			return found, err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return found, ctx.Err()
		}
	}
}

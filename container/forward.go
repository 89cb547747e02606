package container

import (
	"context"
	"fmt"
	"io"
	"math"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Forward makes one TCP connection to a port of the container's loopback, over
// the stream, so it needs no network. It sends in, whose end half-closes the
// connection, and copies the answer to out until the container's side closes or
// ctx ends. A Read of in that is blocked by then is abandoned.
func (c *Container) Forward(ctx context.Context, port int, in io.Reader, out io.Writer) error {
	if port < 1 || port > math.MaxUint16 {
		return fmt.Errorf("port %d: want 1 to %d", port, math.MaxUint16)
	}
	if !c.Boundary().Isolated {
		return fmt.Errorf("forward to port %d: with no container, that would be a port of this machine", port)
	}
	if _, err := c.sandbox().Ask(ctx, &wire.Request{Op: wire.OpForward, Port: port}, wire.IO{In: in, Stdout: out}); err != nil {
		return fmt.Errorf("forward to port %d: %w", port, err)
	}
	return nil
}

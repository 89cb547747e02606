package container

import (
	"context"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Terminal asks for a pseudo-terminal as a command's stdin, stdout and stderr.
// All output then goes to [Cmd.Stdout], a Ctrl-C in [Cmd.Stdin] interrupts, and
// the end of Stdin types a Ctrl-D. Such a command has no timeout by default.
type Terminal struct {
	// Size is the first size. Zero means 24 rows of 80 columns.
	Size TerminalSize
	// Resize, if set, delivers later sizes.
	Resize <-chan TerminalSize
}

// TerminalSize is in characters.
type TerminalSize struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// attachTerminal adds t to exec, and passes on its new sizes until stop is called.
func (c *Container) attachTerminal(ctx context.Context, t *Terminal, user string, exec *wire.Exec) (stop func()) {
	id := c.sandbox().NextHandle()
	exec.Terminal = &wire.Terminal{ID: id, Rows: t.Size.Rows, Cols: t.Size.Cols}
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for {
			select {
			case size, ok := <-t.Resize:
				if !ok {
					return
				}
				resize := &wire.Request{Op: wire.OpResize, Terminal: &wire.Terminal{ID: id, Rows: size.Rows, Cols: size.Cols}}
				_, _ = c.callAs(ctx, user, resize, wire.IO{}, 0) // if the stream fails, so does the command
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}

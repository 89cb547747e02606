package cli

import (
	"fmt"
	"math"
	"os"
	"os/signal"

	"golang.org/x/term"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

// attachTerminal gives a command a terminal that follows ours. If the command
// reads our terminal, that is raw until restore is called.
func (a *app) attachTerminal(request *api.Exec, streams *api.Streams) (restore func(), err error) {
	cook := func() {}
	if in, ok := streams.Stdin.(*os.File); ok && isTerminal(in) {
		state, err := term.MakeRaw(int(in.Fd()))
		if err != nil {
			return nil, fmt.Errorf("make the terminal raw: %w", err)
		}
		cook = func() { _ = term.Restore(int(in.Fd()), state) } // it fails only if the terminal has gone
	}
	if name := a.getenv("TERM"); name != "" {
		request.Command = request.Inherit(api.Command{Options: api.Options{Env: map[string]string{"TERM": name}}})
	}

	resized, sizes, done := make(chan os.Signal, 1), make(chan container.TerminalSize), make(chan struct{})
	notifyResize(resized)
	request.Terminal, streams.Resize = new(a.terminalSize()), sizes
	go func() {
		for range resized {
			select {
			case sizes <- a.terminalSize():
			case <-done:
			}
		}
	}()
	return func() {
		signal.Stop(resized)
		close(resized)
		close(done)
		cook()
	}, nil
}

func (a *app) terminalSize() container.TerminalSize {
	for _, stream := range []any{a.stdout, a.stdin} {
		if f, ok := stream.(*os.File); ok {
			if cols, rows, err := term.GetSize(int(f.Fd())); err == nil && cols > 0 && rows > 0 {
				return container.TerminalSize{Rows: uint16(min(rows, math.MaxUint16)), Cols: uint16(min(cols, math.MaxUint16))}
			}
		}
	}
	return container.TerminalSize{Rows: 24, Cols: 80}
}

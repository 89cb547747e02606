package container

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// DefaultInterpreter is what an empty name of an interpreter means.
const DefaultInterpreter = "default"

// ErrNoInterpreter means that a container has no interpreter of that name.
var ErrNoInterpreter = wire.ErrNoInterpreter

// Interpreter describes a running Python that keeps the variables of its cells.
type Interpreter struct {
	Name    string
	Started time.Time
	// Cells counts those that it has begun. Busy means that one runs.
	Cells int
	Busy  bool
}

var interpreterPattern = regexp.MustCompile(wire.InterpreterPattern)

func interpreterName(name string) (string, error) {
	if name != "" && !interpreterPattern.MatchString(name) {
		return "", fmt.Errorf("interpreter %.80q: want %s", name, wire.InterpreterWant)
	}
	return cmp.Or(name, DefaultInterpreter), nil
}

// Interpreters lists those that run, by name.
func (c *Container) Interpreters(ctx context.Context) ([]Interpreter, error) {
	reply, err := c.sandbox().Ask(ctx, &wire.Request{Op: wire.OpInterpreters}, wire.IO{})
	if err != nil {
		return nil, err
	}
	list := make([]Interpreter, len(reply.Interpreters))
	for i, in := range reply.Interpreters {
		list[i] = Interpreter{Name: in.Name, Started: time.Unix(0, in.Started), Cells: in.Cells, Busy: in.Busy}
	}
	return list, nil
}

// InterruptCell interrupts the cell that an interpreter is running, if any. That one's RunCode then
// returns what it has so far, with [StatusCanceled] and no error. InterruptCell does not wait for that.
func (c *Container) InterruptCell(ctx context.Context, interpreter string) error {
	return c.tellInterpreter(ctx, wire.OpInterruptCell, interpreter)
}

// RemoveInterpreter kills an interpreter, with its cell and all that it has started, or fails
// with [ErrNoInterpreter]. Cells that wait for it fail with [ErrNotRun], and a later one of that
// name starts another. If ctx ends, it may be gone or not.
func (c *Container) RemoveInterpreter(ctx context.Context, name string) error {
	return c.tellInterpreter(ctx, wire.OpEndInterpreter, name)
}

func (c *Container) tellInterpreter(ctx context.Context, op wire.Op, name string) error {
	name, err := interpreterName(name)
	if err == nil {
		_, err = c.sandbox().Ask(ctx, &wire.Request{Op: op, Cell: &wire.Cell{Interpreter: name}}, wire.IO{})
	}
	return err
}

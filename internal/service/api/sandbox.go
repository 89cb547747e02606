package api

import (
	"context"
	"io"
)

// Sandbox is a handle on a lease or a workspace, which need not exist: each call
// finds that out. Paths and the names of files are as [EscapeName] gives them.
//
// What streams both ways is a method. All else is an [Op] or an [Action].
type Sandbox interface {
	Scripts
	Exec(ctx context.Context, cmd Exec, streams Streams) (ExecResult, error)
	RunCode(ctx context.Context, cell Cell, streams Streams) (CellResult, error)
	// Forward joins in and out to one TCP connection to a port of the
	// container's loopback, until the container's side closes it or ctx ends.
	Forward(ctx context.Context, port int, in io.Reader, out io.Writer) error

	// Do carries out a request of [Op.Call] or [Action.Call].
	Do(ctx context.Context, r Request) error
}

// Sandboxes are the workspaces or the leases. A lease's name is its ID.
type Sandboxes interface {
	Sandbox(name string) Sandbox
}

// Route names an operation, and says how it looks over HTTP.
type Route struct {
	ID      string // its operationId, and its label in the metrics
	At      string // a method, and a path below that of the sandbox
	Summary string
	Media   string // of its upload or its download
	// Large lets its JSON be as large as a job.
	Large bool
	// Command means that it runs one, so an error must say whether it may have run.
	Command bool
}

// Parts point to an operation's arguments, by the part of HTTP that carries each.
// At most one of Body, Upload and Download is set.
type Parts struct {
	Params   []Arg
	Body     any // as JSON
	Upload   *io.Reader
	Download *io.Writer
}

// Request is one call of an operation, with its types erased, so that the server
// and the client treat all operations alike.
type Request struct {
	*Route
	Parts
	In  any // points to the arguments, as Parts do
	Out any // points to the result; nil for an [Action]
}

// Operations has a function for each [Op] and [Action], which makes an empty request.
var Operations []func() Request

// Op is an operation on a [Sandbox] that takes an In and returns an Out.
type Op[In, Out any] struct {
	*Route
	parts func(*In) Parts
}

func newOp[In, Out any](route Route, parts func(*In) Parts) Op[In, Out] {
	op := Op[In, Out]{&route, parts}
	Operations = append(Operations, func() Request { return op.request(new(In), new(Out)) })
	return op
}

func (op Op[In, Out]) request(in *In, out any) Request {
	return Request{Route: op.Route, Parts: op.parts(in), In: in, Out: out}
}

// Call runs the operation on s.
func (op Op[In, Out]) Call(ctx context.Context, s Sandbox, in In) (out Out, err error) {
	err = s.Do(ctx, op.request(&in, &out))
	return out, err
}

// Action is an [Op] with no result.
type Action[In any] Op[In, struct{}]

func newAction[In any](route Route, parts func(*In) Parts) Action[In] {
	op := Op[In, struct{}]{&route, parts}
	Operations = append(Operations, func() Request { return op.request(new(In), nil) })
	return Action[In](op)
}

// Call runs the operation on s.
func (a Action[In]) Call(ctx context.Context, s Sandbox, in In) error {
	return s.Do(ctx, Op[In, struct{}](a).request(&in, nil))
}

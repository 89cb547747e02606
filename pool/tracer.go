package pool

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/container"
)

// Tracer is told of each wait for a container and of each command, for spans and
// metrics. A Start method gets the caller's context. The one that it returns is used
// for the call, and is given to the End method, even if it has been cancelled by then.
//
// Its methods run on the caller's time, and must be safe for concurrent use.
type Tracer interface {
	// TraceAcquireStart and TraceAcquireEnd enclose [Pool.Acquire] and [Pool.TryAcquire].
	TraceAcquireStart(ctx context.Context) context.Context
	TraceAcquireEnd(ctx context.Context, data TraceAcquireEndData)
	// TraceExecStart and TraceExecEnd enclose Exec, and the life of a command from Spawn,
	// on a lease or in a workspace.
	TraceExecStart(ctx context.Context, data TraceExecStartData) context.Context
	TraceExecEnd(ctx context.Context, data TraceExecEndData)
}

// TraceAcquireEndData is the outcome of a wait for a container.
type TraceAcquireEndData struct {
	ContainerID string // empty if Err is set
	Err         error
}

// TraceExecStartData describes a command as its caller gave it. Its arguments and
// variables may hold secrets. It must not be changed, nor its streams used.
type TraceExecStartData struct {
	Cmd container.Cmd
}

// TraceExecEndData is what Exec returns. It must not be changed.
type TraceExecEndData struct {
	Result container.Result
	Err    error
}

// loggerOf returns the logger that ctx carries, or else own.
func loggerOf(ctx context.Context, own *zerolog.Logger) *zerolog.Logger {
	if carried := zerolog.Ctx(ctx); carried != zerolog.Ctx(context.Background()) {
		return carried
	}
	return own
}

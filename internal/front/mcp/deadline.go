package mcp

import (
	"context"
	"fmt"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// DefaultAnswerWithin is below the minute after which clients commonly give a call
// up, and then tell the model nothing.
const DefaultAnswerWithin = 45 * time.Second

type dueKey struct{}

// withDue notes when a tool call must be answered. It does not end ctx, since that is the
// time to say how far the work has come, and not to end it.
func withDue(ctx context.Context, within time.Duration) context.Context {
	return context.WithValue(ctx, dueKey{}, time.Now().Add(within))
}

// timeLeft leaves a moment even to a call whose container was slow to start.
func timeLeft(ctx context.Context) time.Duration {
	due, _ := ctx.Value(dueKey{}).(time.Time)
	return max(time.Until(due), time.Second)
}

// reportProgress tells a client that has asked for it that a call goes on, until stop is called.
func reportProgress(ctx context.Context, request *sdk.CallToolRequest, interval time.Duration) (stop func()) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	over, stopped, begun := make(chan struct{}), make(chan struct{}), time.Now()
	go func() {
		defer close(stopped)
		for tick := time.Tick(interval); ; {
			select {
			case <-over:
				return
			case <-tick:
			}
			took := time.Since(begun)
			_ = request.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ // a client that is gone ends ctx
				ProgressToken: token, Progress: took.Seconds(), Message: fmt.Sprint("running for ", took.Round(time.Second)),
			})
		}
	}()
	return func() {
		close(over)
		<-stopped
	}
}

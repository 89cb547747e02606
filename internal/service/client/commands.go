package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

// retryPause is the server's Retry-After.
const retryPause = time.Second

// Run implements [api.Service].
func (c *Client) Run(ctx context.Context, job api.Job, streams api.Streams) (api.Result, error) {
	return retryWhileFull(ctx, func() (api.Result, error) { return command[api.Result](ctx, c, route{path: "/v1/jobs"}, job, streams) })
}

// retryWhileFull asks again for as long as the server is full.
func retryWhileFull[Out any](ctx context.Context, ask func() (Out, error)) (Out, error) {
	for {
		result, err := ask()
		if !errors.Is(err, pool.ErrExhausted) || api.KindOf(err) != api.KindNotRun {
			return result, err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return result, &api.Error{Kind: api.KindNotRun, Err: ctx.Err()}
		}
	}
}

// command is one request, or with streams a WebSocket.
func command[Out any](ctx context.Context, c *Client, r route, request any, streams api.Streams) (Out, error) {
	if streams.Stdin == nil && streams.Stdout == nil && streams.Stderr == nil {
		return mayHaveRun(postForEvents[Out](ctx, c, r, request, streams, nil))
	}
	r.path += "/attach"
	return mayHaveRun(attach[Out](ctx, c, r.with("stdin", streams.Stdin != nil).capturing(streams), request, streams))
}

// mayHaveRun adds [container.ErrUnknownOutcome] to the error of a command that was
// sent, if its answer was lost or the server ended the call.
func mayHaveRun[Out any](out Out, err error) (Out, error) {
	_, away := errors.AsType[awayError](err)
	_, gateway := errors.AsType[gatewayError](err)
	lost := away || gateway || errors.Is(err, api.ErrStalled) || errors.Is(err, pool.ErrClosed)
	if lost && api.KindOf(err) == api.KindUnknown && !errors.Is(err, container.ErrUnknownOutcome) {
		err = fmt.Errorf("%w: %w", container.ErrUnknownOutcome, err)
	}
	return out, err
}

// capturing asks the server to keep the streams that have no writer.
func (r route) capturing(streams api.Streams) route {
	switch {
	case streams.Stdout == nil && streams.Stderr == nil:
		return r.with("capture", "both")
	case streams.Stdout == nil:
		return r.with("capture", "stdout")
	case streams.Stderr == nil:
		return r.with("capture", "stderr")
	}
	return r
}

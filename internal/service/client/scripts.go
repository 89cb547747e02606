package client

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/script"
)

// RunScript implements [api.Scripts].
func (c *Client) RunScript(ctx context.Context, s api.Script, streams api.Streams, host api.Host) (api.ScriptResult, error) {
	return c.runScript(ctx, route{path: "/v1/scripts"}, s, streams, host)
}

func (c *Client) runScript(ctx context.Context, r route, s api.Script, streams api.Streams, host api.Host) (api.ScriptResult, error) {
	var answering sync.WaitGroup
	defer answering.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return retryWhileFull(ctx, func() (api.ScriptResult, error) {
		return mayHaveRun(postForEvents[api.ScriptResult](ctx, c, r, s, streams, func(call api.Call) {
			answering.Go(func() { c.answer(ctx, call, host) })
		}))
	})
}

func (c *Client) answer(ctx context.Context, call api.Call, host api.Host) {
	value, err := host(ctx, call)
	if told, ok := errors.AsType[*script.ToolError](err); ok {
		err = told
	} else if err != nil && call.Usage == nil {
		err = errors.New("the tool failed") // its text may hold a key
	}
	to := named("/v1/calls", call.ID, "")
	if err == nil {
		err = c.exchange(ctx, http.MethodPost, to, api.Answer{Value: value}, nil)
	}
	if err != nil {
		_ = c.exchange(ctx, http.MethodPost, to, api.Answer{Error: new(err.Error())}, nil) // if this fails too, the script has ended or will
	}
}

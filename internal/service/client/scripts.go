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
func (c *Client) RunScript(ctx context.Context, name string, s api.Script, streams api.Streams, host api.Host) (api.ScriptResult, error) {
	r := route{path: "/v1/scripts"}
	if name != "" {
		r = workspace(name, "/scripts")
	}
	var answering sync.WaitGroup
	defer answering.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return patiently(ctx, func() (api.ScriptResult, error) {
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
		err = errors.New(script.ToolFailed) // its text may hold a key
	}
	to := named("/v1/calls", call.ID, "")
	if err == nil {
		err = c.do(ctx, http.MethodPost, to, api.Answer{Value: value})
	}
	if err != nil {
		_ = c.do(ctx, http.MethodPost, to, api.Answer{Error: new(err.Error())}) // if this fails too, the script has ended or will
	}
}

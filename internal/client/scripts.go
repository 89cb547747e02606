package client

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/internal/api"
)

// RunScript implements [api.Scripts].
func (c *Client) RunScript(ctx context.Context, name string, s api.Script, streams api.Streams, host api.Host) (api.ScriptResult, error) {
	r := route{path: "/v1/scripts"}
	if name != "" {
		r = workspace(name, "/scripts")
	}
	return patiently(ctx, func() (api.ScriptResult, error) { return c.runScript(ctx, r.capturing(streams), s, streams, host) })
}

func (c *Client) runScript(ctx context.Context, r route, s api.Script, streams api.Streams, host api.Host) (result api.ScriptResult, err error) {
	text, err := encode(s)
	if err != nil {
		return result, err
	}
	var answering sync.WaitGroup
	defer answering.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	response, err := c.send(ctx, http.MethodPost, r, api.MediaJSON, api.MediaEvents, bytes.NewReader(text))
	if err != nil {
		return result, err
	}
	defer response.Body.Close()

	for events := jsontext.NewDecoder(response.Body, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)); err == nil; {
		var event api.Event[api.ScriptResult]
		switch err = json.UnmarshalDecode(events, &event); {
		case err != nil:
			return result, c.broken(ctx, fmt.Errorf("read an event: %w", err))
		case event.Error != nil:
			return result, event.Error.Err()
		case event.Result != nil:
			return *event.Result, nil
		case event.Call != nil:
			answering.Go(func() { c.answer(ctx, *event.Call, host) })
		case event.Type == api.EventStdout:
			_, err = streams.Stdout.Write(event.Data)
		case event.Type == api.EventStderr:
			_, err = streams.Stderr.Write(event.Data)
		}
	}
	return result, err
}

func (c *Client) answer(ctx context.Context, call api.Call, host api.Host) {
	value, err := host(ctx, call)
	to := named("/v1/calls", call.ID, "")
	if err == nil {
		err = c.do(ctx, http.MethodPost, to, api.Answer{Value: value})
	}
	if err != nil {
		_ = c.do(ctx, http.MethodPost, to, api.Answer{Error: new(err.Error())}) // if this fails too, the script has ended or will
	}
}

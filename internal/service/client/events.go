package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/internal/service/api"
)

// postForEvents sends request, and follows the events of the answer to its result.
// Unlike a plain answer, events have a heartbeat. onCall may be nil if none can come.
func postForEvents[Out any](ctx context.Context, c *Client, r route, request any, streams api.Streams, onCall func(api.Call)) (out Out, err error) {
	text, err := encode(request)
	if err != nil {
		return out, err
	}
	response, err := c.send(ctx, http.MethodPost, r.capturing(streams), api.MediaJSON, api.MediaEvents, bytes.NewReader(text))
	if err != nil {
		return out, err
	}
	defer response.Body.Close()

	for events := jsontext.NewDecoder(response.Body, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)); err == nil; {
		var event api.Event[Out]
		switch err = json.UnmarshalDecode(events, &event); {
		case err != nil:
			return out, c.broken(ctx, fmt.Errorf("read an event: %w", err))
		case event.Error != nil:
			return out, event.Error.Err()
		case event.Result != nil:
			_, _ = io.Copy(io.Discard, response.Body) // a connection is reused only once its answer has ended
			return *event.Result, nil
		case event.Call != nil && onCall != nil:
			onCall(*event.Call)
		case event.Type == api.EventStdout && streams.Stdout != nil:
			_, err = streams.Stdout.Write(event.Data)
		case event.Type == api.EventStderr && streams.Stderr != nil:
			_, err = streams.Stderr.Write(event.Data)
		}
	}
	return out, err
}

package docker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/client"
)

// maxAnswer bounds the body of an answer to request.
const maxAnswer = 1 << 20

// request makes a call whose JSON has fields that Docker's client does not know.
// in and out may be nil.
func (c *conn) request(ctx context.Context, method, path string, in, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	return c.send(ctx, method, path, "application/json", &body, out)
}

func (c *conn) send(ctx context.Context, method, path, contentType string, body io.Reader, out any) error {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+client.DummyHost+"/v"+c.api.ClientVersion()+path, body)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", contentType)
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return c.api.Dialer()(ctx) },
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer := json.NewDecoder(io.LimitReader(resp.Body, maxAnswer))
	if resp.StatusCode >= http.StatusMultipleChoices {
		refusal := types.ErrorResponse{Message: resp.Status} // if the body says no more
		_ = answer.Decode(&refusal)
		if resp.StatusCode == http.StatusNotFound {
			return errdefs.ErrNotFound.WithMessage(refusal.Message)
		}
		return errors.New(refusal.Message)
	}
	if out == nil {
		return nil
	}
	return answer.Decode(out)
}

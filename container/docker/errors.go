package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/docker/docker/client"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// explain translates an error of the API client, whose types must not leave
// this package.
func (c *conn) explain(err error) error {
	_, isNet := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case errors.Is(err, context.DeadlineExceeded):
		return driver.NoAnswer(c.info.Endpoint)
	case isNet, client.IsErrConnectionFailed(err), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w at %s: %s", driver.ErrUnavailable, c.info.Endpoint, err.Error())
	default:
		return errors.New(strings.TrimPrefix(err.Error(), "Error response from daemon: "))
	}
}

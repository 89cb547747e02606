package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// pullEvent is one message of a pull's body, which also carries its errors.
type pullEvent struct {
	ID, Status, Error string
	ErrorDetail       struct{ Message string }
	ProgressDetail    struct{ Current, Total int64 }
}

// pull has the engine fetch the image, with the user's credentials for its registry.
func (c *conn) pull(ctx context.Context, req driver.ImageRequest) error {
	repo, err := reference.ParseNormalizedNamed(req.Ref)
	if err != nil {
		return err
	}
	login, err := findLogin(ctx, repo, c.podman)
	if err != nil {
		return err
	}
	options := image.PullOptions{Platform: req.Platform}
	if login.file != "" {
		if options.RegistryAuth, err = registry.EncodeAuthConfig(login.auth); err != nil {
			return err
		}
	}
	body, err := c.api.ImagePull(ctx, req.Ref, options)
	if err == nil {
		defer body.Close()
		err = followPull(body, req.OnPull)
	}
	if err = c.explain(err); err == nil || ctx.Err() != nil || errors.Is(err, driver.ErrUnavailable) {
		return err
	}
	return login.blame(err, reference.Domain(repo), c.podman)
}

// followPull reads a pull's body to its end, and reports the bytes of the layers seen so far.
func followPull(body io.Reader, progress func(current, total int64)) error {
	progress(0, 0)
	type layer struct{ current, total int64 }
	layers := map[string]layer{}
	for events := json.NewDecoder(body); ; {
		var event pullEvent
		switch err := events.Decode(&event); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case event.Error != "" || event.ErrorDetail.Message != "":
			return errors.New(cmp.Or(event.ErrorDetail.Message, event.Error))
		case event.Status == "Downloading":
			layers[event.ID] = layer{event.ProgressDetail.Current, event.ProgressDetail.Total}
		case event.Status == "Download complete":
			layers[event.ID] = layer{layers[event.ID].total, layers[event.ID].total}
		default:
			continue
		}
		var sum layer
		for _, l := range layers {
			sum = layer{sum.current + l.current, sum.total + l.total}
		}
		progress(sum.current, sum.total)
	}
}

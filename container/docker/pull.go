package docker

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/docker/docker/api/types/image"

	"github.com/warmpool/warmpool/internal/driver"
)

// pullEvent is one message of a pull's body, which also carries its errors.
type pullEvent struct {
	ID, Status, Error string
	ProgressDetail    struct{ Current, Total int64 }
}

func (c *conn) pull(ctx context.Context, req driver.ImageRequest) error {
	body, err := c.api.ImagePull(ctx, req.Ref, image.PullOptions{Platform: req.Platform})
	if err != nil {
		return c.explain(err)
	}
	defer body.Close()

	req.OnPull(0, 0)
	type layer struct{ current, total int64 }
	layers := map[string]layer{}
	for events := json.NewDecoder(body); ; {
		var event pullEvent
		switch err := events.Decode(&event); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return c.explain(err)
		case event.Error != "":
			return errors.New(event.Error)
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
		req.OnPull(sum.current, sum.total)
	}
}

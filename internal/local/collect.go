package local

import (
	"context"
	"errors"
	"fmt"

	"github.com/docker/go-units"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/api"
)

// collect reads the named files, up to limit bytes in all. A file that does
// not fit is an error of its own, and leaves the room to those after it. Only
// the loss of the container fails them all.
func collect(ctx context.Context, l lease, names []string, limit int) (map[string]api.Collected, error) {
	if len(names) == 0 {
		return nil, nil
	}
	files := make(map[string]api.Collected, len(names))
	room := limit
	for _, name := range names {
		if _, done := files[name]; done {
			continue
		}
		buf := boundedBuffer{limit: room}
		err := escapePath(l.ReadTo(ctx, api.UnescapeName(name), &buf))
		if errors.Is(err, container.ErrLost) {
			return nil, fmt.Errorf("collect: %w", err)
		}
		if errors.Is(err, errNoRoom) {
			err = fmt.Errorf("%s: too large: a job may collect %s in all", name, units.BytesSize(float64(limit)))
		}
		if err != nil {
			files[name] = api.Collected{Error: err.Error()}
			continue
		}
		files[name] = api.Collected{Data: buf.data}
		room -= len(buf.data)
	}
	return files, nil
}

var errNoRoom = errors.New("no room")

type boundedBuffer struct {
	data  []byte
	limit int
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > b.limit {
		return 0, errNoRoom
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

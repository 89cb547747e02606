package local

import (
	"context"
	"errors"
	"fmt"

	"github.com/docker/go-units"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/spool"
)

// collect reads the named files, up to limit bytes in all. A file that does
// not fit is an error of its own, and leaves the rest to those after it. Only
// the loss of the container fails them all.
func collect(ctx context.Context, l lease, wanted []api.Collect, limit int, s *spool.Spool) (map[string]api.Collected, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	files := make(map[string]api.Collected, len(wanted))
	var names []string
	globs := globber{ctx: ctx, lease: l}
	for _, w := range wanted {
		if !w.IsGlob {
			names = append(names, w.Path)
			continue
		}
		found, err := globs.find(api.UnescapeName(w.Path))
		if errors.Is(err, container.ErrLost) {
			return nil, fmt.Errorf("collect: %w", err)
		} else if err != nil {
			files[w.Path] = api.Collected{Error: escapePath(err).Error()}
		}
		names = append(names, describeAll(found, api.EscapeName)...)
	}

	remaining := limit
	for _, name := range names {
		if _, done := files[name]; done {
			continue
		}
		data, size, err := readFile(ctx, l, name, remaining, s)
		if errors.Is(err, container.ErrLost) {
			return nil, fmt.Errorf("collect: %w", err)
		}
		if errors.Is(err, errOverLimit) {
			err = fmt.Errorf("%s: too large: a job may collect %s in all", name, units.BytesSize(float64(limit)))
		}
		if err != nil {
			files[name] = api.Collected{Error: err.Error()}
			continue
		}
		files[name] = api.Collected{Data: data}
		remaining -= size
	}
	return files, nil
}

var errOverLimit = errors.New("over the limit")

// readFile returns a file of up to limit bytes, or with a spool its stand-in.
func readFile(ctx context.Context, l lease, name string, limit int, s *spool.Spool) (data []byte, size int, err error) {
	file := &boundedBuffer{limit: limit, spool: s}
	err = escapePath(l.ReadTo(ctx, api.UnescapeName(name), file))
	if file.held == nil {
		return file.data, file.size, err
	}
	isText := false
	if err == nil {
		isText, err = file.held.IsUTF8()
	}
	switch {
	case err != nil:
		file.held.Discard()
		return nil, 0, err
	case isText:
		return []byte(file.held.AsText()), file.size, nil
	default:
		return file.held.AsBytes(), file.size, nil
	}
}

// boundedBuffer moves to the spool, if there is one, once it is not small.
type boundedBuffer struct {
	size, limit int
	spool       *spool.Spool
	data        []byte
	held        *spool.Buffer
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.size += len(p); b.size > b.limit {
		return 0, errOverLimit
	}
	if b.held != nil {
		return b.held.Write(p)
	}
	var err error
	if b.data = append(b.data, p...); !b.spool.Fits(len(b.data)) {
		b.held, err = b.spool.Hold(b.data)
	}
	return len(p), err
}

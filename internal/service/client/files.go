package client

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/service/api"
)

func file(name, rest, path string) route { return workspace(name, rest).with("path", path) }

// ReadFile implements [api.Containers].
func (c *Client) ReadFile(ctx context.Context, name, path string, w io.Writer) error {
	return c.download(ctx, file(name, "/file", path), w)
}

// WriteFile implements [api.Containers].
func (c *Client) WriteFile(ctx context.Context, name, path string, r io.Reader, mode fs.FileMode) error {
	to := file(name, "/file", path)
	if mode != 0 {
		to = to.with("mode", fmt.Sprintf("%03o", uint32(mode)))
	}
	return c.upload(ctx, to, api.MediaBytes, r)
}

// Stat implements [api.Containers].
func (c *Client) Stat(ctx context.Context, name, path string) (api.FileInfo, error) {
	return call[api.FileInfo](ctx, c, http.MethodGet, file(name, "/stat", path), nil)
}

// ReadDir implements [api.Containers].
func (c *Client) ReadDir(ctx context.Context, name, path string) ([]api.FileInfo, error) {
	list, err := call[api.FileList](ctx, c, http.MethodGet, file(name, "/dir", path), nil)
	return list.Files, err
}

// RemoveFile implements [api.Containers].
func (c *Client) RemoveFile(ctx context.Context, name, path string, recursive bool) error {
	return c.do(ctx, http.MethodDelete, file(name, "/file", path).with("recursive", recursive), nil)
}

// ReadTar implements [api.Containers].
func (c *Client) ReadTar(ctx context.Context, name, path string, w io.Writer) error {
	return c.download(ctx, file(name, "/tar", path), w)
}

// WriteTar implements [api.Containers].
func (c *Client) WriteTar(ctx context.Context, name, path string, r io.Reader) error {
	return c.upload(ctx, file(name, "/tar", path), api.MediaTar, r)
}

func (c *Client) upload(ctx context.Context, to route, media string, r io.Reader) error {
	source := &watchedReader{r: r}
	response, err := c.send(ctx, http.MethodPut, to, media, api.MediaJSON, source)
	if err != nil {
		return source.blame(err)
	}
	return response.Body.Close()
}

func (c *Client) download(ctx context.Context, from route, w io.Writer) error {
	response, err := c.send(ctx, http.MethodGet, from, "", api.MediaFrames, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	late := demux.NewCapture(maxProblemBytes, demux.Head)
	source := &watchedReader{r: demux.NewReader(response.Body, late)}
	if _, err := io.Copy(w, source); source.blame(nil) != nil {
		return c.broken(ctx, err)
	} else if err != nil || len(late.Bytes()) == 0 {
		return err
	}
	var problem api.Problem
	if err := json.Unmarshal(late.Bytes(), &problem); err != nil {
		return fmt.Errorf("the answer of %s: %w", c.host, err)
	}
	return problem.Err()
}

// watchedReader tells which side of a copy has failed.
type watchedReader struct {
	r      io.Reader
	failed atomic.Pointer[error] // net/http reads on a goroutine of its own
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.r.Read(p)
	if err != nil && err != io.EOF {
		w.failed.Store(&err)
	}
	return n, err
}

// blame returns the reader's error if it had one, and else other.
func (w *watchedReader) blame(other error) error {
	if err := w.failed.Load(); err != nil {
		return *err
	}
	return other
}

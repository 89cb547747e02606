package client

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/service/api"
)

// sandbox is the [api.Sandbox] of a workspace.
type sandbox struct {
	client *Client
	name   string
}

// Sandbox implements [api.Sandboxes].
func (c *Client) Sandbox(name string) api.Sandbox { return sandbox{c, name} }

func (s sandbox) Exec(ctx context.Context, cmd api.Exec, streams api.Streams) (api.ExecResult, error) {
	return command[api.ExecResult](ctx, s.client, workspace(s.name, "/exec"), cmd, streams)
}

func (s sandbox) RunScript(ctx context.Context, script api.Script, streams api.Streams, host api.Host) (api.ScriptResult, error) {
	return s.client.runScript(ctx, workspace(s.name, "/scripts"), script, streams, host)
}

func (s sandbox) RunCode(ctx context.Context, cell api.Cell, streams api.Streams) (api.CellResult, error) {
	return mayHaveRun(postForEvents[api.CellResult](ctx, s.client, workspace(s.name, "/code"), cell, streams, nil))
}

func (s sandbox) Forward(ctx context.Context, port int, in io.Reader, out io.Writer) error {
	_, err := attach[none](ctx, s.client, workspace(s.name, "/forward").with("port", port), nil, api.Streams{Stdin: in, Stdout: out})
	return err
}

func (s sandbox) Do(ctx context.Context, r api.Request) error {
	method, path, _ := strings.Cut(r.At, " ")
	to := workspace(s.name, path)
	for _, arg := range r.Params {
		if text := arg.Text(); arg.InPath {
			to.path = strings.Replace(to.path, "{"+arg.Name+"}", url.PathEscape(text), 1)
		} else if text != "" || arg.Required {
			to = to.with(arg.Name, text)
		}
	}
	switch {
	case r.Upload != nil:
		return s.client.upload(ctx, method, to, r.Media, *r.Upload, r.Out)
	case r.Download != nil:
		return s.client.download(ctx, method, to, *r.Download)
	}
	err := s.client.exchange(ctx, method, to, r.Body, r.Out)
	if r.Command {
		_, err = mayHaveRun(none{}, err)
	}
	return err
}

func (c *Client) upload(ctx context.Context, method string, to route, media string, r io.Reader, out any) error {
	source := &watchedReader{r: r}
	response, err := c.send(ctx, method, to, media, api.MediaJSON, source)
	if err != nil {
		return source.blame(err)
	}
	return c.receive(ctx, response, out)
}

func (c *Client) download(ctx context.Context, method string, from route, w io.Writer) error {
	response, err := c.send(ctx, method, from, "", api.MediaFrames, nil)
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

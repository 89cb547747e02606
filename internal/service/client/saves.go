package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/security"
)

// discardTimeout bounds the removal of an import that could not be completed.
const discardTimeout = 30 * time.Second

// Diff implements [api.Workspaces].
func (c *Client) Diff(ctx context.Context, name, snapshot string) ([]api.Change, error) {
	list, err := call[api.ChangeList](ctx, c, http.MethodGet, workspace(name, "/diff").with("snapshot", snapshot), nil)
	return list.Changes, err
}

// Restore implements [api.Workspaces].
func (c *Client) Restore(ctx context.Context, name string, options api.RestoreOptions) (api.Restored, error) {
	return call[api.Restored](ctx, c, http.MethodPost, workspace(name, "/restore"), options)
}

// Export implements [api.Saves].
func (c *Client) Export(ctx context.Context, name string, to io.Writer) error {
	return c.download(ctx, http.MethodGet, workspace(name, "/export"), to)
}

// ExportSnapshot implements [api.Saves].
func (c *Client) ExportSnapshot(ctx context.Context, snapshot string, to io.Writer) error {
	return c.download(ctx, http.MethodGet, named(snapshotsPath, snapshot, "/export"), to)
}

// Check implements [api.Saves].
func (c *Client) Check(ctx context.Context) (api.CheckReport, error) {
	return call[api.CheckReport](ctx, c, http.MethodPost, route{path: "/v1/check"}, nil)
}

// Import implements [api.Workspaces]. The archive is the body, and a URL is no
// place for secrets, so the variables follow in a call of their own.
func (c *Client) Import(ctx context.Context, name string, options api.WorkspaceOptions, archive io.Reader) (made api.Workspace, err error) {
	variables := api.WorkspaceOptions{Env: options.Env}
	if _, err := encode(variables); err != nil {
		return made, err
	}
	if err := security.CheckEnv(options.Env); err != nil {
		return made, err
	}
	err = c.upload(ctx, http.MethodPost, importRoute(name, options), api.MediaTar, archive, &made)
	if err != nil || len(options.Env) == 0 {
		return made, err
	}
	if made, err = c.Create(ctx, name, variables); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardTimeout)
		defer cancel()
		err = errors.Join(err, c.Delete(ctx, name))
	}
	return made, err
}

func importRoute(name string, o api.WorkspaceOptions) route {
	to := workspace(name, "/import")
	for key, text := range map[string]string{"pool": o.Pool, "image": o.Image, "from": o.From} {
		if text != "" {
			to = to.with(key, text)
		}
	}
	for key, limit := range map[string]api.Duration{"idle_timeout": o.IdleTimeout, "max_lifetime": o.MaxLifetime} {
		if text, _ := limit.MarshalText(); limit != 0 {
			to = to.with(key, string(text))
		}
	}
	return to.with("temporary", o.Temporary)
}

package client

import (
	"context"
	"net/http"

	"github.com/warmpool/warmpool/internal/service/api"
)

const (
	workspacesPath = "/v1/workspaces"
	snapshotsPath  = "/v1/snapshots"
)

func workspace(name, rest string) route { return named(workspacesPath, name, rest) }

// Status implements [api.Workspaces].
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	return call[api.Status](ctx, c, http.MethodGet, route{path: "/v1/status"}, nil)
}

// Settings implements [api.Workspaces].
func (c *Client) Settings(ctx context.Context, of api.LeaseOptions) (api.PoolSettings, error) {
	return retryWhileFull(ctx, func() (api.PoolSettings, error) {
		return call[api.PoolSettings](ctx, c, http.MethodPost, route{path: "/v1/settings"}, of)
	})
}

// List implements [api.Workspaces].
func (c *Client) List(ctx context.Context) ([]api.Workspace, error) {
	list, err := call[api.WorkspaceList](ctx, c, http.MethodGet, route{path: workspacesPath}, nil)
	return list.Workspaces, err
}

// Get implements [api.Workspaces].
func (c *Client) Get(ctx context.Context, name string) (api.Workspace, error) {
	return call[api.Workspace](ctx, c, http.MethodGet, workspace(name, ""), nil)
}

// Create implements [api.Workspaces].
func (c *Client) Create(ctx context.Context, name string, options api.WorkspaceOptions) (api.Workspace, error) {
	return call[api.Workspace](ctx, c, http.MethodPut, workspace(name, ""), options)
}

// KeepAlive implements [api.Workspaces].
func (c *Client) KeepAlive(ctx context.Context, name string) (api.Workspace, error) {
	return call[api.Workspace](ctx, c, http.MethodPost, workspace(name, "/keepalive"), nil)
}

// Checkpoint implements [api.Workspaces].
func (c *Client) Checkpoint(ctx context.Context, name string) (api.Workspace, error) {
	return call[api.Workspace](ctx, c, http.MethodPost, workspace(name, "/checkpoint"), nil)
}

// Stop implements [api.Workspaces].
func (c *Client) Stop(ctx context.Context, name string) (api.Workspace, error) {
	return call[api.Workspace](ctx, c, http.MethodPost, workspace(name, "/stop"), nil)
}

// Resume implements [api.Workspaces].
func (c *Client) Resume(ctx context.Context, name string) (api.Workspace, error) {
	return call[api.Workspace](ctx, c, http.MethodPost, workspace(name, "/resume"), nil)
}

// ForceResume implements [api.Workspaces].
func (c *Client) ForceResume(ctx context.Context, name string) (api.Workspace, error) {
	return call[api.Workspace](ctx, c, http.MethodPost, workspace(name, "/resume"), api.ResumeOptions{Force: true})
}

// Delete implements [api.Workspaces].
func (c *Client) Delete(ctx context.Context, name string) error {
	return c.exchange(ctx, http.MethodDelete, workspace(name, ""), nil, nil)
}

// Fork implements [api.Workspaces].
func (c *Client) Fork(ctx context.Context, name, newName string) (api.Workspace, error) {
	return call[api.Workspace](ctx, c, http.MethodPost, workspace(name, "/fork"), api.NewName{Name: newName})
}

// Snapshot implements [api.Workspaces].
func (c *Client) Snapshot(ctx context.Context, name string, options api.SnapshotOptions) (api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, http.MethodPost, workspace(name, "/snapshot"), options)
}

// Snapshots implements [api.Workspaces].
func (c *Client) Snapshots(ctx context.Context) ([]api.Snapshot, error) {
	list, err := call[api.SnapshotList](ctx, c, http.MethodGet, route{path: snapshotsPath}, nil)
	return list.Snapshots, err
}

// DeleteSnapshot implements [api.Workspaces].
func (c *Client) DeleteSnapshot(ctx context.Context, snapshot string) error {
	return c.exchange(ctx, http.MethodDelete, named(snapshotsPath, snapshot, ""), nil, nil)
}

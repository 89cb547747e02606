package client

import (
	"context"
	"net/http"
	"strconv"

	"github.com/warmpool/warmpool/internal/service/api"
)

const (
	workspacesPath = "/v1/workspaces"
	snapshotsPath  = "/v1/snapshots"
)

func workspace(name, rest string) route { return named(workspacesPath, name, rest) }

func process(name string, id int, rest string) route {
	return workspace(name, "/processes/"+strconv.Itoa(id)+rest)
}

// Status implements [api.Workspaces].
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	return call[api.Status](ctx, c, http.MethodGet, route{path: "/v1/status"}, nil)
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

// Delete implements [api.Workspaces].
func (c *Client) Delete(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodDelete, workspace(name, ""), nil)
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
	return c.do(ctx, http.MethodDelete, named(snapshotsPath, snapshot, ""), nil)
}

// Start implements [api.Workspaces].
func (c *Client) Start(ctx context.Context, name string, cmd api.Exec) (api.Process, error) {
	return mayHaveRun(call[api.Process](ctx, c, http.MethodPost, workspace(name, "/processes"), cmd))
}

// Processes implements [api.Workspaces].
func (c *Client) Processes(ctx context.Context, name string) ([]api.Process, error) {
	list, err := call[api.ProcessList](ctx, c, http.MethodGet, workspace(name, "/processes"), nil)
	return list.Processes, err
}

// Output implements [api.Workspaces].
func (c *Client) Output(ctx context.Context, name string, id int, offset int64, wait bool) (api.Output, error) {
	return call[api.Output](ctx, c, http.MethodGet, process(name, id, "/output").with("offset", offset).with("wait", wait), nil)
}

// WriteStdin implements [api.Workspaces].
func (c *Client) WriteStdin(ctx context.Context, name string, id int, data []byte, end bool) error {
	return c.do(ctx, http.MethodPost, process(name, id, "/stdin"), api.Input{Data: data, End: end})
}

// Signal implements [api.Workspaces].
func (c *Client) Signal(ctx context.Context, name string, id int, signal string) error {
	return c.do(ctx, http.MethodPost, process(name, id, "/signal"), api.Signal{Signal: signal})
}

// Wait implements [api.Workspaces].
func (c *Client) Wait(ctx context.Context, name string, id int) (api.Process, error) {
	return call[api.Process](ctx, c, http.MethodGet, process(name, id, "/wait"), nil)
}

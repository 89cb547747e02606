package pool

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/warmpool/warmpool/internal/workspace"
)

var errNoState = errors.New("workspaces need a state folder: set ManagerConfig.StateDir")

// Workspace returns the workspace of that name, running, and makes one if there
// is none. One that exists gets the given Env and timeouts, over its own; another
// Pool, Image or From is an error that matches [ErrExists]. After an error,
// nothing has been made or changed.
func (m *Manager) Workspace(ctx context.Context, name string, options WorkspaceOptions) (*Workspace, error) {
	if m.registry == nil {
		return nil, errNoState
	}
	options.Temporary = options.Temporary || m.current().config.Ephemeral
	return m.wrap(counted(m, func() (*workspace.Workspace, error) { return m.registry.Get(ctx, name, workspace.Options(options)) }))
}

// Lookup returns an existing workspace, and does not start it.
func (m *Manager) Lookup(name string) (*Workspace, error) {
	if m.registry == nil {
		return nil, errNoState
	}
	return m.wrap(m.registry.Lookup(name))
}

// Workspaces returns them all, sorted by name.
func (m *Manager) Workspaces() []*Workspace {
	if m.registry == nil {
		return nil
	}
	var list []*Workspace
	for _, life := range m.registry.Workspaces() {
		list = append(list, m.newWorkspace(life))
	}
	return list
}

func (m *Manager) wrap(life *workspace.Workspace, err error) (*Workspace, error) {
	if err != nil {
		return nil, err
	}
	return m.newWorkspace(life), nil
}

// Snapshot describes a saved copy of a workspace: see [Workspace.Snapshot].
type Snapshot struct {
	Name, Pool, Image string
	CreatedAt         time.Time
	Bytes             int64 // compressed; other snapshots and workspaces may share them
}

// Snapshots returns them all, sorted by name.
func (m *Manager) Snapshots() []Snapshot {
	if m.registry == nil {
		return nil
	}
	var list []Snapshot
	for _, s := range m.registry.Snapshots() {
		list = append(list, Snapshot(s))
	}
	return list
}

// ExportSnapshot is like [Workspace.Export], for a snapshot.
func (m *Manager) ExportSnapshot(ctx context.Context, name string, to io.Writer) error {
	if m.registry == nil {
		return errNoState
	}
	return m.count(func() error { return m.registry.ExportSnapshot(ctx, name, to) })
}

// DeleteSnapshot removes a snapshot. Workspaces made from it keep their files.
func (m *Manager) DeleteSnapshot(name string) error {
	if m.registry == nil {
		return errNoState
	}
	return m.count(func() error { return m.registry.DeleteSnapshot(name) })
}

package pool

import (
	"context"
	"io"

	"github.com/warmpool/warmpool/internal/workspace"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// StateFolder reads a [ManagerConfig.StateDir] with no Manager and no engine. It
// changes nothing, so a Manager may be using the folder meanwhile.
type StateFolder struct{ folder workspace.Folder }

// OpenStateFolder opens one. If dir is none, the error matches fs.ErrNotExist.
// There is nothing to close.
func OpenStateFolder(dir string) (*StateFolder, error) {
	folder, err := workspace.OpenFolder(dir)
	if err != nil {
		return nil, err
	}
	return &StateFolder{folder}, nil
}

// Workspace describes one. If it has a container, which may have newer files than
// its save, its State is [StateRunning].
func (f *StateFolder) Workspace(name string) (WorkspaceInfo, error) {
	info, err := f.folder.Info(name)
	return newWorkspaceInfo(info), err
}

// Export is like [Workspace.Export], but writes the last save.
func (f *StateFolder) Export(ctx context.Context, name string, to io.Writer) error {
	return f.folder.Export(ctx, store.Workspaces, name, to)
}

// ExportSnapshot is as [Manager.ExportSnapshot].
func (f *StateFolder) ExportSnapshot(ctx context.Context, name string, to io.Writer) error {
	return f.folder.Export(ctx, store.Snapshots, name, to)
}

// Check is as [Manager.Check].
func (f *StateFolder) Check(ctx context.Context) (CheckReport, error) {
	return newCheckReport(f.folder.Check(ctx))
}

// Check reads all of the state folder, and reports what is damaged. Workspaces can be
// used meanwhile. An error means that the check itself could not be finished.
func (m *Manager) Check(ctx context.Context) (CheckReport, error) {
	if m.registry == nil {
		return CheckReport{}, errNoState
	}
	return newCheckReport(m.registry.Check(ctx))
}

// CheckReport is what [Manager.Check] found.
type CheckReport struct {
	// Workspaces and Snapshots count those that were checked.
	Workspaces, Snapshots int
	// Damaged has the workspaces and then the snapshots, each sorted by name.
	Damaged []Damage
}

// Damage is a workspace or a snapshot that cannot be restored.
type Damage struct {
	// Name is its folder's if its record cannot be read.
	Name     string
	Snapshot bool
	// Err matches [ErrSaveDamaged], [ErrSaveMissing] or [ErrStateFolder], and names
	// the file by its path within the state folder.
	Err error
}

func newCheckReport(found store.Report, err error) (CheckReport, error) {
	report := CheckReport{Workspaces: found.Workspaces, Snapshots: found.Snapshots}
	for _, damage := range found.Damaged {
		report.Damaged = append(report.Damaged, Damage(damage))
	}
	return report, err
}

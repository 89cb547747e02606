package api

import (
	"context"
	"io"

	"github.com/warmpool/warmpool/pool"
)

// Saves reads saved files. A server does that, and so does a bare state folder.
//
// An export that fails after its first byte has written no end marker.
type Saves interface {
	// Export writes a workspace's files as a tar archive, below workdir/ and home/.
	// A server saves them first.
	Export(ctx context.Context, name string, to io.Writer) error
	ExportSnapshot(ctx context.Context, snapshot string, to io.Writer) error
	// Check reads every save. Damage is in the report, and is no error.
	Check(ctx context.Context) (CheckReport, error)
}

// Change is a path that differs between a snapshot and a workspace.
type Change struct {
	Kind pool.ChangeKind `json:"kind" enum:"A,M,D" doc:"Added, modified or deleted since the snapshot."`
	Path string          `json:"path" doc:"Relative to the workdir, or after ~/ to HOME. A folder's ends in a slash. A byte that is not UTF-8 is as in a listing."`
}

// ChangeList lists the changes since a snapshot.
type ChangeList struct {
	Changes []Change `json:"changes"`
}

// RestoreOptions name the snapshot to go back to.
type RestoreOptions struct {
	Snapshot string `json:"snapshot"`
	NoUndo   bool   `json:"no_undo,omitzero" doc:"Give up the present files for good, as when they are too large to save or their save is damaged."`
}

// Restored is the result of a restore.
type Restored struct {
	Workspace Workspace `json:"workspace"`
	// Undo has the files as they were before, unless they were given up.
	Undo Snapshot `json:"undo,omitzero"`
}

// CheckReport says how many workspaces and snapshots were checked, and which are damaged.
type CheckReport struct {
	Workspaces int      `json:"workspaces"`
	Snapshots  int      `json:"snapshots"`
	Damaged    []Damage `json:"damaged"`
}

// Damage is a workspace or a snapshot that cannot be restored.
type Damage struct {
	Name     string `json:"name" doc:"Its name, or that of its folder if its record is unreadable."`
	Snapshot bool   `json:"snapshot" doc:"It is a snapshot, and not a workspace."`
	Error    string `json:"error"`
}

package api

import (
	"context"
	"io"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// Workspaces is a [Service] that also has named workspaces. Its methods that
// take a name first act on that workspace, and start it if they need to.
//
// Errors keep their class across HTTP: they match the errors of packages pool,
// container, security and io/fs that caused them, and [KindOf] works on Exec's.
type Workspaces interface {
	Service
	Scripts // in a clean container
	Sandboxes
	Saves

	Status(ctx context.Context) (Status, error)
	// Settings describes the pool that a job with this pool or image would run in, and starts it if need be.
	Settings(ctx context.Context, of LeaseOptions) (PoolSettings, error)
	List(ctx context.Context) ([]Workspace, error)
	Get(ctx context.Context, name string) (Workspace, error)
	// Create returns the workspace of that name, and makes it if there is none.
	Create(ctx context.Context, name string, options WorkspaceOptions) (Workspace, error)
	// Import makes a workspace from a tar archive. It refuses a name that is taken.
	Import(ctx context.Context, name string, options WorkspaceOptions, archive io.Reader) (Workspace, error)
	KeepAlive(ctx context.Context, name string) (Workspace, error)
	Checkpoint(ctx context.Context, name string) (Workspace, error)
	Stop(ctx context.Context, name string) (Workspace, error)
	// Resume starts a workspace: it unpauses a paused one, and takes a lost one back to its last save.
	Resume(ctx context.Context, name string) (Workspace, error)
	// ForceResume also gives up a container that stays out of reach.
	ForceResume(ctx context.Context, name string) (Workspace, error)
	Delete(ctx context.Context, name string) error
	Fork(ctx context.Context, name, newName string) (Workspace, error)
	Snapshot(ctx context.Context, name string, options SnapshotOptions) (Snapshot, error)
	Snapshots(ctx context.Context) ([]Snapshot, error)
	DeleteSnapshot(ctx context.Context, snapshot string) error
	// Diff saves the workspace, and lists what has changed since the snapshot.
	Diff(ctx context.Context, name, snapshot string) ([]Change, error)
	// Restore ends the workspace's processes, and puts the snapshot's files back.
	Restore(ctx context.Context, name string, options RestoreOptions) (Restored, error)
}

// WorkspaceOptions describe a workspace. A zero field means the default, or for
// one that exists no change.
type WorkspaceOptions struct {
	Pool        string            `json:"pool,omitzero"`
	Image       string            `json:"image,omitzero"`
	From        string            `json:"from,omitzero"` // a snapshot
	Env         map[string]string `json:"env,omitempty"`
	IdleTimeout Duration          `json:"idle_timeout,omitzero"`
	MaxLifetime Duration          `json:"max_lifetime,omitzero"`
	Temporary   bool              `json:"temporary,omitzero" doc:"Remove it, with its files, when the server ends."`
}

// States are the values of [Workspace.State].
var States = []pool.State{pool.StateRunning, pool.StateStopped, pool.StateUnreachable, pool.StateLost}

// Workspace describes a workspace.
type Workspace struct {
	Name        string    `json:"name"`
	State       string    `json:"state" doc:"running, stopped, unreachable or lost."`
	Pool        string    `json:"pool"`
	Image       string    `json:"image"`
	Container   string    `json:"container,omitzero"`
	Cwd         string    `json:"cwd,omitzero" doc:"Where the next command with keep_shell starts, once one has ended."`
	IdleTimeout Duration  `json:"idle_timeout"`
	MaxLifetime Duration  `json:"max_lifetime"`
	Temporary   bool      `json:"temporary"`
	CreatedAt   time.Time `json:"created_at"`
	UsedAt      time.Time `json:"used_at"`
	SavedAt     time.Time `json:"saved_at,omitzero"`
	SavedBytes  int64     `json:"saved_bytes"`
	// SaveError is why the last save failed, if it did.
	SaveError string `json:"save_error,omitzero"`
	// Notice says, once, what did not survive a restore. Create, Import, Resume, Restore and Fork set it.
	Notice string `json:"notice,omitzero"`
}

// SnapshotOptions describe a new snapshot.
type SnapshotOptions struct {
	Name    string `json:"name"`
	WithEnv bool   `json:"with_env,omitzero" doc:"Copy the variables and the shell state too, secrets included."`
}

// Snapshot describes a saved copy of a workspace's files.
type Snapshot struct {
	Name      string    `json:"name"`
	Pool      string    `json:"pool"`
	Image     string    `json:"image"`
	CreatedAt time.Time `json:"created_at"`
	Bytes     int64     `json:"bytes"`
}

// Exec is a command for a workspace or a lease.
type Exec struct {
	Command
	MergeStderr bool `json:"merge_stderr,omitzero"`
	// KeepShell starts the command with the directory and exports that the last
	// such shell command ended with.
	KeepShell   bool     `json:"keep_shell,omitzero"`
	DetachAfter Duration `json:"detach_after,omitzero" doc:"How long to wait. A command that still runs then goes on as a background process. It has no timeout by default, and its stderr is merged."`
	// User replaces the pool's, in a lease of a pool whose user is root.
	User string `json:"user,omitzero"`
	// Terminal, if set, gives the command a terminal of this size. It needs streams.
	Terminal *container.TerminalSize `json:"terminal,omitzero"`
}

// ExecResult says how a command in a workspace ended.
type ExecResult struct {
	Outcome
	StdoutDropped int64    `json:"stdout_dropped_bytes,omitzero"`
	StderrDropped int64    `json:"stderr_dropped_bytes,omitzero"`
	Process       *Process `json:"process,omitzero" doc:"With the status running: the background process of detach_after. Its output_bytes is the offset that follows the output here."`
	// Notice says, once, what did not survive a restore, or that a save failed.
	Notice string `json:"notice,omitzero"`
}

// FileInfo describes a file in a workspace.
type FileInfo struct {
	Name    string    `json:"name" doc:"A byte that is not UTF-8 is U+FFFD, x and two hex digits, as in any path."`
	Type    string    `json:"type"` // "file", "dir", "symlink" or "other"
	Size    int64     `json:"size"`
	Mode    string    `json:"mode"` // octal, such as "644"
	ModTime time.Time `json:"mod_time"`
}

// Process describes a background process.
type Process struct {
	ID        int       `json:"id"`
	Cmd       []string  `json:"cmd"`
	StartedAt time.Time `json:"started_at"`
	// Status is "running", "unknown" if its container went first, or as for a command.
	Status      container.Status `json:"status"`
	ExitCode    *int             `json:"exit_code,omitzero"` // nil for those two
	Signal      string           `json:"signal,omitzero"`
	Limit       container.Limit  `json:"limit,omitzero"`
	OutputBytes int64            `json:"output_bytes"`
	EndedBy     string           `json:"ended_by,omitzero" doc:"Why it had to end with its container, such as stop, idle or container_lost."`
	// Notice is as in [ExecResult]. Start sets it.
	Notice string `json:"notice,omitzero"`
}

// Output is a piece of a process's output.
type Output struct {
	// Offset is where Data starts. It is past the offset asked for if older
	// output has been dropped.
	Offset int64 `json:"offset"`
	Data   Data  `json:"data"`
	// Done means that the process has ended, and that no output follows Data.
	Done bool `json:"done"`
}

// Status describes what runs the jobs and the workspaces.
type Status struct {
	Engine        string         `json:"engine"`
	CPUs          int            `json:"cpus"`
	Containers    int            `json:"containers"`
	MaxContainers int            `json:"max_containers"` // -1 for no limit
	Workspaces    map[string]int `json:"workspaces"`     // by state
	Pools         []PoolStatus   `json:"pools"`
}

// PoolStatus describes a pool. Its counts leave out the workspaces made from it.
type PoolStatus struct {
	Name           string           `json:"name"`
	Image          string           `json:"image"`
	ImageID        string           `json:"image_id,omitzero"`
	Size           int              `json:"size"`
	Idle           int              `json:"idle"`
	Leased         int              `json:"leased"`
	Waiting        int              `json:"waiting"`
	Acquired       int64            `json:"acquired"`
	Refused        int64            `json:"refused"`
	WaitMS         int64            `json:"wait_ms"`
	Created        int64            `json:"created"`
	CreateFailures int64            `json:"create_failures"`
	Destroyed      map[string]int64 `json:"destroyed"` // by cause
	// Error is why its last container failed to start, if it did.
	Error string `json:"error,omitzero"`
}

package pool

import (
	"context"
	"time"

	"github.com/warmpool/warmpool/internal/workspace"
)

// Workspace is a container with a name, whose files outlast it. It is safe for
// concurrent use, and is a [Sandbox].
//
// When it is stopped, by [Workspace.Stop], a timeout or for its slot, its workdir
// and HOME are saved and its container is destroyed. The next call restores
// them into a warm one.
//
// If its container dies, the next call puts a new one on the same files. Where
// they died with it, calls return a *[LostError] until [Workspace.Resume]. While
// the container is paused or out of reach, they return [ErrUnreachable].
type Workspace struct {
	calls
	manager *Manager
	life    *workspace.Workspace
}

func (m *Manager) newWorkspace(life *workspace.Workspace) *Workspace {
	w := &Workspace{manager: m, life: life}
	w.calls = calls{w}
	return w
}

// State says where a workspace's files are.
type State string

// The values of [WorkspaceInfo.State].
const (
	StateRunning     State = "running"     // in a container
	StateStopped     State = "stopped"     // it has no container, and nothing is missing
	StateUnreachable State = "unreachable" // in a container that is paused, silent or behind an outage
	StateLost        State = "lost"        // what changed after the last save is gone
)

// WorkspaceInfo describes a workspace.
type WorkspaceInfo struct {
	Name  string
	State State
	// Pool is the pool's name, or for one made on demand its image. Image is the
	// one that it runs in, or last ran in.
	Pool, Image string
	// ContainerID is empty while it is stopped.
	ContainerID              string
	IdleTimeout, MaxLifetime time.Duration
	Temporary                bool

	CreatedAt, UsedAt time.Time
	// SavedAt and SavedBytes, the compressed size, are zero before the first save.
	SavedAt    time.Time
	SavedBytes int64
	// SaveErr is why the last save failed, or nil if it did not.
	SaveErr error
}

// Name returns the workspace's name.
func (w *Workspace) Name() string { return w.life.Name() }

// Info describes the workspace. It asks no container.
func (w *Workspace) Info() WorkspaceInfo {
	info := w.life.Info()
	return WorkspaceInfo{
		Name: info.Name, State: State(info.State), Pool: info.Pool, Image: info.Image, ContainerID: info.Container,
		IdleTimeout: info.IdleTimeout, MaxLifetime: info.MaxLifetime, Temporary: info.Temporary,
		CreatedAt: info.CreatedAt, UsedAt: info.UsedAt, SavedAt: info.SavedAt, SavedBytes: info.SavedBytes, SaveErr: info.SaveErr,
	}
}

// Notice returns, once, a sentence for whoever uses the workspace: what did not
// survive a new container, or that a save failed. It is empty if there is no news.
func (w *Workspace) Notice() string { return w.life.Notice() }

// KeepAlive counts as a call: it starts the workspace if it is stopped, and
// puts off its idle timeout.
func (w *Workspace) KeepAlive(ctx context.Context) error { return w.life.KeepAlive(ctx) }

// Checkpoint saves a running workspace now, and leaves it running.
func (w *Workspace) Checkpoint(ctx context.Context) error { return w.life.Checkpoint(ctx) }

// Stop saves the workspace and destroys its container, after a SIGTERM to its
// processes. Calls in progress end with [ErrStopped]. If the save fails, the
// container stays.
func (w *Workspace) Stop(ctx context.Context) error { return w.life.Stop(ctx) }

// Resume starts the workspace. It unpauses a paused container, and if the workspace
// is lost it goes on from the last save. It never gives up a container that may
// still exist.
func (w *Workspace) Resume(ctx context.Context) error { return w.life.Resume(ctx, false) }

// ForceResume is Resume, but it removes a container that stays out of reach. Unless
// the files outlive their container, the workspace goes back to its last save.
// The engine itself must answer.
func (w *Workspace) ForceResume(ctx context.Context) error { return w.life.Resume(ctx, true) }

// Delete destroys the workspace's container and its files, for good. If it fails,
// nothing is removed, now or later.
func (w *Workspace) Delete(ctx context.Context) error { return w.life.Delete(ctx) }

// Snapshot saves the workspace, and stores those files under a name of their own
// for [WorkspaceOptions.From]. It leaves out the variables and the shell state,
// which may hold secrets. It refuses a name that is taken, and a mounted workdir.
func (w *Workspace) Snapshot(ctx context.Context, name string) (Snapshot, error) {
	made, err := w.life.Snapshot(ctx, name, false)
	return Snapshot(made), err
}

// SnapshotWithEnv is like Snapshot, but every workspace that is made from it also
// gets this one's variables and shell state.
func (w *Workspace) SnapshotWithEnv(ctx context.Context, name string) (Snapshot, error) {
	made, err := w.life.Snapshot(ctx, name, true)
	return Snapshot(made), err
}

// Fork returns a new workspace, running, with a copy of this one's files, settings,
// variables and shell state. It refuses a name that is taken, and a mounted
// workdir. If the copy cannot start, it is removed again.
func (w *Workspace) Fork(ctx context.Context, name string) (*Workspace, error) {
	return w.manager.wrap(w.life.Fork(ctx, name, w.manager.config.Ephemeral))
}

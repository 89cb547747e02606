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
func (w *Workspace) Info() WorkspaceInfo { return newWorkspaceInfo(w.life.Info()) }

func newWorkspaceInfo(info workspace.Info) WorkspaceInfo {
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
func (w *Workspace) KeepAlive(ctx context.Context) error {
	return w.manager.count(func() error { return w.life.KeepAlive(ctx) })
}

// Stop saves the workspace, ends its processes, saves what they last wrote, and
// destroys its container. Calls in progress end with [ErrStopped]. If the first save
// fails, the processes stay, and if either does, the container.
func (w *Workspace) Stop(ctx context.Context) error {
	return w.manager.count(func() error { return w.life.Stop(ctx) })
}

// Resume starts the workspace. It unpauses a paused container, and if the workspace
// is lost it goes on from the last save. It never gives up a container that may
// still exist.
func (w *Workspace) Resume(ctx context.Context) error {
	return w.manager.count(func() error { return w.life.Resume(ctx, false) })
}

// ForceResume is Resume, but it removes a container that stays out of reach. Unless
// the files outlive their container, the workspace goes back to its last save.
// The engine itself must answer.
func (w *Workspace) ForceResume(ctx context.Context) error {
	return w.manager.count(func() error { return w.life.Resume(ctx, true) })
}

// Delete destroys the workspace's container and its files, for good. If it fails,
// nothing is removed, now or later.
func (w *Workspace) Delete(ctx context.Context) error {
	return w.manager.count(func() error { return w.life.Delete(ctx) })
}

package pool

import (
	"errors"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/internal/workspace"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

var (
	// ErrExhausted means that no slot became free within [Config.AcquireTimeout], or
	// that the caller may not wait for one: see [Config.MaxWaiting] and [Pool.TryAcquire].
	ErrExhausted = errors.New("the pool is exhausted")
	// ErrClosed means that the pool is closed or shutting down.
	ErrClosed = workspace.ErrClosed
	// ErrExpired means that a lease passed [Config.LeaseIdleTimeout] or
	// [Config.LeaseLifetime], and that its container was destroyed.
	ErrExpired = errors.New("the lease has expired")
	// ErrReleased means that a lease was used after Release or Discard.
	ErrReleased = errors.New("the lease was released")

	// ErrNotFound means that there is no workspace, snapshot or pool of that name.
	ErrNotFound = workspace.ErrNotFound
	// ErrExists means that the name of a workspace or a snapshot is taken.
	ErrExists = workspace.ErrExists
	// ErrInvalid means that a name or the options of a workspace make no sense.
	ErrInvalid = workspace.ErrInvalid
	// ErrLimit means that a limit of the [ManagerConfig] was reached, other than
	// on containers. Waiting does not help.
	ErrLimit = workspace.ErrLimit
	// ErrStopped means that a call was ended because its workspace was stopped,
	// or its Manager closed.
	ErrStopped = workspace.ErrStopped
	// ErrUnreachable means that a workspace's container is paused, silent or behind
	// an outage. Its files are still there. It also matches container.ErrLost.
	ErrUnreachable = workspace.ErrUnreachable
	// ErrRestless means that a save found no moment at which the files stood still,
	// because a process that writes them cannot be paused. The last save is intact.
	ErrRestless = wire.ErrRestless
	// ErrInUse means that another process has the state folder, or with
	// [ManagerConfig.SharedState] that workspace.
	ErrInUse = store.ErrInUse
)

// LostError means that a workspace's container is gone, and with it the files that
// changed after its last save. It matches container.ErrLost. Its fields are the
// workspace's Name, the time SavedAt of that save, if any, and the cause Err.
type LostError = workspace.LostError

// The failures of the state folder. Their text names no path, so it can be shown
// to whoever uses the workspace; [ManagerConfig.Logger] gets the path and the cause.
var (
	// ErrSaveMissing means that a workspace or a snapshot was saved, and that the
	// save is gone.
	ErrSaveMissing = store.ErrSaveMissing
	// ErrSaveDamaged means that a save cannot be read to its end, or fails its checksum.
	ErrSaveDamaged = store.ErrSaveDamaged
	// ErrStateFolder is any other failure to read or write it, such as a full disk.
	ErrStateFolder = store.ErrFailed
)

package container

import (
	"errors"

	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// An error from running a command matches one of these two, unless the caller
// ended the command, through its context or a failing reader or writer.
var (
	// ErrNotRun means that the command certainly never started. It is safe to
	// try it again.
	ErrNotRun = errors.New("the command did not run")
	// ErrUnknownOutcome means that the container was lost after the command
	// was sent. It may have run, in whole or in part.
	ErrUnknownOutcome = errors.New("the command's outcome is unknown")
)

var (
	// ErrUnavailable means that the engine cannot be reached. It may come back.
	ErrUnavailable = driver.ErrUnavailable
	// ErrLost means that a container died, stopped answering or was closed.
	ErrLost = sandbox.ErrLost
	// ErrNotReusable is returned by [Container.Reset] for a container that
	// cannot be brought back to its first state.
	ErrNotReusable = sandbox.ErrNotReusable
	// ErrDirGone means that the folder of [Cmd.State] is missing or cannot be
	// entered. It comes with [ErrNotRun], but do not repeat the command unseen:
	// the state that follows starts in the workdir.
	ErrDirGone = wire.ErrDirGone
	// ErrTooLarge is returned by [Container.ReadFile] for a file above [MaxReadFile].
	ErrTooLarge = errors.New("file too large to read into memory")
)

package mcp

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

// workspace is what the tools work in. They may run at the same time.
type workspace struct {
	service      api.Workspaces
	name         string
	sandbox      api.Sandbox // of that name
	options      api.WorkspaceOptions
	defaultImage string
	open         context.Context // ends with the session

	coding chan struct{} // held by a tool that runs code or waits for it
	cell   *cell         // under coding: the one whose end the model has not seen, if any

	seen    atomic.Bool // it has existed, so it must not be made again in silence
	editing sync.Mutex  // held while a file is written, so that no edit undoes another

	numbering  sync.Mutex // held while a snapshot gets its number
	lastNumber uint64

	mu        sync.Mutex
	container string // the last one that the model knows of
	cwd       string // the shell's as last seen, or empty for the workdir
	restored  string // the snapshot last restored, unless one has been made since
	notices   []string
	unread    map[int]int64 // by process, the offset that the model has read up to
}

// wake makes or starts the workspace. The other calls would start it too, but
// most of them cannot bring the notice of what a new container lacks.
func (w *workspace) wake(ctx context.Context) error {
	if w.seen.Load() {
		// Unlike a description, this finds a container that has died unnoticed.
		now, err := w.service.KeepAlive(ctx, w.name)
		if err != nil || w.knows(now) && now.SaveError == "" {
			return err
		}
	}
	return w.create(ctx)
}

func (w *workspace) create(ctx context.Context) error {
	created, err := api.CreateWithDefault(ctx, w.service, w.name, w.options, w.defaultImage)
	if err == nil {
		w.started(created)
	}
	return err
}

// knows notes the shell's folder, and reports whether the container is the last one.
func (w *workspace) knows(now api.Workspace) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cwd = now.Cwd
	return w.container == now.Container
}

// started queues the workspace's notice. That is given out only once, so if
// another client has taken it, the model gets one of ours.
func (w *workspace) started(now api.Workspace) {
	w.seen.Store(true)
	w.mu.Lock()
	replaced := w.container != "" && w.container != now.Container
	w.container, w.cwd = now.Container, now.Cwd
	w.mu.Unlock()
	if replaced && now.Notice == "" {
		now.Notice = "the workspace has got a new container since your last call: processes and /tmp did not survive; check any file that you changed last"
	}
	w.notify(now.Notice)
}

type resumeArgs struct {
	Force bool `json:"force,omitempty" jsonschema:"destroy a container that stays out of reach, and start a new one. That ends all its processes and empties /tmp, and may lose for good every file change since the last save. A last resort: ask the user first"`
}

func (w *workspace) resume(ctx context.Context, in resumeArgs) (sdk.Content, error) {
	resume := w.service.Resume
	if in.Force {
		resume = w.service.ForceResume
	}
	resumed, err := resume(ctx, w.name)
	if errors.Is(err, pool.ErrNotFound) {
		return text("The sandbox is running, and is new and empty."), w.create(ctx)
	} else if err != nil {
		return nil, err
	}
	w.started(resumed)
	return text("The sandbox is running."), nil
}

// explainLoss is for an error that matches [container.ErrLost].
func explainLoss(err error) string {
	mayHaveRun := ""
	if errors.Is(err, container.ErrUnknownOutcome) {
		mayHaveRun = " The command may have run, in whole or in part."
	}
	lost, isLost := errors.AsType[*pool.LostError](err)
	switch unreachable := errors.Is(err, pool.ErrUnreachable); {
	case isLost:
		from := "nothing, since it was never saved"
		if !lost.SavedAt.IsZero() {
			from = "its last save, of " + lost.SavedAt.UTC().Format(time.RFC3339)
		}
		return "The sandbox is lost: its container has died, and its newest files with it." + mayHaveRun +
			" Call resume_workspace to start again from " + from + ". Later changes and all processes are gone."
	case unreachable && errors.Is(err, api.ErrUnavailable):
		return "The sandbox is out of reach, since the container engine does not answer. Nothing has been removed." + mayHaveRun +
			" It reconnects once the engine is back, and resume_workspace cannot help. If this goes on, tell the user."
	case unreachable:
		return "The sandbox is out of reach: its container is paused, or does not answer. Nothing has been removed." + mayHaveRun +
			" resume_workspace unpauses a paused one, and loses nothing. If it stays silent, try again later;" +
			" resume_workspace with force gives that container up, as a last resort."
	default:
		return "The sandbox's container died or was cut off during the call." + mayHaveRun +
			" The files of the working directory and HOME are intact, and the next call goes on with them: no resume is needed."
	}
}

// explain restates the errors whose remedy is a command that a model cannot run.
func (w *workspace) explain(err error) string {
	switch {
	case errors.Is(err, container.ErrLost):
		return explainLoss(err)
	case errors.Is(err, pool.ErrExists):
		return err.Error() + "\nOnly the user can mend this, so tell them: `warmpool mcp` needs another --name, or no --image and --pool"
	case errors.Is(err, pool.ErrNotFound) && w.seen.Load():
		return "The sandbox was removed, with its files. Call resume_workspace to start an empty one."
	case errors.Is(err, container.ErrDirGone):
		return err.Error() + "\nNothing was run. Before you repeat the command, cd to the folder that it is meant for."
	case errors.Is(err, pool.ErrRestless):
		return err.Error() + "\nWait for what is writing files to end, or end it with stop_process. Then try again."
	case errors.Is(err, container.ErrNoProcess):
		return err.Error() + "; list_processes shows the ids"
	case errors.Is(err, api.ErrUnavailable):
		return err.Error() + "\nOnly the user can mend this, so tell them. Each call tries again"
	default:
		return err.Error()
	}
}

// notify queues a notice, unless it is empty, for the next result.
func (w *workspace) notify(notice string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if notice != "" && !slices.Contains(w.notices, notice) {
		w.notices = append(w.notices, notice)
	}
}

func (w *workspace) takeNotices() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	notices := w.notices
	w.notices = nil
	return notices
}

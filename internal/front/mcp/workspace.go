package mcp

import (
	"context"
	"errors"
	"fmt"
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
	service api.Workspaces
	name    string
	sandbox api.Sandbox // of that name
	options api.WorkspaceOptions

	seen    atomic.Bool // it has existed, so it must not be made again in silence
	editing sync.Mutex  // held while a file is written, so that no edit undoes another

	mu      sync.Mutex
	notices []string
	unread  map[int]int64 // by process, the offset that the model has read up to
}

// wake makes or starts the workspace. The other calls would start it too, but
// most of them cannot bring the notice of what a restore has lost.
func (w *workspace) wake(ctx context.Context) error {
	if w.seen.Load() {
		now, err := w.service.Get(ctx, w.name)
		if err != nil || now.State == string(pool.StateRunning) && now.SaveError == "" {
			return err
		}
	}
	return w.create(ctx)
}

func (w *workspace) create(ctx context.Context) error {
	created, err := w.service.Create(ctx, w.name, w.options)
	if err == nil {
		w.seen.Store(true)
		w.notify(created.Notice)
	}
	return err
}

func (w *workspace) resume(ctx context.Context, _ struct{}) (sdk.Content, error) {
	resumed, err := w.service.Resume(ctx, w.name)
	if errors.Is(err, pool.ErrNotFound) {
		return text("The sandbox is running, and is new and empty."), w.create(ctx)
	}
	w.notify(resumed.Notice)
	return text("The sandbox is running."), err
}

// explain restates the errors whose remedy is a command that a model cannot run.
func (w *workspace) explain(ctx context.Context, err error) string {
	switch {
	case errors.Is(err, container.ErrLost):
		what, from := "The sandbox is lost: its container has died, or cannot be reached.", "its last save"
		if errors.Is(err, container.ErrUnknownOutcome) {
			what += " The command may have run, in whole or in part."
		}
		if now, err := w.service.Get(ctx, w.name); err == nil && now.SavedAt.IsZero() {
			from = "nothing, since it was never saved"
		} else if err == nil {
			from += ", of " + now.SavedAt.UTC().Format(time.RFC3339)
		}
		return fmt.Sprintf("%s Call resume_workspace to start again from %s. Later changes and all processes will be gone.", what, from)
	case errors.Is(err, pool.ErrNotFound) && w.seen.Load():
		return "The sandbox was removed, with its files. Call resume_workspace to start an empty one."
	case errors.Is(err, container.ErrDirGone):
		return err.Error() + "\nNothing was run. Before you repeat the command, cd to the folder that it is meant for."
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

package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/internal/capacity"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// Workspace is safe for concurrent use. Its locks come in this order: changing,
// Registry.indexing, writing, Registry.mu, mu.
type Workspace struct {
	registry *Registry
	name     string
	entry    store.Entry
	log      zerolog.Logger
	wake     chan struct{} // asks maintain to look again

	// changing is held for whatever changes the state, and for a save. It is a
	// channel, so that a wait for it can be given up.
	changing chan struct{}
	// Under changing:
	slot       *capacity.Slot // held while a container may exist
	merging    bool
	unreadable bool // a merge has found the save damaged
	unlock     func()

	// writing is held while the record goes to the disk.
	writing sync.Mutex

	mu      sync.Mutex
	state   state
	record  store.Record
	session *session // while it is running or stopping
	saveErr error    // why the last save failed
	// notices and saveNotice are for the next caller who asks.
	notices    []string
	saveNotice string
	schedule   schedule
}

func (r *Registry) newWorkspace(record store.Record) *Workspace {
	return &Workspace{
		registry: r, name: record.Name, entry: r.store.Entry(store.Workspaces, record.Name), state: unopened, record: record,
		log:  r.config.Logger.With().Str("workspace", record.Name).Logger(),
		wake: make(chan struct{}, 1), changing: make(chan struct{}, 1),
	}
}

// Name returns the workspace's name.
func (w *Workspace) Name() string { return w.name }

// Logger names the workspace in each event.
func (w *Workspace) Logger() *zerolog.Logger { return &w.log }

// Record returns the record as it is in memory.
func (w *Workspace) Record() store.Record {
	_, record, _ := w.current()
	return record
}

func (w *Workspace) current() (state, store.Record, *session) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state, w.record, w.session
}

func (w *Workspace) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *Workspace) engine() Engine { return w.registry.pools.Engine(w.Record().Pool) }

// Info describes a workspace.
type Info struct {
	store.Record
	// State is "running", "stopped", "unreachable" or "lost".
	State      string
	SavedAt    time.Time
	SavedBytes int64
	SaveErr    error
}

// Info asks no container. Its Pool and Image are as in pool.WorkspaceInfo.
func (w *Workspace) Info() Info {
	w.mu.Lock()
	info, shown := Info{Record: w.record, SaveErr: w.saveErr}, w.state
	switch {
	case w.session != nil && w.session.Err() != nil:
		shown = unreachable
	case shown == stopping, shown == unopened && info.Container != "":
		shown = running
	case shown == onVolumes, shown == unopened, shown == removed:
		shown, info.Container = stopped, ""
	}
	w.mu.Unlock()
	info.State, info.Pool, info.Image = string(shown), cmp.Or(info.Pool, info.Image), cmp.Or(info.RunsIn, info.Image)
	info.SavedAt, info.SavedBytes = w.entry.Stat()
	return info
}

// Notice returns, once, what has happened that the workspace's user did not ask for.
func (w *Workspace) Notice() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	notices := w.notices
	if w.saveNotice != "" {
		notices = append(notices, w.saveNotice)
	}
	w.notices, w.saveNotice = nil, ""
	return strings.Join(notices, "; ")
}

// maxNotices bounds the news of a workspace whose user never asks.
const maxNotices = 4

func (w *Workspace) notify(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.notices = append(w.notices[max(len(w.notices)+1-maxNotices, 0):], fmt.Sprintf(format, args...))
}

// change runs do with w.changing held. Its context also ends when the registry closes.
func (w *Workspace) change(ctx context.Context, do func(context.Context) error) error {
	select {
	case w.changing <- struct{}{}:
		return w.changeHeld(ctx, do)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// changeHeld is change for a caller who has taken w.changing. It releases it.
func (w *Workspace) changeHeld(ctx context.Context, do func(context.Context) error) error {
	defer func() { <-w.changing }()
	return w.untilClosed(ctx, func(ctx context.Context) error {
		if err := w.takeOver(); err != nil {
			return w.about(err)
		}
		return do(ctx)
	})
}

func (w *Workspace) untilClosed(caller context.Context, do func(context.Context) error) error {
	open := w.registry.open
	if open.Err() != nil {
		return ErrClosed
	}
	ctx, cancel := context.WithCancel(caller)
	defer cancel()
	defer context.AfterFunc(open, cancel)()
	err := do(ctx)
	if open.Err() != nil && caller.Err() == nil && errors.Is(err, context.Canceled) {
		return ErrClosed
	}
	return err
}

// takeOver makes the workspace this process's, unless it is already.
func (w *Workspace) takeOver() error {
	r := w.registry
	switch state, record, _ := w.current(); {
	case state == removed:
		return ErrNotFound
	case state != unopened:
		return nil
	case !r.config.Shared:
		w.open(record)
		return nil
	}
	r.indexing.Lock()
	defer r.indexing.Unlock()
	if w.is(removed) {
		return ErrNotFound
	}
	unlock, err := r.store.Lock(w.name)
	if err != nil {
		return err
	}
	record, found, err := w.entry.Read()
	if !found {
		unlock()
		return cmp.Or(err, ErrNotFound)
	}
	w.unlock = unlock
	w.open(record)
	return nil
}

func (w *Workspace) open(record store.Record) {
	w.locked(func() {
		if w.record = record; record.Container == "" {
			w.move(opened)
		} else {
			w.move(disconnected)
		}
	})
	for _, leftover := range record.Leftovers {
		w.discard(leftover, nil, w.registry.queue.Adopt())
	}
	w.registry.spawn(w.maintain)
}

// update changes the record on the disk, and then in memory. It calls edit once for each.
func (w *Workspace) update(edit func(*store.Record)) error {
	w.writing.Lock()
	defer w.writing.Unlock()
	state, record, _ := w.current()
	if state == removed {
		return w.about(ErrNotFound) // its entry may be another workspace's by now
	}
	edit(&record)
	if err := w.entry.Write(record); err != nil {
		return err
	}
	w.locked(func() { edit(&w.record) })
	return nil
}

// flush writes down what has changed in memory alone.
func (w *Workspace) flush() error { return w.update(func(*store.Record) {}) }

// SetShell changes the shell state. A new directory is written down at once: the
// container outlives a killed host, whose successor must not run the next command elsewhere.
func (w *Workspace) SetShell(edit func(*store.Shell)) {
	var moved bool
	w.locked(func() {
		before := w.record.Shell.Dir
		edit(&w.record.Shell)
		moved = w.record.Shell.Dir != before
	})
	if moved {
		w.flushSoon("the shell's directory")
	}
}

// flushSoon is flush for a call that has succeeded, whatever happens here.
func (w *Workspace) flushSoon(what string) {
	if w.registry.open.Err() != nil {
		return // Close writes the record, and then the folder is no longer ours
	}
	if err := w.flush(); errors.Is(err, store.ErrFailed) {
		w.log.Warn().Err(err).Msg(what + " is not recorded until the next save")
	}
}

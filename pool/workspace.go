package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// Workspace is a container with a name, whose files outlast it. It is safe for
// concurrent use, and has the calls of a [Lease].
//
// When it is stopped, by [Workspace.Stop], a timeout or to make room, its workdir
// and HOME are saved and its container is destroyed. The next call restores
// them into a warm one. If its container is lost instead, calls return a
// *[LostError] until [Workspace.Resume].
type Workspace struct {
	calls
	manager *Manager
	name    string
	entry   store.Entry
	log     zerolog.Logger

	// changing is held while the workspace starts, stops, or is saved or
	// removed. It is a channel, so that a wait for it can be given up.
	changing chan struct{}
	// Under changing:
	isNew       bool   // it has never run
	fingerprint uint64 // of the files last saved or restored; 0 if unknown

	mu        sync.Mutex
	record    store.Record // with Container set and no session, it is lost
	session   *session
	removed   bool
	notice    string
	saveErr   error
	checkedAt time.Time // when the last checkpoint began
}

// session is a workspace's use of one container.
type session struct {
	*container.Container
	// open ends when the workspace starts to stop, and ends the calls with it.
	open context.Context
	stop context.CancelFunc

	// Under Workspace.mu:
	active int           // calls in progress
	ended  chan struct{} // closed when open has ended and no call is left
}

func newSession(c *container.Container) *session {
	s := &session{Container: c, ended: make(chan struct{})}
	s.open, s.stop = context.WithCancel(context.Background())
	return s
}

// State says where a workspace's files are.
type State string

// The values of [WorkspaceInfo.State].
const (
	StateRunning State = "running" // in a container
	StateStopped State = "stopped" // saved, with nothing missing
	StateLost    State = "lost"    // what changed after the last save is out of reach
)

// WorkspaceInfo describes a workspace.
type WorkspaceInfo struct {
	Name  string
	State State
	// Pool is the pool's name, or for one made on demand its image.
	Pool, Image string
	// ContainerID is empty while it is stopped.
	ContainerID              string
	IdleTimeout, MaxLifetime time.Duration

	CreatedAt, UsedAt time.Time
	// SavedAt and SavedBytes, the compressed size, are zero before the first save.
	SavedAt    time.Time
	SavedBytes int64
	// SaveErr is why the last save failed, or nil if it did not.
	SaveErr error
}

func (m *Manager) newWorkspace(r store.Record) *Workspace {
	w := &Workspace{
		manager: m, name: r.Name, entry: m.store.Entry(store.Workspaces, r.Name), record: r,
		log: m.config.Logger.With().Str("workspace", r.Name).Logger(), changing: make(chan struct{}, 1),
	}
	w.calls = calls{w}
	return w
}

// Name returns the workspace's name.
func (w *Workspace) Name() string { return w.name }

// Info describes the workspace. It asks no container.
func (w *Workspace) Info() WorkspaceInfo {
	w.mu.Lock()
	r := w.record
	info := WorkspaceInfo{
		Name: r.Name, State: StateStopped, Pool: cmp.Or(r.Pool, r.Image), Image: r.Image, ContainerID: r.Container,
		IdleTimeout: r.IdleTimeout, MaxLifetime: r.MaxLifetime, CreatedAt: r.CreatedAt, UsedAt: r.UsedAt, SaveErr: w.saveErr,
	}
	if w.session != nil && w.session.Err() == nil {
		info.State = StateRunning
	} else if r.Container != "" {
		info.State = StateLost
	}
	w.mu.Unlock()
	info.SavedAt, info.SavedBytes = w.entry.Stat()
	return info
}

// Notice returns, once, a sentence for whoever uses the workspace: what did not
// survive a restore, or that a save failed. It is empty if there is no news.
func (w *Workspace) Notice() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	notice := w.notice
	w.notice = ""
	return notice
}

// KeepAlive counts as a call: it starts the workspace if it is stopped, and
// puts off its idle timeout.
func (w *Workspace) KeepAlive(ctx context.Context) error {
	return w.use(ctx, func(context.Context, *container.Container) error { return nil })
}

// ExecShell is Exec with the workspace's own [container.Cmd.State]: a shell
// starts with the directory and exports that the previous one ended with. They
// are saved with the files. Of commands that overlap, the last to end wins.
// After [container.ErrDirGone], the next one starts in the workdir.
func (w *Workspace) ExecShell(ctx context.Context, cmd container.Cmd) (container.Result, error) {
	cmd.State = w.Shell()
	res, err := w.Exec(ctx, cmd)
	if res.State == nil {
		return res, err
	}
	w.mu.Lock()
	w.record.Shell = store.Shell(*res.State)
	w.mu.Unlock()
	if res.State.Dir != cmd.State.Dir {
		w.recordShell(ctx)
	}
	return res, err
}

// recordShell writes the shell's state down, even if ctx has ended. The container
// outlives a killed server, whose successor must not run the next command elsewhere.
// It does not sit out a long save, which ends by writing the record itself.
func (w *Workspace) recordShell(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	err := w.change(ctx, func(context.Context) error { return w.persist(func(*store.Record) {}) })
	if errors.Is(err, ErrStateFolder) {
		w.log.Warn().Err(err).Msg("the shell's directory is not recorded until the next save")
	}
}

// Start runs a command in the background. See [container.Container.Start]. If it
// finds the directory of [Workspace.Shell] gone, that moves to the workdir.
func (w *Workspace) Start(ctx context.Context, cmd container.Cmd) (container.Process, error) {
	p, err := w.calls.Start(ctx, cmd)
	if errors.Is(err, container.ErrDirGone) && cmd.State != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.record.Shell.Dir == cmd.State.Dir {
			w.record.Shell.Dir = ""
		}
	}
	return p, err
}

// Shell returns the state that ExecShell starts from, for [Workspace.Start] say.
// Its map and slice must not be changed.
func (w *Workspace) Shell() *container.ShellState {
	w.mu.Lock()
	defer w.mu.Unlock()
	return new(container.ShellState(w.record.Shell))
}

// complete sets the workspace's environment under the command's own, and under
// what its shell has exported or unset.
func (w *Workspace) complete(cmd container.Cmd) container.Cmd {
	w.mu.Lock()
	env, poolName := maps.Clone(w.record.Env), w.record.Pool
	w.mu.Unlock()
	if len(env) > 0 {
		if cmd.State != nil {
			maps.DeleteFunc(env, func(name, _ string) bool {
				_, exported := cmd.State.Env[name]
				return exported || slices.Contains(cmd.State.Unset, name)
			})
		}
		maps.Copy(env, cmd.Env)
		cmd.Env = env
	}
	cmd.Last = false
	if cmd.Terminal == nil {
		cmd.Timeout = cmp.Or(cmd.Timeout, w.manager.config.Pools[cmp.Or(poolName, DefaultPool)].CommandTimeout)
	}
	return cmd
}

func (w *Workspace) logger() *zerolog.Logger { return &w.log }

// use runs a call, on a container that it starts if need be.
func (w *Workspace) use(ctx context.Context, call func(context.Context, *container.Container) error) error {
	s := w.enter()
	if s == nil {
		err := w.change(ctx, func(ctx context.Context) error {
			if err := w.ensureRunning(ctx); err != nil {
				return err
			}
			if s = w.enter(); s == nil {
				return w.lostError(errors.New("it died as it started"))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	defer w.leave(s)

	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.open, cancel)()
	switch err := call(inner, s.Container); {
	case err == nil || ctx.Err() != nil:
		return err
	case s.open.Err() != nil && errors.Is(err, context.Canceled):
		return reclassify(err, fmt.Errorf("workspace %s: %w", w.name, ErrStopped))
	case s.Err() != nil && errors.Is(err, container.ErrLost):
		return reclassify(err, w.lostError(s.Err()))
	default:
		return err
	}
}

// enter starts a call, if the workspace is running.
func (w *Workspace) enter() *session {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.session
	if s == nil || s.open.Err() != nil || s.Err() != nil {
		return nil
	}
	s.active++
	return s
}

func (w *Workspace) leave(s *session) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.record.UsedAt = time.Now()
	if s.active--; s.active == 0 && s.open.Err() != nil {
		close(s.ended)
	}
}

// quietSince reports whether the workspace is running with no call in progress.
func (w *Workspace) quietSince() (time.Time, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.record.UsedAt, w.session != nil && w.session.active == 0
}

// change runs do with w.changing held.
func (w *Workspace) change(ctx context.Context, do func(context.Context) error) error {
	select {
	case w.changing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-w.changing }()
	if err := w.gone(); err != nil {
		return err
	}
	return do(ctx)
}

// tryChange is like change, but reports false rather than wait.
func (w *Workspace) tryChange(do func() bool) bool {
	select {
	case w.changing <- struct{}{}:
		defer func() { <-w.changing }()
		return w.gone() == nil && do()
	default:
		return false
	}
}

func (w *Workspace) gone() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.removed:
		return fmt.Errorf("workspace %q: %w", w.name, ErrNotFound)
	case w.manager.open.Err() != nil:
		return ErrClosed
	}
	return nil
}

// state returns the record and the session as they are now.
func (w *Workspace) state() (store.Record, *session) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.record, w.session
}

// persist changes the record on disk, and then in memory.
func (w *Workspace) persist(edit func(*store.Record)) error {
	r, _ := w.state()
	edit(&r)
	if err := w.entry.Write(r); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	edit(&w.record)
	return nil
}

// LostError means that a workspace's container died or cannot be reached, with
// whatever changed after its last save. It matches [container.ErrLost].
type LostError struct {
	Name    string
	SavedAt time.Time // zero if it was never saved
	Err     error
}

func (w *Workspace) lostError(cause error) error {
	savedAt, _ := w.entry.Stat()
	return &LostError{Name: w.name, SavedAt: savedAt, Err: cause}
}

func (e *LostError) Error() string {
	from := "It was never saved: `warmpool resume %s` starts it again, empty"
	if !e.SavedAt.IsZero() {
		from = "It was last saved at " + e.SavedAt.UTC().Format(time.RFC3339) + ": `warmpool resume %s` goes on from there"
	}
	return fmt.Sprintf("workspace %s: %v. "+from, e.Name, e.Err, e.Name)
}

// Unwrap returns the cause, and [container.ErrLost].
func (e *LostError) Unwrap() []error { return []error{e.Err, container.ErrLost} }

package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/internal/capacity"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// Config is the part of pool.ManagerConfig that is about workspaces, with its defaults filled in.
type Config struct {
	StateDir string
	Shared   bool
	Limits
	Logger zerolog.Logger
}

// Limits are the part of a Config that can change.
type Limits struct {
	MaxWorkspaces, MaxSnapshots int
	MaxSavedBytes               int64

	Retention, IdleTimeout, MaxLifetime, QuietTime, CheckpointInterval time.Duration
}

// Registry is the workspaces and snapshots of a state folder. It is safe for concurrent use.
type Registry struct {
	config Config
	limits atomic.Pointer[Limits] // in place of those in config
	pools  Pools
	queue  *capacity.Queue
	// chores and merges have a place for each that may run at once.
	chores, merges chan struct{}

	// open ends when Close begins, and removing when Close has waited long enough for the engine.
	open, removing        context.Context
	stop, stopRemoving    context.CancelFunc
	maintainers, removals sync.WaitGroup

	// indexing is held while the folder is opened, or gains or loses an entry.
	indexing sync.Mutex
	store    *store.Store // set once, before the first workspace is

	mu         sync.Mutex
	workspaces map[string]*Workspace
	snapshots  map[string]store.Record
}

// New returns a registry that has reached no engine yet: call [Registry.Load] next.
// It opens the folder, unless that is shared, in which case its first use does.
func New(config Config) (*Registry, error) {
	r := &Registry{
		config: config, chores: make(chan struct{}, maxChores), merges: make(chan struct{}, maxMerges),
		workspaces: map[string]*Workspace{}, snapshots: map[string]store.Record{},
	}
	r.limits.Store(&config.Limits)
	r.open, r.stop = context.WithCancel(context.Background())
	r.removing, r.stopRemoving = context.WithCancel(context.Background())
	if config.Shared {
		return r, nil
	}
	s, err := store.Open(config.StateDir)
	if err == nil {
		r.use(s)
	}
	return r, err
}

// SetLimits applies from now on. A workspace keeps the timeouts that it was made with.
func (r *Registry) SetLimits(limits Limits) {
	r.limits.Store(&limits)
	for _, w := range r.all() {
		w.wakeUp()
	}
}

func (r *Registry) use(s *store.Store) {
	s.Log = r.config.Logger
	r.store = s
}

// machine tells this machine's state folders from others' at the same path.
func machine() string {
	name, _ := os.Hostname()
	return name
}

// spawn runs a workspace's maintenance, unless the registry is closing.
func (r *Registry) spawn(maintain func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open.Err() == nil {
		r.maintainers.Go(maintain)
	}
}

func (r *Registry) closed() error {
	if r.open.Err() != nil {
		return ErrClosed
	}
	return nil
}

// Lookup returns an existing workspace, and does not start it.
func (r *Registry) Lookup(name string) (*Workspace, error) {
	if err := r.closed(); err != nil {
		return nil, err
	}
	w := r.indexed(name)
	if w == nil || w.is(unopened) {
		if err := r.refresh(); err != nil {
			return nil, err
		}
		w = r.indexed(name)
	}
	if w == nil {
		return nil, fmt.Errorf("workspace %.140q: %w", name, ErrNotFound)
	}
	return w, nil
}

func (r *Registry) indexed(name string) *Workspace {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.workspaces[name]
}

func (w *Workspace) is(s state) bool {
	now, _, _ := w.current()
	return now == s
}

// Workspaces returns them all, sorted by name.
func (r *Registry) Workspaces() []*Workspace {
	r.refreshListing()
	return r.all()
}

func (r *Registry) all() []*Workspace {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.workspaces), func(a, b *Workspace) int { return strings.Compare(a.name, b.name) })
}

// remove takes a workspace out of the folder and the index, and returns what it
// had. It needs w.changing.
func (r *Registry) remove(w *Workspace) (tombstone store.Entry, record store.Record, s *session, err error) {
	r.indexing.Lock()
	defer r.indexing.Unlock()
	w.writing.Lock()
	defer w.writing.Unlock()
	if tombstone, err = w.entry.Tombstone(); err != nil {
		return tombstone, record, nil, err
	}
	w.locked(func() {
		record, s, w.session = w.record, w.session, nil
		w.move(deleted)
	})
	if w.unlock != nil {
		w.unlock()
		w.unlock = nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.workspaces, w.name)
	return tombstone, record, s, nil
}

// betweenCalls is how long a workspace that has just started may wait for its next
// call, as from a create to its first command, before it counts as unused.
const betweenCalls = 200 * time.Millisecond

// Evict stops the least recently used workspace that has no call and no process,
// and reports whether there was one.
func (r *Registry) Evict(ctx context.Context) bool {
	usedAt := map[*Workspace]time.Time{}
	for _, w := range r.all() {
		w.locked(func() {
			justStarted := time.Since(w.schedule.connectedAt) < time.Second && time.Since(w.record.UsedAt) < betweenCalls
			if w.state == running && w.session.calls == 0 && w.saveErr == nil && !justStarted {
				usedAt[w] = w.record.UsedAt
			}
		})
	}
	oldestFirst := slices.SortedFunc(maps.Keys(usedAt), func(a, b *Workspace) int { return usedAt[a].Compare(usedAt[b]) })
	return slices.ContainsFunc(oldestFirst, func(w *Workspace) bool { return ctx.Err() == nil && w.evict(ctx) })
}

// Close saves the running workspaces, and leaves their containers for the next
// registry. It stops those of a shared folder, and removes the temporary ones.
func (r *Registry) Close() error {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.maintainers.Wait()
	r.indexing.Lock()
	workspaces := r.all() // no other is added from now on
	r.indexing.Unlock()

	errs := make([]error, len(workspaces))
	var closing sync.WaitGroup
	for i, w := range workspaces {
		closing.Go(func() { errs[i] = w.close() })
	}
	closing.Wait()
	defer time.AfterFunc(removalWait, r.stopRemoving).Stop()
	r.removals.Wait()
	r.stopRemoving()

	for _, w := range workspaces {
		if w.unlock != nil {
			w.unlock()
		}
	}
	if r.store != nil {
		return errors.Join(errors.Join(errs...), r.store.Close())
	}
	return errors.Join(errs...)
}

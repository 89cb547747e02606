package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/capacity"
	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/layer"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// fakeEngine has containers and volumes, and every fault that can befall them. Each
// request takes a millisecond of the fake clock, so that others can come between.
type fakeEngine struct {
	mu         sync.Mutex
	durable    bool // it has volumes, and claims
	down       bool
	slowSaves  bool
	goneImages []string
	containers map[string]*fakeContainer
	volumes    map[string]files        // by the claim's container
	claims     map[string]driver.Owner // the same
	made, peak int
}

type files map[string]string

type fakeContainer struct {
	id, image, volume string
	files             files
	saves             map[string]files // by their ids
	restless          bool             // while it is busy
	paused, silent    bool
	outdated, working bool
	persists          bool // or else it ends with its host
	processes         []container.Process
	lastProcess       int
	conn              *fakeConn
}

func newFakeEngine(durable bool) *fakeEngine {
	return &fakeEngine{durable: durable, containers: map[string]*fakeContainer{}, volumes: map[string]files{}, claims: map[string]driver.Owner{}}
}

func (e *fakeEngine) locked(do func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	do()
}

// with changes a container from outside, if it exists.
func (e *fakeEngine) with(id string, change func(*fakeContainer)) {
	e.locked(func() {
		if c := e.containers[id]; c != nil {
			change(c)
		}
	})
}

func (c *fakeContainer) hangUp() {
	if c.conn != nil {
		c.conn.Detach()
	}
}

func (e *fakeEngine) kill(id string) { e.locked(func() { e.remove(id) }) }

func (e *fakeEngine) remove(id string) {
	if c := e.containers[id]; c != nil {
		c.hangUp()
		delete(e.containers, id)
	}
	if _, claimed := e.claims[id]; !claimed {
		delete(e.volumes, id)
	}
}

func (e *fakeEngine) setDown(down bool) {
	e.locked(func() {
		e.down = down
		for _, c := range e.containers {
			if down {
				c.hangUp()
			}
		}
	})
}

func (e *fakeEngine) inventory() (all []string) {
	e.locked(func() {
		all = slices.Concat(slices.Collect(maps.Keys(e.containers)), slices.Collect(maps.Keys(e.volumes)), slices.Collect(maps.Keys(e.claims)))
	})
	return all
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// fakeHost is one process's view of the engine: a Pools, and an Engine.
type fakeHost struct {
	*fakeEngine
	queue *capacity.Queue
	image string // the default one
	dead  bool   // under mu; nothing that it does has an effect
}

func (h *fakeHost) request(ctx context.Context, do func() error) error {
	if err := pause(ctx, time.Millisecond); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.down || h.dead {
		return driver.ErrUnavailable
	}
	return do()
}

func (h *fakeHost) die() {
	h.locked(func() {
		h.dead = true
		for id, c := range h.containers {
			if c.conn.host != h {
				continue
			}
			if c.hangUp(); !c.persists {
				h.remove(id)
			}
		}
	})
}

func (h *fakeHost) Engine(string) Engine                         { return h }
func (h *fakeHost) DiskLimit(string) int64                       { return 0 }
func (h *fakeHost) WorkdirIsMounted(string, sandbox.Layout) bool { return false }

func (h *fakeHost) MarkUse(context.Context, string, driver.Owner) error { return nil }

func (h *fakeHost) Pool(_ context.Context, _, image string, _ *sandbox.Layout) (p Pool, err error) {
	h.locked(func() {
		if slices.Contains(h.goneImages, image) {
			err = &ImageError{errors.New("no such image")}
		}
	})
	return fakePool{h, cmp.Or(image, h.image)}, err
}

func (h *fakeHost) check(id string) error {
	switch c := h.containers[id]; {
	case c == nil:
		return driver.ErrStopped
	case c.paused:
		return driver.ErrPaused
	}
	return nil
}

func (h *fakeHost) Check(ctx context.Context, id string) error {
	return h.request(ctx, func() error { return h.check(id) })
}

func (h *fakeHost) Attach(ctx context.Context, id string, _ sandbox.Layout) (conn Container, err error) {
	err = h.request(ctx, func() error {
		if err := h.check(id); err != nil {
			return err
		} else if h.containers[id].silent {
			return errors.New("the guest did not answer")
		}
		conn = h.connect(h.containers[id])
		return nil
	})
	return conn, err
}

func (h *fakeHost) connect(c *fakeContainer) Container {
	c.hangUp()
	c.conn = &fakeConn{host: h, c: c}
	c.conn.life, c.conn.end = context.WithCancel(context.Background())
	return c.conn
}

func (h *fakeHost) Unpause(ctx context.Context, id string) error {
	return h.request(ctx, func() error {
		if c := h.containers[id]; c != nil {
			c.paused = false
		}
		return nil
	})
}

func (h *fakeHost) Remove(ctx context.Context, id string) error {
	return h.request(ctx, func() error { h.remove(id); return nil })
}

func (h *fakeHost) HasHost(ctx context.Context, id string) (has bool, err error) {
	err = h.request(ctx, func() error {
		c := h.containers[id]
		has = c != nil && c.conn != nil && c.conn.Err() == nil
		return nil
	})
	return has, err
}

func (h *fakeHost) Retain(ctx context.Context, claim driver.Claim, owner driver.Owner) error {
	return h.request(ctx, func() error {
		if h.volumes[claim.Container] == nil {
			return driver.ErrFilesGone
		}
		h.claims[claim.Container] = owner
		return nil
	})
}

func (h *fakeHost) Release(ctx context.Context, claim driver.Claim) error {
	return h.request(ctx, func() error {
		delete(h.claims, claim.Container)
		delete(h.volumes, claim.Container)
		for id, c := range h.containers {
			if c.volume == claim.Container {
				h.remove(id)
			}
		}
		return nil
	})
}

func (h *fakeHost) Claims(ctx context.Context) (list []driver.Claimed, err error) {
	err = h.request(ctx, func() error {
		for id, owner := range h.claims {
			list = append(list, driver.Claimed{Claim: driver.Claim{Container: id}, Owner: owner})
		}
		return nil
	})
	return list, err
}

type fakePool struct {
	*fakeHost
	image string
}

func (p fakePool) Name() string           { return "default" }
func (p fakePool) Image() string          { return p.image }
func (p fakePool) Layout() sandbox.Layout { return sandbox.Layout{} }

func (p fakePool) Reserve(ctx context.Context) (*capacity.Slot, error) {
	return p.queue.Reserve(ctx, 2*time.Second)
}

func (p fakePool) Take(ctx context.Context) (Container, *capacity.Slot, error) {
	slot, err := p.Reserve(ctx)
	if errors.Is(err, capacity.ErrTimeout) {
		err = &NoSlotError{err}
	}
	if err != nil {
		return nil, nil, err
	}
	c, err := p.StartOn(ctx, driver.Claim{})
	if err != nil {
		slot.Release()
	}
	return c, slot, err
}

func (p fakePool) StartOn(ctx context.Context, claim driver.Claim) (conn Container, err error) {
	err = p.request(ctx, func() error {
		p.made++
		c := &fakeContainer{id: fmt.Sprint("c", p.made), image: p.image, volume: claim.Container, files: p.volumes[claim.Container]}
		if claim.Container == "" {
			if c.files = (files{}); p.durable {
				c.volume, p.volumes[c.id] = c.id, c.files
			}
		} else if c.files == nil {
			return driver.ErrFilesGone
		}
		p.containers[c.id] = c
		p.peak = max(p.peak, len(p.containers))
		conn = p.connect(c)
		return nil
	})
	return conn, err
}

// fakeConn is a Container.
type fakeConn struct {
	host *fakeHost
	c    *fakeContainer
	life context.Context
	end  context.CancelFunc
}

func (c *fakeConn) ID() string            { return c.c.id }
func (c *fakeConn) Done() <-chan struct{} { return c.life.Done() }
func (c *fakeConn) Detach()               { c.end() }
func (c *fakeConn) Attachable() bool      { return true }

func (c *fakeConn) Outdated() (outdated bool) {
	c.host.locked(func() { outdated = c.c.outdated })
	return outdated
}

func (c *fakeConn) Err() error {
	if c.life.Err() != nil {
		return container.ErrLost
	}
	return nil
}

func (c *fakeConn) call(ctx context.Context, do func(*fakeContainer)) error {
	if err := pause(ctx, time.Millisecond); err != nil {
		return err
	}
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	if c.c.paused || c.c.silent { // only a call notices that
		c.Detach()
	}
	if c.Err() == nil {
		do(c.c)
	}
	return c.Err()
}

func (c *fakeConn) Ping(ctx context.Context) error { return c.call(ctx, func(*fakeContainer) {}) }

func (c *fakeConn) Persist(ctx context.Context, _, _ time.Duration) error {
	return c.call(ctx, func(c *fakeContainer) { c.persists = true })
}

func (c *fakeConn) Remove(ctx context.Context) error {
	c.Detach()
	return c.host.Remove(ctx, c.c.id)
}

// Save sends the files that differ from the save Since. None is ever deleted.
func (c *fakeConn) Save(ctx context.Context, req wire.Save, add func(layer.Source) error) (saved wire.Saved, err error) {
	var now, since files
	var slow, restless bool
	err = c.call(ctx, func(f *fakeContainer) {
		now, since, slow, restless = maps.Clone(f.files), f.saves[req.Since], c.host.slowSaves, f.restless && f.busy()
		f.saves = map[string]files{req.Since: since, req.ID: now}
	})
	if err == nil && slow {
		err = pause(ctx, time.Second)
	}
	if err == nil && restless {
		err = wire.ErrRestless
	}
	if err != nil {
		return saved, err
	}
	saved.Whole = since == nil
	var buf bytes.Buffer
	out := layer.NewWriter(&buf)
	err = out.Entry(layer.Entry{Path: layer.Workdir, Kind: layer.Dir, Patch: !saved.Whole})
	for _, name := range slices.Sorted(maps.Keys(now)) {
		size := int64(len(now[name]))
		saved.Size += size
		if text, had := since[name]; !had || text != now[name] {
			err = errors.Join(err, out.Entry(layer.Entry{Path: layer.Workdir + "/" + name, Kind: layer.File, Size: size}),
				out.Run(layer.Run{Kind: layer.Data, Len: size, Data: []byte(now[name])}))
		}
	}
	if err = errors.Join(err, out.Close()); err != nil || !saved.Whole && maps.Equal(now, since) {
		return saved, err
	}
	return saved, add(layer.NewReader(layer.Buffer(&buf)))
}

func (c *fakeConn) Restore(ctx context.Context, id string, src layer.Source) error {
	saved := files{}
	err := layer.EachEntry(src, func(e layer.Entry) error {
		return layer.EachRun(src, e, func(run layer.Run) error {
			saved[path.Base(e.Path)] += string(run.Data)
			return nil
		})
	})
	if err != nil {
		return err
	}
	return c.call(ctx, func(c *fakeContainer) {
		maps.Copy(c.files, saved)
		c.saves = map[string]files{id: saved}
	})
}

func (c *fakeConn) Claim(ctx context.Context) (claim driver.Claim, err error) {
	err = c.host.request(ctx, func() error {
		if c.c.volume != "" {
			claim = driver.Claim{Container: c.c.volume, Volumes: map[string]string{driver.RoleWorkdir: c.c.volume}}
		}
		return nil
	})
	return claim, err
}

func (c *fakeContainer) busy() bool {
	return slices.ContainsFunc(c.processes, func(p container.Process) bool { return p.Status == container.StatusRunning })
}

func (c *fakeConn) Busy(ctx context.Context) (busy bool, err error) {
	err = c.call(ctx, func(c *fakeContainer) { busy = c.busy() })
	return busy, err
}

func (c *fakeConn) Worked(ctx context.Context) (worked bool, err error) {
	err = c.call(ctx, func(c *fakeContainer) { worked = c.working && c.busy() })
	return worked, err
}

func (c *fakeConn) Processes(ctx context.Context) (list []container.Process, err error) {
	err = c.call(ctx, func(c *fakeContainer) { list = slices.Clone(c.processes) })
	return list, err
}

// fakeOutput is what every process has written.
const fakeOutput = "output"

func (c *fakeConn) Output(ctx context.Context, _ int, _ int64, _ bool) (container.Output, error) {
	return container.Output{Data: []byte(fakeOutput)}, c.Ping(ctx)
}

func (c *fakeConn) LimitDisk(ctx context.Context, _ int64) error {
	return c.call(ctx, func(*fakeContainer) {})
}

func (c *fakeConn) SkipProcessIDs(ctx context.Context, last int) error {
	return c.call(ctx, func(c *fakeContainer) { c.lastProcess = max(c.lastProcess, last) })
}

func (c *fakeConn) EndProcesses(ctx context.Context, _ time.Duration) error {
	return c.call(ctx, func(c *fakeContainer) {
		for i, p := range c.processes {
			if p.Status == container.StatusRunning {
				c.processes[i].Status, c.processes[i].ExitCode, c.processes[i].Signal = container.StatusFailed, 143, "SIGTERM"
			}
		}
	})
}

// What follows is what users do.

func call(ctx context.Context, w *Workspace, do func(*fakeContainer)) error {
	return w.Use(ctx, func(ctx context.Context, c Container) error { return c.(*fakeConn).call(ctx, do) })
}

func write(ctx context.Context, w *Workspace, name, text string) error {
	return call(ctx, w, func(c *fakeContainer) { c.files[name] = text })
}

func read(ctx context.Context, w *Workspace, name string) (text string, err error) {
	err = call(ctx, w, func(c *fakeContainer) { text = c.files[name] })
	return text, err
}

const maxSaved = 10_000

// tooLarge is the text of a file that no save can hold.
var tooLarge = strings.Repeat("x", maxSaved+1)

func startProcess(ctx context.Context, w *Workspace, working bool) (id int, err error) {
	err = w.Use(ctx, func(ctx context.Context, c Container) error {
		var p container.Process
		err := c.(*fakeConn).call(ctx, func(c *fakeContainer) {
			c.lastProcess++
			p = container.Process{ID: c.lastProcess, Status: container.StatusRunning, OutputBytes: int64(len(fakeOutput))}
			c.processes, c.working = append(c.processes, p), c.working || working
		})
		if id = p.ID; err == nil {
			w.Started(p)
		}
		return err
	})
	return id, err
}

// server is a registry with its host.
type server struct {
	*Registry
	host *fakeHost
}

const (
	quietTime   = 5 * time.Second
	idleTimeout = 2 * time.Minute
	lifetime    = 10 * time.Minute
)

func testConfig(dir string) Config {
	return Config{
		StateDir: dir,
		Limits:   Limits{MaxSavedBytes: maxSaved, QuietTime: quietTime, CheckpointInterval: time.Minute, IdleTimeout: idleTimeout, MaxLifetime: lifetime},
	}
}

func (e *fakeEngine) serve(config Config, limit int, image string) (*server, error) {
	r, err := New(config)
	if err != nil {
		return nil, err
	}
	s := &server{r, &fakeHost{fakeEngine: e, queue: capacity.New(limit, r.Evict), image: image}}
	if err := r.Load(context.Background(), s.host, s.host.queue); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *server) close() error {
	s.host.queue.Close(ErrClosed)
	return s.Close()
}

// crash ends it with no chance to save or remove anything.
func (s *server) crash() {
	s.host.die()
	_ = s.close()
}

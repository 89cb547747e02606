package workspace

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/warmpool/warmpool/container"
)

const modelLimit = 2

// model knows what each workspace must hold, whatever befalls the engine and the
// server. Each has one file, a counter.
type model struct {
	engine    *fakeEngine
	server    *server
	config    Config
	images    int
	want      map[string]*expected
	snapshots []snapshotted
	// faults are those that are set off during the present step.
	faults sync.WaitGroup
}

type expected struct {
	// The counter is between the two: a write that failed may still have happened.
	acknowledged, attempted int
	saved                   int // by a call that said so
	image                   string
	lastProcess             int
}

type snapshotted struct {
	name string
	expected
}

func TestNoAcknowledgedWriteIsLost(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		if err := seed.Value.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		must(t, err)
		defer os.RemoveAll(dir)
		rapid.SyncTest(t, func(t *rapid.T) {
			m := &model{engine: newFakeEngine(rapid.Bool().Draw(t, "durable")), config: testConfig(filepath.Join(dir, "state")), want: map[string]*expected{}}
			m.serve(t)
			defer func() {
				m.faults.Wait()
				m.server.crash()
			}()
			t.Repeat(map[string]func(*rapid.T){
				"":       m.check,
				"create": m.create, "fork": m.fork, "delete": m.delete, "resume": m.resume, "save": m.save,
				"snapshot": m.snapshot, "restore": m.restore,
				"write": m.write, "write again": m.write, "read": m.read, "start": m.start, "grow": m.grow,
				"fault": func(t *rapid.T) { m.fault(t)() }, "heal": func(*rapid.T) { m.heal() },
				"wait": m.wait, "restart": m.restart, "copy": m.copy,
			})
			m.finish(t)
		})
	})
}

func must(t *rapid.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (m *model) serve(t *rapid.T) {
	m.images++
	server, err := m.engine.serve(m.config, modelLimit, fmt.Sprint("image", m.images))
	must(t, err)
	m.server = server
}

func drawName(t *rapid.T) string { return rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name") }

func (m *model) pick(t *rapid.T) (*Workspace, *expected) {
	if len(m.want) == 0 {
		t.Skip("there is no workspace")
	}
	name := rapid.SampledFrom(slices.Sorted(maps.Keys(m.want))).Draw(t, "workspace")
	w, err := m.server.Lookup(name)
	must(t, err)
	return w, m.want[name]
}

// fault returns something that can happen to the engine at any moment.
func (m *model) fault(t *rapid.T) func() {
	kind := rapid.SampledFrom([]string{"kill", "pause", "silence", "outage", "restart"}).Draw(t, "fault")
	which := rapid.IntRange(0, modelLimit).Draw(t, "container")
	return func() {
		var ids []string
		m.engine.locked(func() { ids = slices.Sorted(maps.Keys(m.engine.containers)) })
		if kind == "outage" {
			m.engine.setDown(true)
		}
		for i, id := range ids {
			if hit := i == which%len(ids); kind == "restart" || hit && kind == "kill" {
				m.engine.kill(id)
			} else if hit && kind != "outage" {
				m.engine.with(id, func(c *fakeContainer) { c.paused, c.silent = kind == "pause", kind == "silence" })
			}
		}
	}
}

func (m *model) heal() {
	m.engine.locked(func() {
		m.engine.down = false
		for _, c := range m.engine.containers {
			c.paused, c.silent = false, false
		}
	})
}

// context is that of a call, during which its client may leave, or a fault strike.
func (m *model) context(t *rapid.T) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	var mishap func()
	switch rapid.IntRange(0, 4).Draw(t, "mishap") {
	case 3:
		mishap = cancel
	case 4:
		mishap = m.fault(t)
	default:
		return ctx
	}
	delay := time.Duration(rapid.IntRange(0, 15).Draw(t, "ms"))*time.Millisecond + time.Millisecond/2
	m.faults.Go(func() {
		time.Sleep(delay)
		mishap()
	})
	return ctx
}

func (m *model) create(t *rapid.T) {
	name := drawName(t)
	if _, err := m.server.Get(m.context(t), name, Options{}); err == nil && m.want[name] == nil {
		m.want[name] = &expected{image: m.server.host.image}
	}
}

func (m *model) fork(t *rapid.T) {
	w, want := m.pick(t)
	name := drawName(t)
	if _, err := w.Fork(m.context(t), name, false); err == nil {
		want.saved = want.acknowledged
		m.want[name] = &expected{acknowledged: want.acknowledged, attempted: want.attempted, saved: want.saved, image: want.image}
	}
}

func (m *model) snapshot(t *rapid.T) {
	w, want := m.pick(t)
	name := fmt.Sprint("s", len(m.snapshots))
	if _, err := w.Snapshot(m.context(t), name, false); err == nil {
		want.saved = want.acknowledged
		m.snapshots = append(m.snapshots, snapshotted{name, *want})
	}
}

// restore is whole, or has not happened. What it replaces can be restored in turn.
func (m *model) restore(t *rapid.T) {
	w, want := m.pick(t)
	if len(m.snapshots) == 0 {
		t.Skip("there is no snapshot")
	}
	from := rapid.SampledFrom(m.snapshots).Draw(t, "snapshot")
	withUndo := rapid.Bool().Draw(t, "undo")
	undo, err := w.Restore(m.context(t), from.name, withUndo)
	if err != nil {
		return
	}
	if !m.engine.durable { // it may have been lost
		want.acknowledged = want.saved
	}
	if withUndo {
		m.snapshots = append(m.snapshots, snapshotted{undo.Name, *want})
	}
	want.acknowledged, want.attempted, want.saved = from.acknowledged, from.attempted, from.acknowledged
}

func (m *model) delete(t *rapid.T) {
	if w, _ := m.pick(t); w.Delete(m.context(t)) == nil {
		delete(m.want, w.name)
	}
}

func (m *model) resume(t *rapid.T) {
	w, want := m.pick(t)
	m.resumeOne(m.context(t), w, want, rapid.Bool().Draw(t, "force"))
}

// resumeOne may go back to a save only where the files die with their container.
func (m *model) resumeOne(ctx context.Context, w *Workspace, want *expected, force bool) {
	id := w.Record().Container
	_ = w.Resume(ctx, force)
	var exists bool
	m.engine.locked(func() { exists = m.engine.containers[id] != nil })
	if !m.engine.durable && id != "" && w.Record().Container != id && (force || !exists) {
		want.acknowledged = want.saved
	}
}

func (m *model) save(t *rapid.T) {
	w, want := m.pick(t)
	save := w.Checkpoint
	if rapid.Bool().Draw(t, "stop") {
		save = w.Stop
	}
	if save(m.context(t)) == nil {
		want.saved = want.acknowledged
	}
}

func (m *model) write(t *rapid.T) {
	w, want := m.pick(t)
	want.attempted++
	if write(m.context(t), w, "counter", strconv.Itoa(want.attempted)) == nil {
		want.acknowledged = want.attempted
	}
}

func (m *model) grow(t *rapid.T) {
	w, _ := m.pick(t)
	_ = write(m.context(t), w, "big", rapid.SampledFrom([]string{"", tooLarge}).Draw(t, "size"))
}

func (m *model) read(t *rapid.T) {
	w, want := m.pick(t)
	_ = m.verify(m.context(t), t, w, want)
}

func (m *model) verify(ctx context.Context, t *rapid.T, w *Workspace, want *expected) error {
	var counter int
	var image string
	err := call(ctx, w, func(c *fakeContainer) {
		counter, _ = strconv.Atoi(c.files["counter"])
		image = c.image
	})
	if _, isLost := errors.AsType[*LostError](err); isLost && m.engine.durable {
		t.Fatalf("its volumes were intact: %v", err)
	}
	if err == nil && (counter < want.acknowledged || counter > want.attempted || image != want.image) {
		t.Fatalf("%s has %d in %s, want %+v", w.name, counter, image, want)
	}
	return err
}

func (m *model) start(t *rapid.T) {
	w, want := m.pick(t)
	id, err := startProcess(m.context(t), w, rapid.Bool().Draw(t, "working"))
	if err == nil && id <= want.lastProcess {
		t.Fatalf("%s gave the id %d after %d", w.name, id, want.lastProcess)
	} else if err == nil {
		want.lastProcess = id
	}
}

func (m *model) wait(t *rapid.T) {
	wait := rapid.SampledFrom([]time.Duration{time.Second, quietTime, idleTimeout, lifetime}).Draw(t, "time")
	m.context(t)
	time.Sleep(wait)
}

// restart also changes the default image, and may move the folder.
func (m *model) restart(t *rapid.T) {
	if rapid.Bool().Draw(t, "crash") {
		m.server.crash()
	} else {
		_ = m.server.close() // a save may fail
	}
	m.engine.setDown(false)
	if rapid.Bool().Draw(t, "move") {
		must(t, os.Rename(m.config.StateDir, m.config.StateDir+"m"))
		m.config.StateDir += "m"
	}
	m.serve(t)
	m.engine.locked(func() { m.engine.peak = 0 })
}

// copy serves a copy of the folder, and spoils all that it has.
func (m *model) copy(t *rapid.T) {
	m.engine.setDown(false)
	synctest.Wait()
	config := testConfig(m.config.StateDir + "-copy")
	must(t, os.CopyFS(config.StateDir, os.DirFS(m.config.StateDir)))
	defer os.RemoveAll(config.StateDir)
	twin, err := m.engine.serve(config, 1, "image")
	must(t, err)
	for _, w := range twin.Workspaces() {
		must(t, errors.Join(write(context.Background(), w, "counter", "-1"), w.Delete(context.Background())))
	}
	must(t, twin.close())
	m.engine.locked(func() { m.engine.peak = 0 })
}

func (m *model) check(t *rapid.T) {
	m.faults.Wait()
	synctest.Wait()
	var names []string
	for _, w := range m.server.Workspaces() {
		names = append(names, w.name)
	}
	if want := slices.Sorted(maps.Keys(m.want)); !slices.Equal(names, want) {
		t.Fatalf("the workspaces are %v, want %v", names, want)
	}
	m.engine.locked(func() {
		if m.engine.peak > modelLimit {
			t.Fatalf("there were %d containers", m.engine.peak)
		}
	})
}

// finish has every workspace come back on a sound engine, and then leave nothing.
func (m *model) finish(t *rapid.T) {
	m.heal()
	time.Sleep(2 * lifetime)
	m.engine.locked(func() {
		for id, c := range m.engine.containers {
			if c.busy() || m.engine.durable {
				t.Fatalf("%s outlasted its lifetime: %+v", id, c)
			}
		}
	})
	ctx := context.Background()
	workspaces := m.server.Workspaces()
	slices.SortStableFunc(workspaces, func(a, b *Workspace) int { return len(b.Record().Container) - len(a.Record().Container) }) // those with a slot first
	for _, w := range workspaces {
		m.resumeOne(ctx, w, m.want[w.name], false)
		verifyErr := m.verify(ctx, t, w, m.want[w.name])
		list, err := w.Processes(ctx)
		if errors.Is(errors.Join(verifyErr, err), ErrStopped) { // one more lifetime has just ended
			verifyErr = m.verify(ctx, t, w, m.want[w.name])
			list, err = w.Processes(ctx)
		}
		must(t, verifyErr)
		if must(t, err); slices.ContainsFunc(list, func(p container.Process) bool { return p.Status == container.StatusRunning || p.EndedBy == "" }) {
			t.Fatalf("%s has the processes %+v", w.name, list)
		}
		must(t, w.Delete(ctx))
	}
	time.Sleep(time.Minute)
	if left := m.engine.inventory(); len(left) > 0 || m.server.host.queue.Used() > 0 {
		t.Fatalf("the engine still has %v, and %d slots are taken", left, m.server.host.queue.Used())
	}
}

//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/warmpool/warmpool/internal/guest/cgroup"
	"github.com/warmpool/warmpool/internal/guest/disk"
	"github.com/warmpool/warmpool/internal/guest/reset"
	"github.com/warmpool/warmpool/internal/guest/save"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

type guest struct {
	children  *children
	footprint *footprint
	blocking  chan struct{} // a slot for each file operation in a system call
	program   string        // the guest's own path, for a job to run
	tempDir   string

	jobs         jobs
	interpreters interpreters
	tunnels      tunnels
	terminals    sync.Map // their master *pipe by id
	handles      sync.Map // the first *process of a command, by its wire.Exec.Handle
	persist      atomic.Pointer[persistence]
	printed      atomic.Int64 // reads of a command's output
	activity     activity     // as the host last saw it
	writers      writers
	preload      preload
	saving       chan struct{} // held by a save or a restore

	// calls is held for writing by a setup or a reset, and for reading by
	// every other call.
	calls    sync.RWMutex
	workdir  string
	env      map[string]string
	scratch  []string
	covered  []string
	ulimits  []wire.Ulimit
	saver    *save.Saver
	cgroup   *cgroup.Group
	baseline *reset.Baseline // nil if the container is not to be reused

	entrypoint    []string
	useEntrypoint bool

	disk       *disk.Bound
	ownWorkdir string // with no link in it; empty if it lies in a mount of the user's
}

func newGuest() (*guest, error) {
	// First, since harden takes the guest's own files in /proc out of its reach.
	g := &guest{program: wire.GuestPath, tempDir: "/tmp", children: newChildren(), footprint: newFootprint(), blocking: make(chan struct{}, maxBlocking)}
	g.tunnels.accepted = make(chan arrival)
	g.activity.at, g.preload.guest = time.Now(), g
	g.boundDisk(0, nil, nil)
	g.writers.children, g.saving = g.children, make(chan struct{}, 1)
	return g, harden()
}

func (g *guest) handle(ctx context.Context, req *wire.Request, ends wire.IO) *wire.Reply {
	switch req.Op {
	case wire.OpSetup:
		return g.alone(func() *wire.Reply { return g.setup(req.Setup) })
	case wire.OpReset:
		return g.alone(g.reset)
	case wire.OpTunnel: // one is always waiting, even through a reset
		return wire.Fail(g.tunnels.carry(ctx, ends))
	}
	reply := g.shared(ctx, req, ends)
	if req.Exec != nil && req.Exec.Reset {
		reply.Clean = g.alone(g.reset).Err == nil // if not, the host asks again and learns why
	}
	return reply
}

// alone answers a call that must overlap no other.
func (g *guest) alone(answer func() *wire.Reply) *wire.Reply {
	if !g.calls.TryLock() {
		return wire.Fail(errors.New("a call is still in progress"))
	}
	defer g.calls.Unlock()
	return answer()
}

func (g *guest) shared(ctx context.Context, req *wire.Request, ends wire.IO) *wire.Reply {
	g.calls.RLock()
	defer g.calls.RUnlock()
	switch req.Op {
	case wire.OpExec:
		return g.exec(ctx, req.Exec, ends)
	case wire.OpCell:
		return g.cell(ctx, req.Cell, req.Exec, ends)
	case wire.OpInterpreters:
		return g.interpreters.describe()
	case wire.OpEndInterpreter:
		return wire.Fail(g.interpreters.remove(req.Cell.Interpreter))
	case wire.OpInterruptCell:
		g.interpreters.interruptCell(req.Cell.Interpreter)
		return new(wire.Reply)
	case wire.OpStop:
		return wire.Fail(g.stop(ctx, req.Grace, req.Flag))
	case wire.OpKillAll:
		g.preload.dropUnclean()
		return wire.Fail(g.children.killAll(killTimeout))
	case wire.OpSignalExec:
		return wire.Fail(g.signalExec(req))
	case wire.OpStart:
		return g.start(req.Exec)
	case wire.OpProcesses:
		return g.jobs.describe()
	case wire.OpOutput, wire.OpInput, wire.OpSignal, wire.OpWait:
		return g.jobOp(ctx, req, ends.In)
	case wire.OpResize:
		return g.resize(req.Terminal)
	case wire.OpForward:
		return wire.Fail(forward(ctx, req.Port, ends))
	case wire.OpBusy:
		return &wire.Reply{Flag: g.busy()}
	case wire.OpWorked:
		return &wire.Reply{Flag: g.worked(&g.activity)}
	case wire.OpSkipIDs:
		g.jobs.skipIDs(req.Process)
		return &wire.Reply{}
	case wire.OpPersist:
		g.persist.Store(newPersistence(req.Persist))
		return &wire.Reply{}
	case wire.OpLimitDisk:
		g.disk.Set(req.Limit)
		return &wire.Reply{}
	case wire.OpSaveLayers, wire.OpRestore:
		return g.saveOp(ctx, req, ends)
	case wire.OpMeasure:
		return g.report(nil)
	default:
		return g.fileOp(ctx, req, ends)
	}
}

func (g *guest) setup(setup *wire.Setup) *wire.Reply {
	if g.env != nil {
		return wire.Fail(errors.New("the guest is already set up"))
	}
	g.workdir, g.scratch, g.covered = setup.Workdir, setup.Scratch, setup.Covered
	if g.workdir == "" {
		g.workdir, _ = os.Getwd()
	}
	g.env, g.ulimits = commandEnv(setup), setup.Ulimits
	g.entrypoint, g.useEntrypoint = setup.Entrypoint, setup.UseEntrypoint
	if err := checkUlimits(g.ulimits); err != nil {
		return wire.Fail(err)
	}

	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return wire.Fail(fmt.Errorf("read the mount table: %w", err))
	}
	membership, _ := os.ReadFile("/proc/self/cgroup") // without it, no limit is reported
	g.cgroup = cgroup.Open(string(membership), mounts)
	tag, err := tagResource()
	if err != nil {
		return wire.Fail(err)
	}
	var found []wire.MountReport
	if os.Getpid() == 1 { // another user's guest owns no scratch space
		if err := checkScratch(setup.Scratch, setup.Claimed); err != nil {
			return wire.Fail(err)
		}
		for _, dir := range setup.Scratch {
			_ = syscall.Rmdir(path.Join(dir, wire.Filler)) // most engines need none
		}
		found = examineMounts(setup, mounts)
	}
	var seeds []*reset.Seed
	timesTell := len(setup.Seeds) > 0 && setup.Reset && !onGVisor() && denyExtentSwaps()
	for _, seed := range setup.Seeds {
		planted, err := reset.Plant(seed, mounts, timesTell)
		if err != nil {
			return wire.Fail(err)
		}
		if seeds = append(seeds, planted); setup.DiskLimit > 0 {
			setup.DiskLimit += planted.Size()
		}
	}
	if setup.Reset && !onGVisor() {
		if g.baseline, err = reset.Record(setup, seeds, mounts, tag); err != nil {
			return wire.Fail(err)
		}
	}
	g.tunnels.ports = setup.Listen
	if err := g.tunnels.listen(); err != nil {
		return wire.Fail(err)
	}
	apart, inner := splitMounts(mounts, setup.Inner)
	trees := savedTrees(g.workdir, cmp.Or(setup.Home, os.Getenv("HOME")), setup, apart, inner)
	g.saver = save.New(trees, &g.writers)
	g.boundDisk(setup.DiskLimit, trees, apart)
	var preloadErr error
	if g.preload.args = setup.Preload; !setup.Claimed { // there, the first command starts it
		preloadErr = g.startPreload()
	}
	if preloadErr != nil && !setup.PreloadOptional {
		return wire.Fail(preloadErr)
	}
	reply := g.report(found)
	if preloadErr != nil && reply.Report != nil {
		g.preload.args, reply.Report.PreloadError = nil, preloadErr.Error()
	}
	return reply
}

// commandEnv ends PATH with the folder where pip and its like put a user's programs,
// unless the host has set that variable.
func commandEnv(setup *wire.Setup) map[string]string {
	env := map[string]string{}
	maps.Copy(env, setup.EnvDefaults)
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	home := cmp.Or(setup.Env["HOME"], env["HOME"], "/")
	if own := path.Join(home, ".local/bin"); home != "/" && !slices.Contains(filepath.SplitList(env["PATH"]), own) {
		env["PATH"] += ":" + own
	}
	maps.Copy(env, setup.Env)
	return env
}

func (g *guest) report(mounts []wire.MountReport) *wire.Reply {
	report, err := measure(g.cgroup)
	if err != nil {
		return wire.Fail(fmt.Errorf("measure the boundary: %w", err))
	}
	report.CannotKill, report.Mounts = g.children.cannotKill(), mounts
	return &wire.Reply{Report: report}
}

func (g *guest) reset() *wire.Reply {
	if g.baseline == nil {
		return wire.Fail(errors.New("this guest does not reset"))
	}
	g.jobs.forget()
	g.interpreters.forget()
	g.persist.Store(nil)
	g.footprint.trim()
	if err := g.restoreBaseline(); err != nil {
		return wire.Fail(err)
	}
	return wire.Fail(g.startPreload())
}

func (g *guest) restoreBaseline() error {
	restore := func() error { return g.baseline.Restore(g.preload.outlastJobs, g.children.waitNone) }
	return g.tunnels.without(func() error { return g.disk.Reset(restore) })
}

// startPreload starts the interpreter unless it runs, and removes the files that its imports have written.
func (g *guest) startPreload() error {
	started, err := g.preload.startClean()
	if started && g.baseline != nil && g.baseline.Fit() {
		return g.restoreBaseline()
	}
	return err
}

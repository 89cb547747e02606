//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// startError is a failure to start that a shell would report as an exit code.
type startError struct {
	code int
	text string
}

func (e *startError) Error() string { return e.text }

// launch starts cmd on the streams that open makes. An error means that there
// is no verdict to wait for.
func (g *guest) launch(cmd *wire.Exec, open func() (*stdio, error)) (*running, error) {
	if err := g.checkShellDir(cmd); err != nil {
		return nil, err
	}
	g.writers.enter()
	defer g.writers.leave()
	g.children.launching.Lock()
	defer g.children.launching.Unlock()
	run := &running{guest: g, cmd: cmd}
	var err error
	if cmd.CPUTime > 0 {
		if run.cpuStart, err = g.startClock(); err != nil {
			return nil, err
		}
	}
	streams, err := open()
	if err != nil {
		return nil, fmt.Errorf("open the command's streams: %w", err)
	}
	g.footprint.trim()
	g.disk.Starting()
	run.streams, run.before, run.wasFull = streams, g.cgroup.Events(), g.fullScratch()
	args := cmd.Args
	if cmd.State != nil {
		args, run.state = g.wrapShell(args)
	}
	if g.useEntrypoint {
		args = slices.Concat(g.entrypoint, args)
	}
	run.first, err = run.spawn(args, g.procAttr(cmd, streams, run.state))
	streams.started()
	if run.refusal, _ = errors.AsType[*startError](err); err != nil && run.refusal == nil {
		streams.finish()
		run.state.Close()
		return nil, err
	}
	return run, nil
}

func (g *guest) procAttr(cmd *wire.Exec, streams *stdio, state *os.File) *syscall.ProcAttr {
	env, dir := g.withState(cmd.State)
	if cmd.Dir != "" {
		dir = g.resolve(cmd.Dir)
	} else if cmd.State != nil {
		env["PWD"] = dir // or a shell would forget the link that led there
	}
	if len(cmd.Env) > 0 {
		env = maps.Clone(env)
		maps.Copy(env, cmd.Env)
	}
	attr := &syscall.ProcAttr{Dir: dir, Sys: &syscall.SysProcAttr{Setctty: streams.terminal}}
	for _, fd := range streams.child {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	if state != nil {
		attr.Files = withFile(attr.Files, stateFD, state.Fd())
	}
	if _, set := env["TERM"]; streams.terminal && !set {
		attr.Env = append(attr.Env, "TERM=xterm")
	}
	for name, value := range env {
		attr.Env = append(attr.Env, name+"="+value)
	}
	slices.Sort(attr.Env)
	return attr
}

// withFile adds a descriptor with a high number, and leaves those below it closed.
func withFile(files []uintptr, number int, file uintptr) []uintptr {
	const closed = ^uintptr(0)
	return append(append(files, slices.Repeat([]uintptr{closed}, number-len(files))...), file)
}

func (r *running) spawn(args []string, attr *syscall.ProcAttr) (*process, error) {
	for _, entry := range attr.Env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			r.search = value
		}
	}
	name := args[0]
	program, found := lookPath(name, r.search, attr.Dir)
	if !found {
		return nil, cmp.Or(checkDir(attr.Dir), r.notFound(name))
	}
	if why := r.guest.coveredFolder(program); why != "" {
		return nil, &startError{126, program + ": " + why}
	}
	if r.fork = r.guest.preload.offer(r.cmd, program, args, attr); r.fork != nil {
		return r.fork.process, nil
	}
	for wait := time.Millisecond; ; wait *= 2 {
		p, err := r.guest.startLimited(program, args, attr, r.cmd.Stack)
		if err == nil {
			return p, nil
		}
		// Another command's fork may hold the program open for writing, briefly.
		if !errors.Is(err, unix.ETXTBSY) || wait > 32*time.Millisecond {
			return nil, explain(err, program, attr.Dir)
		}
		time.Sleep(wait)
	}
}

// lookPath searches as execvp does. If no match is executable it returns the
// first, so that starting it gives the right error.
func lookPath(name, search, dir string) (program string, found bool) {
	if strings.Contains(name, "/") {
		return name, true
	}
	for _, entry := range filepath.SplitList(search) {
		candidate := join(dir, path.Join(entry, name))
		var stat unix.Stat_t
		if unix.Stat(candidate, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		if unix.Access(candidate, unix.X_OK) == nil {
			return candidate, true
		}
		if !found {
			program, found = candidate, true
		}
	}
	return program, found
}

// resolve starts a relative path at the workdir.
func (g *guest) resolve(name string) string { return join(g.workdir, name) }

// join leaves ".." to the kernel, which knows about links.
func join(dir, name string) string {
	switch {
	case name == "":
		return dir
	case path.IsAbs(name):
		return name
	default:
		return dir + "/" + name
	}
}

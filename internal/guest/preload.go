//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/guest/reset"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

const (
	// preloadTimeout is within the host's limit on a container's start.
	preloadTimeout = wire.StartTimeout * 3 / 4
	// retryInterval is how long commands stay cold after an interpreter has failed to start.
	retryInterval = 30 * time.Second
)

// preload keeps an interpreter, and decides which commands are forked from it. It
// does nothing if it has no arguments.
//
// One that started while no job had touched the container is clean, and outlasts a
// reset. One that replaces it later may have loaded a job's files, so it counts as
// that job's process wherever that matters.
type preload struct {
	guest *guest
	args  []string

	mu      sync.Mutex
	current *forkServer // nil if there is none
	ready   bool
	clean   *reset.Process // its state at the start, if it is clean
	retryAt time.Time
}

// startClean starts an interpreter in a container that is as new, and waits for it.
func (p *preload) startClean() (started bool, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.args == nil || p.current != nil {
		return false, nil
	}
	in, err := p.guest.startForkServer(p.args)
	if err == nil {
		err = in.awaitReady(preloadTimeout)
	}
	if err == nil {
		if p.accept(in); p.guest.children.anyLeft() {
			p.dropLocked()
			err = errors.New("a module has left a process of its own, which jobs would share")
		}
	}
	if err != nil {
		return false, fmt.Errorf("%w: %w", wire.ErrPreload, err)
	}
	p.clean, p.retryAt = reset.Watch(in.process.pid), time.Time{}
	return true, nil
}

// accept needs p.mu.
func (p *preload) accept(in *forkServer) {
	p.current, p.ready = in, true
	p.guest.children.spare(in.process)
}

// replace starts an interpreter in the background. It needs p.mu.
func (p *preload) replace() {
	p.retryAt = time.Now().Add(retryInterval)
	in, err := p.guest.startForkServer(p.args)
	if err != nil {
		return
	}
	p.current = in
	go func() {
		err := in.awaitReady(preloadTimeout)
		p.mu.Lock()
		defer p.mu.Unlock()
		switch {
		case p.current != in:
		case err != nil:
			p.current = nil
		default:
			p.accept(in)
			p.retryAt = time.Time{}
		}
	}()
}

func (p *preload) dropLocked() {
	if p.current != nil {
		p.current.end()
	}
	p.current, p.ready, p.clean = nil, false, nil
}

// dropUnclean ends an interpreter that is not clean.
func (p *preload) dropUnclean() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clean == nil {
		p.dropLocked()
	}
}

// outlastJobs ends every job's process, and reports whether it has done so and
// left the interpreter as it started. Otherwise there is no interpreter.
func (p *preload) outlastJobs() bool {
	const timeout = 200 * time.Millisecond
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clean != nil && p.guest.children.killAll(timeout) == nil && !p.current.process.exited() && p.clean.Unchanged() {
		return true
	}
	p.dropLocked()
	return false
}

// offer forks a command from the interpreter, or returns nil if it must start cold.
func (p *preload) offer(cmd *wire.Exec, program string, args []string, attr *syscall.ProcAttr) *fork {
	if p.args == nil || !isPlainPython(args) || cmd.Terminal != nil || cmd.Stack != 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ready && p.current.process.exited() {
		p.dropLocked()
	}
	if p.current == nil && cmd.CPUTime == 0 && time.Now().After(p.retryAt) {
		p.replace()
	}
	in := p.current
	if !p.ready || !isSameProgram(program, in.program) || cmd.Memory > 0 && cmd.Memory < in.rss ||
		in.reads.differ(in.env, attr.Env) || unix.Access(attr.Dir+"/.", unix.X_OK) != nil {
		return nil
	}
	request := encodeRequest(program, args, attr)
	if len(request) > maxRequest {
		return nil
	}
	drop := func() {
		if p.current == in {
			p.dropLocked()
		}
	}
	f, err := in.fork(request, attr.Files)
	if err != nil {
		drop()
		return nil
	}
	f.onStale = func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		drop()
	}
	return f
}

// isPlainPython reports whether args could be a Python with no option: FILE, -c, -m or -.
func isPlainPython(args []string) bool {
	switch {
	case len(args) < 2 || !strings.HasPrefix(path.Base(args[0]), "python"):
		return false
	case args[1] == "-c" || args[1] == "-m":
		return len(args) > 2
	}
	return args[1] == "-" || args[1] != "" && args[1][0] != '-'
}

// isSameProgram wants the same folder too, since that tells Python its virtual environment.
func isSameProgram(a, b string) bool {
	if a == b || a != path.Clean(a) || path.Dir(a) != path.Dir(b) {
		return a == b
	}
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

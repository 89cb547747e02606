//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/wire"
)

// startError is a failure to start that a shell would report as an exit code.
type startError struct {
	code int
	text string
}

func (e *startError) Error() string { return e.text }

// launch starts cmd with the given stdin, stdout and stderr.
func (g *guest) launch(cmd *wire.Exec, stdio [3]int) (*process, error) {
	env := g.env
	if len(cmd.Env) > 0 {
		env = maps.Clone(env)
		maps.Copy(env, cmd.Env)
	}
	attr := &syscall.ProcAttr{
		Dir:   g.resolve(cmd.Dir),
		Files: []uintptr{uintptr(stdio[0]), uintptr(stdio[1]), uintptr(stdio[2])},
		Sys:   &syscall.SysProcAttr{},
	}
	for name, value := range env {
		attr.Env = append(attr.Env, name+"="+value)
	}
	slices.Sort(attr.Env)

	name := cmd.Args[0]
	program, found := lookPath(name, env["PATH"], attr.Dir)
	if !found {
		return nil, explain(errNotInPath, name, attr.Dir)
	}
	for wait := time.Millisecond; ; wait *= 2 {
		p, err := g.children.start(program, cmd.Args, attr)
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

var errNotInPath = errors.New("not in PATH")

// explain tells apart the causes that a failed fork reports with one errno.
func explain(err error, program, dir string) error {
	if dirErr := unix.Access(dir+"/.", unix.X_OK); dirErr != nil {
		return fmt.Errorf("working directory %s: %w", dir, dirErr)
	}
	errno, isErrno := errors.AsType[unix.Errno](err)
	switch {
	case errors.Is(err, errNotInPath):
		return &startError{127, program + ": command not found"}
	case !isErrno:
		return err
	}
	switch errno {
	case unix.ENOENT, unix.ENOTDIR:
		if unix.Access(join(dir, program), unix.F_OK) == nil {
			return &startError{127, program + ": its interpreter or loader was not found"}
		}
		return &startError{127, program + ": " + errno.Error()}
	case unix.EAGAIN:
		return fmt.Errorf("the container is at its process limit: %w", err)
	case unix.ENOMEM, unix.EMFILE, unix.ENFILE, unix.E2BIG:
		return fmt.Errorf("start %s: %w", program, err)
	default:
		return &startError{126, program + ": " + errno.Error()}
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

//go:build linux

package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

const (
	// modeState prints the directory and environment that it was started with.
	modeState = "state"
	// stateFD is where it prints them. Scripts take 3 to 9 and round numbers for their own files.
	stateFD  = 173
	maxState = 1 << 20
)

// stateWrapper runs the script in $2, and the guest in $1 as the shell exits. Both
// stay arguments, so the shell parses neither into the other. A script that reaches
// its end first has its folder noted by a builtin, with its status kept: it may have
// replaced the trap, or left the shell unable to start a program.
var stateWrapper = fmt.Sprintf(`__warmpool=$1; trap '{ "$__warmpool" state || :; } 2>/dev/null' EXIT; `+
	`__warmpool_end() { set -- "$?"; command pwd >|/proc/self/fd/%d; return "$1"; }; `+
	`eval "shift 2; $2"; { __warmpool_end && :; } 2>/dev/null`, stateFD)

// shellOwn lists the variables that a shell sets by itself.
var shellOwn = []string{"_", "PWD", "SHLVL"}

func runState() error {
	dir, err := os.Getwd()
	if err != nil { // deleted or locked since
		if dir, err = workingDir("self"); err != nil {
			return err
		}
	}
	_, err = fmt.Fprint(os.NewFile(stateFD, "state"), dir, "\x00", strings.Join(os.Environ(), "\x00"), "\x00\x00")
	return err
}

// withState returns the environment and directory that state leads to.
func (g *guest) withState(state *wire.ShellState) (env map[string]string, dir string) {
	if state == nil {
		return g.env, g.workdir
	}
	env = maps.Clone(g.env)
	maps.Copy(env, state.Env)
	for _, name := range state.Unset {
		delete(env, name)
	}
	return env, cmp.Or(state.Dir, g.workdir)
}

// checkShellDir refuses a command that would start in a folder that its shell
// cannot enter. Anywhere else, it would act on files that it was not meant for.
func (g *guest) checkShellDir(cmd *wire.Exec) error {
	if cmd.State == nil || cmd.State.Dir == "" || cmd.Dir != "" {
		return nil
	}
	if err := unix.Access(cmd.State.Dir+"/.", unix.X_OK); err != nil {
		// The errno stays text: it is not a file call that failed.
		return fmt.Errorf("%w: %.1000q: %s; the next one starts in %q", wire.ErrDirGone, cmd.State.Dir, err.Error(), g.workdir)
	}
	return nil
}

// wrapShell makes a command of the form SHELL -c SCRIPT report its state into
// the file that it returns. Any other command is returned as it is, with nil.
func (g *guest) wrapShell(args []string) ([]string, *os.File) {
	shells := []string{"sh", "bash", "dash", "ash", "ksh", "zsh"}
	if len(args) != 3 || !slices.Contains(shells, path.Base(args[0])) || args[1] != "-c" && args[1] != "-lc" {
		return args, nil
	}
	fd, err := unix.MemfdCreate("state", unix.MFD_CLOEXEC)
	if err != nil {
		return args, nil
	}
	return []string{args[0], args[1], stateWrapper, args[0], g.program, args[2]}, os.NewFile(uintptr(fd), "state")
}

// readState returns what the shell has reported, less what cmd set for itself. With
// no report it keeps the exports, and moves to the folder that was noted, or else
// to endedIn. It returns nil if there is neither, as when the shell replaced itself.
func (g *guest) readState(file *os.File, cmd *wire.Exec, endedIn string) *wire.ShellState {
	data, _ := io.ReadAll(io.NewSectionReader(file, 0, maxState))
	text, whole := strings.CutSuffix(string(data), "\x00\x00")
	if !whole {
		if noted, ok := strings.CutSuffix(text, "\n"); ok && path.IsAbs(noted) && !strings.Contains(noted, "\x00") {
			endedIn = noted
		}
		if endedIn == "" {
			return nil
		}
		return &wire.ShellState{Dir: endedIn, Env: cmd.State.Env, Unset: cmd.State.Unset}
	}
	entries := strings.Split(text, "\x00")
	before, _ := g.withState(cmd.State)
	after, unset := map[string]string{}, map[string]bool{}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(g.env)), slices.Collect(maps.Keys(cmd.Env)), cmd.State.Unset) {
		unset[name] = true
	}
	for _, entry := range entries[1:] {
		name, value, _ := strings.Cut(entry, "=")
		delete(unset, name)
		if own, set := cmd.Env[name]; set && own == value {
			if value, set = before[name]; !set {
				if slices.Contains(cmd.State.Unset, name) {
					unset[name] = true
				}
				continue
			}
		}
		after[name] = value
	}

	state := &wire.ShellState{Dir: entries[0], Env: map[string]string{}, Unset: slices.Sorted(maps.Keys(unset))}
	for name, value := range after {
		if base, ok := g.env[name]; (!ok || base != value) && !slices.Contains(shellOwn, name) {
			state.Env[name] = value
		}
	}
	return state
}

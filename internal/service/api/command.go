package api

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

// This file has all that the service and the front ends know of a command's keys.
// docs/guides/extending.md shows how to add one.

// Command is a job's first command, one of its steps, or a command in a sandbox.
// A zero field means the default.
type Command struct {
	Cmd   Argv  `json:"cmd"`
	Stdin Stdin `json:"stdin,omitzero"`
	Options
	WaitDelay Duration `json:"wait_delay,omitzero"`
	CPUTime   Duration `json:"cpu_time,omitzero"`
	Memory    Size     `json:"memory,omitzero"`
	Stack     Size     `json:"stack,omitzero"`
	Expect    *Expect  `json:"expect,omitzero"`
	// RegularFiles is for a front end whose callers compare the output themselves.
	RegularFiles bool `json:"-"`
}

// Options are the keys of a command that a [Script] has too.
type Options struct {
	Env       map[string]string `json:"env,omitempty"`
	Cwd       Dir               `json:"cwd,omitzero"`
	Timeout   Duration          `json:"timeout,omitzero"`
	MaxOutput Size              `json:"max_output,omitzero"`
	Keep      *demux.Keep       `json:"keep,omitzero"`
}

// Dir is a working directory. Empty or relative, it starts at the workdir.
type Dir string

// CommandKeys lists the keys of a command, other than cmd.
func CommandKeys() []string { return keysOf(reflect.TypeFor[Command]())[1:] }

// Inherit returns c with the settings that it lacks taken from parent.
// Cmd, Stdin and Expect are never inherited.
func (c Command) Inherit(parent Command) Command {
	if len(parent.Env) > 0 {
		env := maps.Clone(parent.Env)
		maps.Copy(env, c.Env)
		c.Env = env
	}
	c.Cwd = cmp.Or(c.Cwd, parent.Cwd)
	c.Timeout = cmp.Or(c.Timeout, parent.Timeout)
	c.MaxOutput = cmp.Or(c.MaxOutput, parent.MaxOutput)
	c.Keep = cmp.Or(c.Keep, parent.Keep)
	c.WaitDelay = cmp.Or(c.WaitDelay, parent.WaitDelay)
	c.CPUTime = cmp.Or(c.CPUTime, parent.CPUTime)
	c.Memory = cmp.Or(c.Memory, parent.Memory)
	c.Stack = cmp.Or(c.Stack, parent.Stack)
	c.RegularFiles = c.RegularFiles || parent.RegularFiles
	return c
}

// ToCmd returns c as a container runs it.
func (c Command) ToCmd(streams Streams) container.Cmd {
	cmd := container.Cmd{
		Args:         c.Cmd,
		Env:          c.Env,
		Dir:          UnescapeName(string(c.Cwd)),
		Stdin:        streams.Stdin,
		Stdout:       streams.Stdout,
		Stderr:       streams.Stderr,
		MaxOutput:    MaxCaptureBytes,
		Timeout:      time.Duration(c.Timeout),
		WaitDelay:    time.Duration(c.WaitDelay),
		CPUTime:      time.Duration(c.CPUTime),
		Memory:       int64(c.Memory),
		Stack:        int64(c.Stack),
		StdinPath:    UnescapeName(c.Stdin.Path),
		Expect:       c.Expect.open(streams.Spool),
		RegularFiles: c.RegularFiles,
	}
	if c.MaxOutput >= 0 && c.MaxOutput < MaxCaptureBytes {
		cmd.MaxOutput = int(c.MaxOutput)
	}
	if cmd.Stdin == nil && len(c.Stdin.Data) > 0 {
		cmd.Stdin = streams.Spool.Open(c.Stdin.Data)
	}
	if c.Keep != nil {
		cmd.Keep = *c.Keep
	}
	return cmd
}

// Flag is a key of a command, as a flag of run, exec and batch.
type Flag struct {
	Name, Usage   string
	Key           string   // if that is not Name with underscores
	Kind, Default string   // as the help shows them
	Choices       []string // for the shell's completion
	OfScript      bool     // the key is one of [Options], so script has the flag too
	Set           func(text []byte) error
	// Value spells the value in effect, or is empty if that is the pool's. The
	// results of a batch store it, so that a resume can refuse another.
	Value string
}

// Flags returns the flags that set c's keys. Those for Env and Cwd are the
// command line's own, since they differ from one of its commands to the next.
func (c *Command) Flags() []Flag {
	return []Flag{{
		Name: "timeout", Usage: "end a command after this time, or none",
		Kind: "DURATION", Default: "60s", Choices: []string{None}, OfScript: true,
		Set: c.Timeout.UnmarshalText, Value: spell(c.Timeout),
	}, {
		Name: "wait-delay", Usage: "time between SIGTERM and SIGKILL when a command is ended, or none",
		Kind: "DURATION", Default: "1s", Choices: []string{None}, Set: c.WaitDelay.UnmarshalText, Value: spell(c.WaitDelay),
	}, {
		Name: "max-output", Usage: "bytes of each stream in a JSON result, or none",
		Kind: "SIZE", Default: "1m", Choices: []string{None}, OfScript: true,
		Set: c.MaxOutput.UnmarshalText, Value: spell(cmp.Or(c.MaxOutput, container.DefaultMaxOutput)),
	}, {
		Name: "keep", Usage: "which part of a longer stream to keep",
		Kind: "head|tail|both", Default: "head", Choices: []string{"head", "tail", "both"}, OfScript: true,
		Set:   func(text []byte) error { c.Keep = new(demux.Keep); return c.Keep.UnmarshalText(text) },
		Value: cmp.Or(c.Keep, new(demux.Head)).String(),
	}, {
		Name: "cpu-time", Usage: "end a command after this much processor time",
		Kind: "DURATION", Set: c.CPUTime.UnmarshalText, Value: spell(max(c.CPUTime, 0)),
	}, {
		Name: "max-rss", Key: "memory", Usage: "end a command once its largest process has had this much memory resident",
		Kind: "SIZE", Set: c.Memory.UnmarshalText, Value: spell(max(c.Memory, 0)),
	}, {
		Name: "stack", Usage: "size of a command's stack, or none (default: the engine's)",
		Kind: "SIZE", Choices: []string{None}, Set: c.Stack.UnmarshalText, Value: spell(c.Stack),
	}}
}

// spell gives a value as its flag takes it, or nothing for zero.
func spell[T comparable](value T) string {
	if value == *new(T) {
		return ""
	}
	if m, ok := any(value).(encoding.TextMarshaler); ok {
		text, _ := m.MarshalText() // no type of a key can fail
		return string(text)
	}
	return fmt.Sprint(value)
}

// Validate finds what is wrong with a command whose JSON types are right.
// The error starts with the key at fault.
func (c Command) Validate() error {
	switch {
	case c.Cmd == nil:
		return fmt.Errorf("cmd: missing; %w", errWantArgv)
	case len(c.Cmd) == 0 || c.Cmd[0] == "":
		return errors.New("cmd: names no program")
	case slices.ContainsFunc(c.Cmd, hasNUL):
		return fmt.Errorf("cmd: %w", errNUL)
	case time.Duration(c.WaitDelay) > wire.MaxWaitDelay:
		return fmt.Errorf("wait_delay: want at most %v", wire.MaxWaitDelay)
	}
	if err := c.Expect.validate(); err != nil {
		return fmt.Errorf("expect.%w", err)
	}
	return c.check()
}

func (o Options) check() error {
	if hasNUL(string(o.Cwd)) {
		return fmt.Errorf("cwd: %w", errNUL)
	}
	if err := security.CheckEnv(o.Env); err != nil {
		return fmt.Errorf("env: %w", err)
	}
	return nil
}

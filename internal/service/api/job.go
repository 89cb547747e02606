package api

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/security"
)

// The limits of one job.
const (
	MaxJobBytes     = 64 << 20 // its JSON text
	MaxCollectBytes = 64 << 20 // its collected files together
	MaxSteps        = 10_000

	MaxCaptureBytes    = 64 << 20  // each captured stream, whatever its max_output
	MaxJobCaptureBytes = 256 << 20 // no step starts once the captured streams hold so much
)

// Job is a command with its files, and further commands for the same container.
type Job struct {
	// ID and Meta are the caller's own. They come back as typed.
	ID jsontext.Value `json:"id,omitzero"`
	Command
	// Pool names a pool of the server, or Image asks for one on demand.
	Pool    string          `json:"pool,omitzero"`
	Image   string          `json:"image,omitzero"`
	Files   map[string]File `json:"files,omitempty"`
	Steps   []Command       `json:"steps,omitempty"`
	Collect []string        `json:"collect,omitempty"`
	Meta    jsontext.Value  `json:"meta,omitzero"`
}

// Command is a job's first command or one of its steps.
// A zero field means the default.
type Command struct {
	Cmd       Argv              `json:"cmd"`
	Stdin     Data              `json:"stdin,omitzero"`
	Env       map[string]string `json:"env,omitempty"`
	Cwd       Dir               `json:"cwd,omitzero"`
	Timeout   Duration          `json:"timeout,omitzero"`
	MaxOutput Size              `json:"max_output,omitzero"`
	Keep      *demux.Keep       `json:"keep,omitzero"`
}

// Dir is a working directory. Empty or relative, it starts at the workdir.
type Dir string

// Inherit returns c with the settings that it lacks taken from parent.
// Cmd and Stdin are never inherited.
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
	return c
}

// Validate finds what is wrong with a job whose JSON types are right.
func (j Job) Validate() error {
	if err := j.validate(""); err != nil {
		return err
	}
	if len(j.Steps) > MaxSteps {
		return fmt.Errorf("steps: %d are more than the limit of %d", len(j.Steps), MaxSteps)
	}
	for i, step := range j.Steps {
		if err := step.validate(fmt.Sprintf("steps[%d].", i)); err != nil {
			return err
		}
	}
	spelled := make(map[string]string, len(j.Files))
	for _, name := range slices.Sorted(maps.Keys(j.Files)) {
		if err := checkFileName(name); err != nil {
			return fmt.Errorf("files[%.80q]: %w", name, err)
		}
		file := path.Clean(UnescapeName(name))
		if other, ok := spelled[file]; ok {
			return fmt.Errorf("files: %.80q and %.80q are the same file", other, name)
		}
		spelled[file] = name
	}
	for i, name := range j.Collect {
		if err := checkFileName(name); err != nil {
			return fmt.Errorf("collect[%d]: %w", i, err)
		}
	}
	return nil
}

var errNUL = errors.New("holds a NUL character")

// Validate finds what is wrong with a command whose JSON types are right.
func (c Command) Validate() error { return c.validate("") }

func (c Command) validate(prefix string) error {
	switch {
	case c.Cmd == nil:
		return fmt.Errorf("%scmd: missing; %w", prefix, errWantArgv)
	case len(c.Cmd) == 0 || c.Cmd[0] == "":
		return fmt.Errorf("%scmd: names no program", prefix)
	case slices.ContainsFunc(c.Cmd, hasNUL):
		return fmt.Errorf("%scmd: %w", prefix, errNUL)
	case hasNUL(string(c.Cwd)):
		return fmt.Errorf("%scwd: %w", prefix, errNUL)
	}
	if err := security.CheckEnv(c.Env); err != nil {
		return fmt.Errorf("%senv: %w", prefix, err)
	}
	return nil
}

func checkFileName(name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case hasNUL(name):
		return errNUL
	case strings.HasSuffix(name, "/"):
		return errors.New("names a folder; want a file")
	}
	return nil
}

func hasNUL(s string) bool { return strings.IndexByte(s, 0) >= 0 }

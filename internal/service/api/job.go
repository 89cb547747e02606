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
	Pool  string          `json:"pool,omitzero"`
	Image string          `json:"image,omitzero"`
	Files map[string]File `json:"files,omitempty"`
	Steps []Step          `json:"steps,omitempty"`
	// FailFast ends the job at the first step that is not "ok".
	FailFast bool           `json:"fail_fast,omitzero"`
	Collect  []Collect      `json:"collect,omitempty"`
	Meta     jsontext.Value `json:"meta,omitzero"`
}

// Step is a further command of a job.
type Step struct {
	Command
	// Files are written just before it, once every earlier process has been ended.
	Files map[string]File `json:"files,omitempty"`
}

// Validate finds what is wrong with a job whose JSON types are right.
func (j Job) Validate() error {
	if err := j.Command.Validate(); err != nil {
		return err
	}
	if len(j.Steps) > MaxSteps {
		return fmt.Errorf("steps: %d are more than the limit of %d", len(j.Steps), MaxSteps)
	}
	for i, step := range j.Steps {
		if err := cmp.Or(step.Validate(), checkFiles(step.Files)); err != nil {
			return fmt.Errorf("steps[%d].%w", i, err)
		}
	}
	for i, wanted := range j.Collect {
		if err := wanted.check(); err != nil {
			return fmt.Errorf("collect[%d]: %w", i, err)
		}
	}
	return checkFiles(j.Files)
}

func checkFiles(files map[string]File) error {
	spelled := make(map[string]string, len(files))
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := checkFileName(name); err != nil {
			return fmt.Errorf("files[%.80q]: %w", name, err)
		}
		file := path.Clean(UnescapeName(name))
		if other, ok := spelled[file]; ok {
			return fmt.Errorf("files: %.80q and %.80q are the same file", other, name)
		}
		spelled[file] = name
	}
	return nil
}

var errNUL = errors.New("holds a NUL character")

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

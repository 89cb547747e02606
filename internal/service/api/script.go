package api

import (
	"context"
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/script"
	"github.com/warmpool/warmpool/security"
)

// Scripts runs scripts. A script's own failure is a result.
type Scripts interface {
	// RunScript runs s. host answers for s.Tools and s.ReportUsage, and may be nil without them.
	RunScript(ctx context.Context, s Script, streams Streams, host Host) (ScriptResult, error)
}

// Host answers a script's call. The answer to a report of usage is ignored, and
// an error then stops the script.
type Host func(context.Context, Call) (jsontext.Value, error)

// Call is a script's call of a tool, or else its report of usage.
type Call struct {
	ID    string         `json:"id,omitzero" doc:"Names the call in the route that answers it."`
	Tool  string         `json:"tool,omitzero"`
	Args  jsontext.Value `json:"args,omitzero"`
	Usage *script.Usage  `json:"usage,omitzero" doc:"The sums so far."`
}

// Answer is an HTTP client's answer to a [Call].
type Answer struct {
	Value jsontext.Value `json:"value,omitzero"`
	Error *string        `json:"error,omitzero" doc:"Thrown in the script, which can read it: send nothing secret. For a report of usage, it stops the script."`
}

func (a Answer) validate() error {
	if a.Error != nil && a.Value != nil && a.Value.Kind() != 'n' {
		return errors.New("give a value or an error, not both")
	}
	return nil
}

// Script is a [script.Script] whose tools are only named.
type Script struct {
	Source      string          `json:"source"`
	Language    script.Language `json:"language" enum:"javascript,typescript,python"`
	Name        string          `json:"name,omitzero" doc:"What stack traces call it."`
	Input       jsontext.Value  `json:"input,omitzero"`
	Tools       []string        `json:"tools,omitempty" doc:"The tools that the client answers for."`
	ReportUsage bool            `json:"report_usage,omitzero" doc:"Whether the client answers each report of usage."`

	Pool  string `json:"pool,omitzero"`
	Image string `json:"image,omitzero"`
	Options
	MergeStderr bool `json:"merge_stderr,omitzero"`
}

// Validate finds what is wrong with a script whose JSON types are right, beyond
// what package script does.
func (s Script) Validate() error { return s.validate() }

func (s Script) validate() error {
	if s.Source == "" {
		return errors.New("source: missing or empty")
	}
	return s.check()
}

// ScriptResult says how a script ended. It has either a Value or a Failure.
type ScriptResult struct {
	Value   jsontext.Value `json:"value,omitzero"`
	Failure *ScriptFailure `json:"failure,omitzero"`
	// Process is the interpreter's. It has the script's output.
	Process ExecResult   `json:"process"`
	Calls   int          `json:"calls"`
	Usage   script.Usage `json:"usage"`

	Runtime      string            `json:"runtime,omitzero"`
	Boundary     security.Boundary `json:"boundary"`
	Restrictions []string          `json:"restrictions"`
}

// ScriptFailure is a [script.Error].
type ScriptFailure struct {
	Kind    script.Kind `json:"kind"`
	Message string      `json:"message"`
	Stack   string      `json:"stack,omitzero"`
}

// Describe returns the most that is known, for people.
func (f *ScriptFailure) Describe() string {
	if strings.Contains(f.Stack, "\n") {
		return f.Stack // it includes the message
	}
	return f.Message
}

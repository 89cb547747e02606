package script

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/security"
)

// What a zero field of [Script] means.
const (
	DefaultMaxMessage = 1 << 20
	DefaultMaxCalls   = 10_000
)

// Language is what a script is written in.
type Language string

// The values of [Script.Language].
const (
	JavaScript Language = "javascript"
	TypeScript Language = "typescript"
	Python     Language = "python"
)

// Script describes a run. It is a plain value, which can be run any number of
// times. A zero limit means its default and a negative one no limit.
type Script struct {
	// Source is UTF-8 text of at most 16 MiB. Its imports start at Dir.
	Source   string
	Language Language
	// Name is what stack traces call it.
	Name string
	// Input is passed on as JSON. A [json.RawMessage] or [json.Number] goes as it is.
	// A number that the language cannot hold is an error.
	Input any

	// Tools answer callTool(name, args), or call_tool in Python. Up to 64 calls
	// are in progress at once.
	Tools map[string]Tool
	// OnUsage, if set, is told of each reportUsage(inputTokens, outputTokens), or
	// report_usage, with the sums so far. It is called before any later tool, and
	// an error stops the run.
	OnUsage func(ctx context.Context, total Usage) error

	// MaxMessage bounds the JSON of the input, of the value, and of each call's
	// arguments and answer, in bytes.
	MaxMessage int
	// MaxCalls stops a run that calls more tools.
	MaxCalls int

	// These are as in [container.Cmd]. The timeout includes the time that tools take.
	Env            map[string]string
	Dir            string
	Timeout        time.Duration
	Stdout, Stderr io.Writer
	MergeStderr    bool
	MaxOutput      int
	Keep           demux.Keep
}

// Usage counts the tokens that a script says it has used.
type Usage struct {
	InputTokens  int64 `json:"input_tokens"`
	OutputTokens int64 `json:"output_tokens"`
}

// Result describes a run, even one that has failed.
type Result struct {
	// Value is what the script returned, with null for nothing. It is nil after an error.
	Value json.RawMessage
	// Process has the interpreter's output, and how it ended.
	Process container.Result
	Calls   int
	Usage   Usage
	// ToolErrors are the errors of tools that were hidden from the script, which may
	// have caught their stand-in and gone on.
	ToolErrors []error

	// Runtime names the interpreter, as in "node 22.18.0".
	Runtime string
	// Boundary is what was measured around it.
	Boundary security.Boundary
	// Restrictions lists what node was told in place of a container, on the process
	// engine: "permissions", "no-addons", "no-eval" and "heap-cap". They catch
	// mistakes, and are no boundary.
	Restrictions []string
}

// Kind says why a script has no value. New kinds may appear.
type Kind string

// The values of [Error.Kind].
const (
	KindThrown        Kind = "thrown"         // by the script, or by its syntax
	KindNoEntryPoint  Kind = "no_entry_point" // it has no main, or neither exports a function nor returns
	KindNotJSON       Kind = "not_json"       // its value has no JSON form
	KindNeverSettled  Kind = "never_settled"  // it waits for a promise that nothing can settle
	KindEarlyExit     Kind = "early_exit"     // its process ended first
	KindTimeout       Kind = "timeout"
	KindOutOfMemory   Kind = "oom"
	KindNoInterpreter Kind = "no_interpreter" // the image has none for the language
	KindNoTypeScript  Kind = "no_typescript"  // the image's node is too old, and it has no bun
	KindTooLarge      Kind = "too_large"      // its value is above Script.MaxMessage
	KindTooManyCalls  Kind = "too_many_calls"
	KindStopped       Kind = "stopped"  // by Script.OnUsage, whose error it wraps
	KindProtocol      Kind = "protocol" // it wrote to the runner's own descriptor
)

// Error is a script's own failure. Any other error from a run is about the
// request or the container, as for [container.Container.Exec].
type Error struct {
	Kind    Kind
	Message string
	// Stack is the interpreter's account of an error that was thrown.
	Stack string

	cause      error
	toolErrors []error
}

// Error returns Message, and the last of [Result.ToolErrors] if there are any.
func (e *Error) Error() string {
	if len(e.toolErrors) == 0 {
		return e.Message
	}
	return fmt.Sprintf("%s (%v)", e.Message, e.toolErrors[len(e.toolErrors)-1])
}

// Unwrap returns the error of [Script.OnUsage], if that stopped the run, joined
// with any [Result.ToolErrors].
func (e *Error) Unwrap() error {
	if len(e.toolErrors) == 0 {
		return e.cause
	}
	return errors.Join(e.cause, errors.Join(e.toolErrors...))
}

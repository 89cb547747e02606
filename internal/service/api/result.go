package api

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/container"
)

// Version is the "v" of a result. New keys do not change it.
const Version = 1

// StatusError is the status of a job or step that has no verdict.
const StatusError container.Status = "error"

// Result says how a job ended. With steps, its Status covers them too: see
// [Result.AddStep]. Exit is always that of the first command.
type Result struct {
	V  int            `json:"v"`
	ID jsontext.Value `json:"id,omitzero"`
	Outcome
	Container string               `json:"container,omitzero"`
	ImageID   string               `json:"image_id,omitzero" doc:"The id of the container's image, if the engine tells it."`
	Steps     []Outcome            `json:"steps,omitempty"`
	Files     map[string]Collected `json:"files,omitzero"`
	Meta      jsontext.Value       `json:"meta,omitzero"`
	// JobHash ties a result of a batch to the content of its job.
	JobHash string `json:"job_hash,omitzero"`
}

// Outcome says how one command ended.
type Outcome struct {
	Status    container.Status `json:"status"`
	Error     string           `json:"error,omitzero"`
	ErrorKind ErrorKind        `json:"error_kind,omitzero"`
	*Exit                      // nil if the command has no verdict
}

// Exit holds what a command left when it ended. A stream that is not UTF-8
// has U+FFFD for the bad bytes, and also comes whole as base64.
type Exit struct {
	ExitCode        int             `json:"exit_code"`
	Signal          string          `json:"signal,omitzero"`
	Limit           container.Limit `json:"limit,omitzero"`
	LimitPath       string          `json:"limit_path,omitzero" doc:"The folder that was full, with the limit scratch."`
	Mismatch        *Mismatch       `json:"mismatch,omitzero" doc:"With the status wrong: the first place where stdout differs from what was expected."`
	Forked          bool            `json:"forked,omitzero" doc:"The command started from the pool's preloaded interpreter."`
	Stdout          string          `json:"stdout"`
	Stderr          string          `json:"stderr"`
	StdoutBase64    []byte          `json:"stdout_base64,omitzero"`
	StderrBase64    []byte          `json:"stderr_base64,omitzero"`
	StdoutTruncated bool            `json:"stdout_truncated"`
	StderrTruncated bool            `json:"stderr_truncated"`
	DurationMS      float64         `json:"duration_ms"`
	CPUMS           float64         `json:"cpu_ms"`
	MaxRSSBytes     int64           `json:"max_rss_bytes"`
}

// Collected is a file that a job asked for, or why it could not be read.
type Collected struct {
	Data  Data
	Error string
}

// MarshalJSONTo implements [json.MarshalerTo].
func (c Collected) MarshalJSONTo(enc *jsontext.Encoder) error {
	if c.Error != "" {
		return json.MarshalEncode(enc, map[string]string{"error": c.Error})
	}
	return c.Data.MarshalJSONTo(enc)
}

// NewResult returns the result of job, whose first command ended as outcome says.
func NewResult(job Job, outcome Outcome) Result {
	return Result{V: Version, ID: job.ID, Meta: job.Meta, Outcome: outcome}
}

// Verdict returns the outcome of a command that ended.
func Verdict(r container.Result) Outcome {
	exit := &Exit{
		ExitCode:        r.ExitCode,
		Signal:          r.Signal,
		Limit:           r.Limit,
		LimitPath:       r.LimitPath,
		Mismatch:        (*Mismatch)(r.Mismatch),
		Forked:          r.Forked,
		StdoutTruncated: r.StdoutDropped > 0,
		StderrTruncated: r.StderrDropped > 0,
		DurationMS:      milliseconds(r.Duration),
		CPUMS:           milliseconds(r.CPUTime),
		MaxRSSBytes:     r.MaxRSS,
	}
	exit.Stdout, exit.StdoutBase64 = textAndBytes(r.Stdout)
	exit.Stderr, exit.StderrBase64 = textAndBytes(r.Stderr)
	return Outcome{Status: r.Status, Exit: exit}
}

// NoVerdict returns the outcome of a command that err kept from one.
func NoVerdict(err error) Outcome {
	return Outcome{Status: StatusError, Error: err.Error(), ErrorKind: KindOf(err)}
}

// AddStep appends a step's outcome. A job is "ok" only if all its commands
// are, and otherwise has the status of the first that is not; but a step with
// no verdict leaves the whole job without one.
func (r *Result) AddStep(step Outcome) {
	switch {
	case step.Status == StatusError && r.Status != StatusError:
		r.Status, r.ErrorKind = StatusError, KindUnknown
		r.Error = "steps[" + strconv.Itoa(len(r.Steps)) + "]: " + step.Error
	case r.Status == container.StatusOK:
		r.Status = step.Status
	}
	r.Steps = append(r.Steps, step)
}

var lineOptions = json.JoinOptions(
	json.Deterministic(true),
	jsontext.PreserveRawStrings(true),
	jsontext.AllowInvalidUTF8(true),    // an engine's error text may hold anything
	jsontext.AllowDuplicateNames(true), // and so may a script's value
	jsontext.EscapeForJS(true),         // some readers split lines at U+2028
)

// Line returns r as one line of JSON, with its newline.
func (r *Result) Line() ([]byte, error) { return Line(r) }

// Line returns value as one line of JSON, with its newline.
func Line(value any) ([]byte, error) {
	line, err := json.Marshal(value, lineOptions)
	return append(line, '\n'), err
}

func textAndBytes(output []byte) (string, []byte) {
	if utf8.Valid(output) {
		return string(output), nil
	}
	return strings.ToValidUTF8(string(output), "\uFFFD"), output
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

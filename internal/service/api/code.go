package api

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Cell is a [container.Cell].
type Cell struct {
	Code        *string     `json:"code" doc:"Python, of at most 1 MiB."`
	Interpreter string      `json:"interpreter,omitzero" pattern:"^([A-Za-z0-9_][A-Za-z0-9_.-]{0,63})?$" doc:"It starts with its first cell. The default is default."`
	Timeout     Duration    `json:"timeout,omitzero"`
	MaxOutput   Size        `json:"max_output,omitzero"`
	Keep        *demux.Keep `json:"keep,omitzero"`
	MergeStderr bool        `json:"merge_stderr,omitzero"`
}

// Validate finds what is wrong with a cell whose JSON types are right.
func (c Cell) Validate() error { return c.validate() }

func (c Cell) validate() error {
	switch {
	case c.Code == nil:
		return errors.New("code: missing")
	case len(*c.Code) > wire.MaxCode:
		return fmt.Errorf("code: above the limit of %d MiB: pass data in a file", wire.MaxCode>>20)
	case c.Interpreter != "" && !interpreterParam.Valid(c.Interpreter):
		return fmt.Errorf("interpreter %.80q: want %s", c.Interpreter, interpreterParam.Want)
	}
	return nil
}

// CellResult is a [container.CellResult]. The keys that it shares with an [ExecResult] mean the same.
type CellResult struct {
	Status    container.Status     `json:"status"`
	Stdout    string               `json:"stdout"`
	Stderr    string               `json:"stderr"`
	Results   []Display            `json:"results"`
	Exception *container.Exception `json:"exception"`

	StateLost        container.StateLoss `json:"state_lost,omitzero" enum:"before,during" doc:"The variables of earlier cells were lost before this one, which ran without them, or during it."`
	ExitCode         int                 `json:"exit_code,omitzero" doc:"The interpreter's, if it has ended."`
	Signal           string              `json:"signal,omitzero"`
	Limit            container.Limit     `json:"limit,omitzero"`
	LimitPath        string              `json:"limit_path,omitzero"`
	Forked           bool                `json:"forked,omitzero"`
	StdoutBase64     []byte              `json:"stdout_base64,omitzero"`
	StderrBase64     []byte              `json:"stderr_base64,omitzero"`
	StdoutTruncated  bool                `json:"stdout_truncated,omitzero"`
	StderrTruncated  bool                `json:"stderr_truncated,omitzero"`
	ResultsTruncated bool                `json:"results_truncated,omitzero"`
	DurationMS       float64             `json:"duration_ms"`
	Notice           string              `json:"notice,omitzero"`
}

// LossNotice puts StateLost into words, or is empty.
func (r CellResult) LossNotice() string {
	const gone = "the interpreter's variables and imports are gone: "
	const next = "; the next cell starts a new one"
	switch {
	case r.StateLost == "":
		return ""
	case r.StateLost == container.StateLostBefore:
		return gone + "it had ended, so this cell ran in a new one"
	case r.Status == container.StatusTimeout || r.Status == container.StatusCanceled:
		return gone + "the cell could not be interrupted, so it was killed" + next
	case r.Status == container.StatusOOM:
		return gone + "it was killed for memory" + next
	case r.Signal == "SIGKILL":
		return gone + "it was killed, as by a restart or a removal" + next
	case r.Signal != "":
		return gone + "it was ended by " + r.Signal + next
	}
	return fmt.Sprint(gone, "it exited with code ", r.ExitCode, next)
}

// Display is a [container.Display]. In JSON it is as in Jupyter: a text is a string,
// JSON is itself, and anything else is base64.
type Display map[string][]byte

func isJSONType(mime string) bool {
	return strings.HasSuffix(mime, "/json") || strings.HasSuffix(mime, "+json")
}

func isTextType(mime string) bool {
	return strings.HasPrefix(mime, "text/") || strings.HasSuffix(mime, "+xml") || strings.HasSuffix(mime, "/javascript")
}

// MarshalJSONTo implements [json.MarshalerTo].
func (d Display) MarshalJSONTo(enc *jsontext.Encoder) error {
	const maxDepth = 500 // Python's reader gives up at twice that
	forms := make(map[string]any, len(d))
	for mime, data := range d {
		switch {
		case isJSONType(mime) && jsontext.Value(data).IsValid() && !isDeeper(data, maxDepth):
			forms[mime] = jsontext.Value(data)
		case isJSONType(mime) || isTextType(mime):
			forms[mime] = strings.ToValidUTF8(string(data), "\uFFFD")
		default:
			forms[mime] = data
		}
	}
	return json.MarshalEncode(enc, forms)
}

func isDeeper(value []byte, depth int) bool {
	for dec := jsontext.NewDecoder(bytes.NewBuffer(value)); dec.StackDepth() <= depth; {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (d *Display) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var forms map[string]jsontext.Value
	err := json.UnmarshalDecode(dec, &forms)
	*d = Display{}
	for mime, form := range forms {
		var data []byte
		switch {
		case isJSONType(mime):
			data = form
		case isTextType(mime):
			data, _ = jsontext.AppendUnquote(nil, form) // empty unless it is a string
		default:
			err = errors.Join(err, json.Unmarshal(form, &data))
		}
		(*d)[mime] = data
	}
	return err
}

// Interpreter is a [container.Interpreter].
type Interpreter struct {
	Name      string    `json:"name"`
	StartedAt time.Time `json:"started_at"`
	Cells     int       `json:"cells"`
	Busy      bool      `json:"busy"`
}

// InterpreterList lists the interpreters that run.
type InterpreterList struct {
	Interpreters []Interpreter `json:"interpreters"`
}

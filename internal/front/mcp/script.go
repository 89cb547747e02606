package mcp

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/script"
)

type scriptArgs struct {
	Source         string  `json:"source" jsonschema:"the script's whole text"`
	Language       string  `json:"language" jsonschema:"python, javascript or typescript"`
	Input          any     `json:"input,omitempty" jsonschema:"any JSON, which the script gets as its argument"`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" jsonschema:"end the script after this long; default about 45, at most 3600"`

	raw []byte
}

func (a *scriptArgs) setRaw(raw []byte) { a.raw = raw }

func (w *workspace) runScript(ctx context.Context, in scriptArgs) (sdk.Content, error) {
	timeout, err := seconds("timeout_seconds", in.TimeoutSeconds)
	if err != nil {
		return nil, err
	}
	var exact struct {
		Input jsontext.Value `json:"input"`
	}
	if err := json.Unmarshal(in.raw, &exact); err != nil {
		return nil, err
	}
	res, err := w.sandbox.RunScript(ctx, api.Script{
		Source: in.Source, Language: script.Language(in.Language), Input: exact.Input, MergeStderr: true,
		Options: api.Options{Env: unbuffered(), Timeout: api.Duration(cmp.Or(timeout, timeLeft(ctx))), MaxOutput: maxOutput, Keep: new(demux.Both)},
	}, api.Streams{}, nil)
	if err != nil {
		return nil, err
	}
	output := w.printed(res.Process, "They were not kept: print less, or write to a file.")
	if f := res.Failure; f != nil {
		return withFooter(output, "failed (%s): %s%s", f.Kind, f.Describe(), limits[res.Process.Limit]), nil
	}
	return withFooter(output, "returned: %s%s", clip(res.Value, "Return less, or write it to a file."), limits[res.Process.Limit]), nil
}

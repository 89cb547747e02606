package local

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/script"
)

func (s *workspaces) RunScript(ctx context.Context, request api.Script, streams api.Streams, host api.Host) (api.ScriptResult, error) {
	if err := request.Validate(); err != nil {
		return api.ScriptResult{}, invalid(err)
	}
	p, err := poolOf(ctx, s.manager, request.Pool, request.Image)
	if err != nil {
		return api.ScriptResult{}, notRun(err)
	}
	prepared, out := newScript(request, streams, host)
	return out.describeScript(script.Run(ctx, p, prepared))
}

func (s sandbox) RunScript(ctx context.Context, request api.Script, streams api.Streams, host api.Host) (api.ScriptResult, error) {
	if err := request.Validate(); err != nil {
		return api.ScriptResult{}, invalid(err)
	}
	if request.Pool != "" || request.Image != "" {
		return api.ScriptResult{}, invalid(errors.New("a workspace or a lease has its container: leave out the keys pool and image"))
	}
	t, err := s.find()
	if err != nil {
		return api.ScriptResult{}, notRun(err)
	}
	prepared, out := newScript(request, streams, host)
	result, err := out.describeScript(script.RunIn(ctx, t, prepared))
	if err == nil {
		result.Process.Notice = t.Notice()
	}
	return result, err
}

func newScript(r api.Script, streams api.Streams, host api.Host) (script.Script, *output) {
	cmd := api.Command{Options: r.Options}.ToCmd(streams)
	out := newOutput(streams.Spool, &cmd)
	s := script.Script{
		Source: r.Source, Language: r.Language, Name: r.Name, Input: json.RawMessage(r.Input), Tools: map[string]script.Tool{},
		Env: cmd.Env, Dir: cmd.Dir, Timeout: cmd.Timeout,
		Stdout: cmd.Stdout, Stderr: cmd.Stderr, MergeStderr: r.MergeStderr, MaxOutput: cmd.MaxOutput, Keep: cmd.Keep,
	}
	for _, name := range r.Tools {
		s.Tools[name] = func(ctx context.Context, args json.RawMessage) (any, error) {
			value, err := host(ctx, api.Call{Tool: name, Args: jsontext.Value(args)})
			return json.RawMessage(value), err
		}
	}
	if r.ReportUsage {
		s.OnUsage = func(ctx context.Context, total script.Usage) error {
			_, err := host(ctx, api.Call{Usage: &total})
			return err
		}
	}
	return s, out
}

func (o *output) describeScript(res script.Result, err error) (api.ScriptResult, error) {
	described := api.ScriptResult{
		Value: jsontext.Value(res.Value), Calls: res.Calls, Usage: res.Usage,
		Runtime: res.Runtime, Boundary: res.Boundary, Restrictions: res.Restrictions,
	}
	if failure, ok := errors.AsType[*script.Error](err); ok {
		described.Failure = &api.ScriptFailure{Kind: failure.Kind, Message: failure.Message, Stack: failure.Stack}
	} else if err != nil {
		return api.ScriptResult{}, classify(err)
	}
	described.Process, err = o.describe(res.Process, nil)
	return described, err
}

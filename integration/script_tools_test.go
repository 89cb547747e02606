package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/script"
)

var errKeyed = errors.New("GET https://api.example/?key=SECRET: 500")

type unencodable struct{}

func (unencodable) MarshalJSON() ([]byte, error) { return nil, errKeyed }

func TestOnlyADeliberateToolErrorReachesAScript(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	tools := map[string]script.Tool{
		"plain":  func(context.Context, json.RawMessage) (any, error) { return nil, errKeyed },
		"answer": func(context.Context, json.RawMessage) (any, error) { return unencodable{}, nil },
		"panic":  func(context.Context, json.RawMessage) (any, error) { panic(errKeyed) },
		"wrapped": func(context.Context, json.RawMessage) (any, error) {
			return nil, fmt.Errorf("%w: %w", errKeyed, errNoLuck)
		},
	}
	run := func(source string, names ...string) (script.Result, error) {
		return script.RunIn(t.Context(), lease, script.Script{Source: source, Language: script.Python, Input: names, Tools: tools})
	}
	const catching = "def main(names):\n for name in names:\n  try: call_tool(name)\n  except ToolError as e: print(e)"

	res, err := run(catching, "plain", "wrapped", "answer")
	check(t, err)
	wantText(t, "what it is told", string(res.Process.Stdout), "the tool failed\nno luck\nthe tool failed\n")
	if len(res.ToolErrors) != 2 || !errors.Is(res.ToolErrors[0], errKeyed) || !errors.Is(res.ToolErrors[1], errKeyed) {
		t.Errorf("the caller got %v", res.ToolErrors)
	}

	res, err = run(catching, "panic")
	wantText(t, "what it is told of a panic", string(res.Process.Stdout), "the tool failed\n")
	if err == nil || !strings.Contains(err.Error(), "SECRET") || res.Value != nil {
		t.Errorf("after a panic the caller got %s, %v", res.Value, err)
	}

	_, err = run("def main(names): call_tool(names[0])", "plain")
	wantError(t, "an error that is not caught", err, errKeyed)
	if failure, ok := errors.AsType[*script.Error](err); !ok || strings.Contains(failure.Message+failure.Stack, "SECRET") {
		t.Errorf("got %#v", err)
	}
}

package script

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
)

// Tool answers a call. Its value goes to the script as JSON. After an error the
// script gets a ToolError that it can catch, whose text is "the tool failed" unless the
// error is or wraps a [*ToolError]: see [Result.ToolErrors]. A panic looks the
// same to the script, and is the run's error. ctx ends with the script, and the
// run waits until the tool has returned.
type Tool func(ctx context.Context, args json.RawMessage) (any, error)

// ToolError is an error that a [Tool] means the script to see. The script gets
// Message, and nothing of any error that wraps this one.
type ToolError struct{ Message string }

func (e *ToolError) Error() string { return e.Message }

// answer calls a tool. The text of an error may hold a key, as in the URL of a
// failed request, so only that of a [ToolError] goes into the answer.
func (t *session) answer(m message) (a answer) {
	a = answer{ID: m.ID, Error: new("the tool failed")}
	defer func() {
		if cause := recover(); cause != nil { // the caller could not: this is not its goroutine
			t.mu.Lock()
			defer t.mu.Unlock()
			if t.panicked == nil {
				t.panicked = fmt.Errorf("the tool %.80q panicked: %v\n%s", m.Name, cause, debug.Stack())
			}
		}
	}()
	value, err := t.script.callTool(t.open, m.Name, m.Value)
	switch deliberate, ok := errors.AsType[*ToolError](err); {
	case err == nil:
		return answer{ID: m.ID, Value: value}
	case ok:
		a.Error = new(fmt.Sprintf("%.65536s", deliberate.Message))
	case t.open.Err() == nil || !errors.Is(err, t.open.Err()): // else the script's end has cut it short
		t.mu.Lock()
		defer t.mu.Unlock()
		t.toolErrors = append(t.toolErrors, fmt.Errorf("tool %.80q: %w", m.Name, err))
	}
	return a
}

func (s *Script) callTool(ctx context.Context, name string, args json.RawMessage) (json.RawMessage, error) {
	tool := s.Tools[name]
	if tool == nil {
		return nil, &ToolError{Message: fmt.Sprintf("there is no tool %.80q", name)}
	}
	value, err := tool(ctx, args)
	if err != nil {
		return nil, err
	}
	text, err := encode("the tool's answer", value)
	if err != nil {
		return nil, err
	}
	if err := s.checkValue("the tool's answer", text); err != nil {
		return nil, &ToolError{Message: err.Error()}
	}
	return text, nil
}

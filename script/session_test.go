package script

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

const ready = `{"type":"ready","runtime":"test"}` + "\n"

// converse plays a runner that says text, in pieces of the given size, and reads no answer.
func converse(ctx context.Context, text string, piece int) *session {
	s := &Script{MaxMessage: 100, MaxCalls: 1000, Tools: map[string]Tool{
		"panic": func(context.Context, json.RawMessage) (any, error) { panic("on purpose") },
	}}
	t := newSession(ctx, s, nil)
	for ; text != ""; text = text[min(piece, len(text)):] {
		_, _ = t.Write([]byte(text[:min(piece, len(text))]))
	}
	t.finish()
	return t
}

var forgeries = map[string]string{
	"garbage":            ready + "hello\n",
	"no ready":           `{"type":"return","value":1}` + "\n",
	"an endless line":    ready + strings.Repeat("x", 2*envelope),
	"a large value":      ready + `{"type":"return","value":"` + strings.Repeat("x", 100) + `"}` + "\n",
	"a flood of calls":   ready + strings.Repeat(`{"type":"call","name":"x","value":1}`+"\n", window+1),
	"negative usage":     ready + `{"type":"usage","input_tokens":-5}` + "\n",
	"overflowing usage":  ready + strings.Repeat(`{"type":"usage","output_tokens":4611686018427387000}`+"\n", 3),
	"the host's verdict": ready + `{"type":"error","kind":"stopped"}` + "\n",
	"a second attempt":   ready + `{"type":"error","kind":"no_typescript"}` + "\n",
}

func TestAScriptThatWritesToTheChannelIsStopped(t *testing.T) {
	for name, text := range forgeries {
		if failure, ok := errors.AsType[*Error](converse(t.Context(), text, 1000).halted()); !ok || failure.Kind != KindProtocol {
			t.Errorf("%s: got %+v", name, failure)
		}
	}
}

func TestAToolsPanicEndsOnlyTheRun(t *testing.T) {
	err := converse(t.Context(), ready+`{"type":"call","name":"panic","value":1}`+"\n", 7).panicked
	if err == nil || !strings.Contains(err.Error(), "on purpose") {
		t.Errorf("got %v", err)
	}
}

func FuzzSession(f *testing.F) {
	f.Add(ready+`{"type":"usage","input_tokens":1}`+"\n"+`{"type":"return","value":[1]}`+"\nlater", uint8(3))
	for _, text := range forgeries {
		f.Add(text[:min(len(text), 4096)], uint8(200))
	}
	f.Fuzz(func(t *testing.T, text string, piece uint8) {
		whole, split := converse(t.Context(), text, len(text)), converse(t.Context(), text, int(piece)+1)
		if string(whole.value) != string(split.value) || whole.usage != split.usage || whole.calls != split.calls {
			t.Errorf("the pieces changed the outcome: %+v and %+v", whole, split)
		}
		if whole.value != nil && (!json.Valid(whole.value) || len(whole.value) > 100) || min(whole.usage.InputTokens, whole.usage.OutputTokens) < 0 {
			t.Errorf("it accepted %q and %+v", whole.value, whole.usage)
		}
	})
}

package script

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"sync"
)

// The host and a runner exchange lines of JSON. The host sends an opening, and
// then an answer for each call. The runner sends messages: "ready", any number
// of "call" and "usage", and last "return" or "error".

const (
	// window is how many calls a runner leaves unanswered. It holds further ones back.
	window = 64
	// envelope is the bytes of a line beside its payload. A runner cuts an error to fit.
	envelope = 256 << 10
)

type opening struct {
	Source     string          `json:"source"`
	Name       string          `json:"name"`
	TypeScript bool            `json:"typescript"`
	Input      json.RawMessage `json:"input"`
	MaxMessage int             `json:"max_message"`
	Window     int             `json:"window"`
	Worker     string          `json:"worker,omitempty"` // for Python: see workerArchive
}

type answer struct {
	ID    int64           `json:"id"`
	Value json.RawMessage `json:"value,omitempty"`
	Error *string         `json:"error,omitempty"`
}

type message struct {
	Type    string
	Runtime string
	ID      int64
	Name    string
	Value   json.RawMessage // a call's arguments, or what the script returned
	Usage
	Kind           Kind
	Message, Stack string
}

// line returns JSON on one line, with its newline.
func line(value any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return b.Bytes(), err
}

// session is the host's end of one runner's control channel. A script can write
// there too, so the session trusts nothing that it reads.
type session struct {
	script *Script
	// running is the process's context, and its cause why the host ended it.
	running context.Context
	halt    context.CancelCauseFunc
	// open ends at the verdict. It is the handlers' context.
	open  context.Context
	close context.CancelFunc

	answers  chan []byte
	unsent   []byte // for Read alone
	slots    chan struct{}
	handlers sync.WaitGroup

	mu         sync.Mutex // guards these, until finish
	toolErrors []error
	panicked   error

	// For Write alone, until finish:
	partial []byte
	runtime string
	calls   int
	usage   Usage
	value   json.RawMessage
	failure *Error
}

func newSession(ctx context.Context, s *Script, opening []byte) *session {
	t := &session{script: s, unsent: opening, answers: make(chan []byte), slots: make(chan struct{}, window)}
	t.running, t.halt = context.WithCancelCause(ctx)
	t.open, t.close = context.WithCancel(t.running)
	return t
}

// haltError tells the session's own causes from those of the caller's context.
type haltError struct{ error }

func (t *session) stop(err error) { t.halt(haltError{err}) }

func (t *session) halted() error {
	if cause, ok := context.Cause(t.running).(haltError); ok { //nolint:errorlint // It is never wrapped.
		return cause.error
	}
	return nil
}

func (t *session) finish() {
	t.close()
	t.handlers.Wait()
	t.halt(nil)
}

// Read yields what goes to the runner. Its end lets a runner that still waits for an answer exit.
func (t *session) Read(p []byte) (int, error) {
	if len(t.unsent) == 0 {
		select {
		case t.unsent = <-t.answers:
			<-t.slots // before the runner can see the answer, and call again
		case <-t.open.Done():
			return 0, io.EOF
		}
	}
	n := copy(p, t.unsent)
	t.unsent = t.unsent[n:]
	return n, nil
}

// Write takes what the runner sends. What follows a verdict is dropped.
func (t *session) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if t.open.Err() != nil {
			break
		}
		if t.partial = append(t.partial, piece...); t.script.exceeds(len(t.partial) - envelope) {
			t.violate("a line is too long")
		} else if piece[len(piece)-1] == '\n' {
			t.receive(t.partial)
			t.partial = t.partial[:0]
		}
	}
	return len(p), nil
}

func (t *session) violate(what string) {
	t.stop(&Error{Kind: KindProtocol, Message: "the script broke its channel to the host, descriptor 4: " + what})
}

func (t *session) receive(text []byte) {
	var m message
	if err := json.Unmarshal(text, &m); err != nil || t.script.exceeds(len(m.Value)) {
		t.violate("a line is not a message")
		return
	}
	switch {
	case m.Type == "ready" && t.runtime == "" && m.Runtime != "":
		t.runtime = fmt.Sprintf("%.80s", m.Runtime)
	case m.Type == "error" && m.Kind == KindNoTypeScript && t.runtime == "",
		m.Type == "error" && runnerKinds[m.Kind]:
		t.failure = &Error{Kind: m.Kind, Message: m.Message, Stack: m.Stack}
		t.close()
	case t.runtime == "":
		t.violate("a message came too early")
	case m.Type == "call" && m.Value != nil:
		t.call(m)
	case m.Type == "usage":
		t.report(m.Usage)
	case m.Type == "return" && m.Value != nil:
		t.value = m.Value
		t.close()
	default:
		t.violate("a message is out of place")
	}
}

// runnerKinds are the failures that a runner can know of.
var runnerKinds = map[Kind]bool{KindThrown: true, KindNoEntryPoint: true, KindNotJSON: true, KindNeverSettled: true, KindTooLarge: true}

func (t *session) report(more Usage) {
	if min(more.InputTokens, more.OutputTokens) < 0 ||
		more.InputTokens > math.MaxInt64/2-t.usage.InputTokens || more.OutputTokens > math.MaxInt64/2-t.usage.OutputTokens {
		t.violate("a count of tokens is out of range") // it must not lower the sums, even by overflow
		return
	}
	t.usage.InputTokens += more.InputTokens
	t.usage.OutputTokens += more.OutputTokens
	if t.script.OnUsage == nil {
		return
	}
	if err := t.script.OnUsage(t.open, t.usage); err != nil {
		t.stop(&Error{Kind: KindStopped, Message: "the script was stopped: " + err.Error(), cause: err})
	}
}

func (t *session) call(m message) {
	if t.calls == t.script.MaxCalls {
		t.stop(&Error{Kind: KindTooManyCalls, Message: fmt.Sprintf("the script made more than %d tool calls", t.calls)})
		return
	}
	select {
	case t.slots <- struct{}{}:
	default:
		t.violate("too many calls are unanswered")
		return
	}
	t.calls++
	t.handlers.Go(func() {
		text, _ := line(t.answer(m)) // its value has been encoded once
		select {
		case t.answers <- text:
		case <-t.open.Done():
		}
	})
}

package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/script"
)

var callParam = api.TextParam("call", "The id in a call event.", `^[A-Z2-7]{1,64}$`, "the id in a call event").OfPath()

func (s *server) scriptRoutes() []route {
	return []route{
		route{id: "runScript", at: "POST /v1/scripts", summary: "Run a script in a clean container", params: []*api.Param{captureParam}}.
			with(streamed(s.runScript(func(*call) api.Scripts { return s.svc }))),
		route{id: "answerCall", at: "POST /v1/calls/{call}", summary: "Answer a script's call", params: []*api.Param{callParam}}.
			with(exchange(maxLargeBody, s.answerCall)),
	}
}

func (s *server) runScript(where func(*call) api.Scripts) runner[api.Script, api.ScriptResult] {
	return func(c *call, script api.Script, streams api.Streams) (api.ScriptResult, error) {
		if err := checkCapture(script.MaxOutput, streams); err != nil {
			return api.ScriptResult{}, err
		}
		if c.announce == nil && (len(script.Tools) > 0 || script.ReportUsage) {
			return api.ScriptResult{}, invalid(api.ErrBadRequest, "calls come as events: send Accept: %s", api.MediaEvents)
		}
		return where(c).RunScript(c.ctx(), script, streams, func(ctx context.Context, question api.Call) (jsontext.Value, error) {
			return s.askClient(ctx, c, question)
		})
	}
}

// askClient sends a call as an event, and waits for the request that answers it.
func (s *server) askClient(ctx context.Context, c *call, question api.Call) (jsontext.Value, error) {
	if question.Usage != nil { // the script's timeout ends a wait for a tool, but not this one
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.stall, errors.New("the client did not answer a report of usage"))
		defer cancel()
	}
	c.release() // the tool may call this server, and must not wait for the script's memory
	question.ID = rand.Text()
	answers := make(chan api.Answer, 1)
	s.unanswered.Store(question.ID, answers)
	defer s.unanswered.Delete(question.ID)
	if err := c.announce(question); err != nil {
		return nil, err
	}
	select {
	case answer := <-answers:
		if answer.Error != nil {
			return nil, &script.ToolError{Message: *answer.Error}
		}
		return answer.Value, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *server) answerCall(c *call, answer api.Answer) (none, error) {
	answers, ok := s.unanswered.LoadAndDelete(c.text(callParam))
	if !ok {
		return none{}, fmt.Errorf("call %s: %w; it has been answered, or its script has ended", c.text(callParam), pool.ErrNotFound)
	}
	answers.(chan api.Answer) <- answer
	return none{}, nil
}

package server

import (
	"errors"
	"net/http"

	"github.com/warmpool/warmpool/internal/front/fusion"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

// fusionRoute is SandboxFusion's. It is another program's API, so the OpenAPI document leaves it out.
func (s *server) fusionRoute() route {
	return route{
		id: "runCode", at: "POST /run_code", basicAuth: true,
		takes: content{api.MediaJSON: nil}, limit: maxLargeBody, handle: s.runCode,
	}
}

func (s *server) runCode(c *call) error {
	var request fusion.Request
	if err := c.readJSON(&request); err != nil {
		return err
	}
	result, err := s.svc.Run(c.ctx(), request.Job, api.Streams{Spool: c.spool})
	switch {
	case err == nil:
		return c.sendJSON(http.StatusOK, api.MediaJSON, request.Answer(result, c.spool))
	case c.ctx().Err() != nil:
		return err
	case errors.Is(err, pool.ErrExhausted) || errors.Is(err, api.ErrUnavailable):
		// verl tries again after this status alone, and scores any other error as a wrong answer.
		return c.sendJSON(http.StatusGatewayTimeout, api.MediaJSON, fusion.Failure(err.Error()))
	}
	return c.sendJSON(http.StatusOK, api.MediaJSON, fusion.Failure(err.Error()))
}

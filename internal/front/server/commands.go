package server

import (
	"cmp"
	"math"
	"net/http"
	"strconv"

	"github.com/warmpool/warmpool/internal/service/api"
)

var (
	captureParam = api.TextParam("capture", "When output is streamed, what to keep for the result instead.",
		`^(stdout|stderr|both)$`, "stdout, stderr or both")
	stdinParam = api.BoolParam("stdin", "Take stdin from the socket, not from the request's own key.")
	portParam  = api.IntParam("port", "A TCP port of the container's loopback.", 1, math.MaxUint16).Must()
)

// runner runs a request whose output may be streamed.
type runner[In, Out any] func(*call, In, api.Streams) (Out, error)

func (s *server) jobRoutes() []route {
	return []route{
		route{
			id: "runJob", at: "POST /v1/jobs", summary: "Run a job in a clean container",
			params: []*api.Param{captureParam},
		}.with(streamed(s.runJob)),
		route{
			id: "attachJob", at: "GET /v1/jobs/attach", summary: "Run a job with streamed stdin",
			params: []*api.Param{stdinParam, captureParam},
		}.with(attached(s.runJob)),
	}
}

func (s *sandboxes) commandRoutes() []route {
	return []route{
		route{
			id: "exec", at: "POST " + s.path + "/exec", summary: "Run a command",
			params: []*api.Param{nameParam, captureParam},
		}.with(streamed(s.exec)),
		route{
			id: "attachExec", at: "GET " + s.path + "/exec/attach", summary: "Run a command with streamed stdin or a terminal",
			params: []*api.Param{nameParam, stdinParam, captureParam},
		}.with(attached(s.exec)),
		route{
			id: "runCode", at: "POST " + s.path + "/code", summary: "Run Python in an interpreter that keeps its variables",
			params: []*api.Param{nameParam, captureParam},
		}.with(streamed(s.runCode)),
		{
			id: "forward", at: "GET " + s.path + "/forward", summary: "Connect to a port in the container",
			params: []*api.Param{nameParam, portParam}, socket: &socketDoc{event: typeOf[api.Event[none]]()}, handle: s.forward,
		},
	}
}

func (s *server) runJob(c *call, job api.Job, streams api.Streams) (api.Result, error) {
	if job.ID.Kind() == 'n' {
		job.ID = nil // as in a batch
	}
	err := checkCapture(job.MaxOutput, streams)
	for i := 0; err == nil && i < len(job.Steps); i++ {
		err = checkCapture(cmp.Or(job.Steps[i].MaxOutput, job.MaxOutput), api.Streams{})
	}
	if err != nil {
		return api.Result{}, err
	}
	return s.svc.Run(c.ctx(), job, streams)
}

func (s *sandboxes) exec(c *call, cmd api.Exec, streams api.Streams) (api.ExecResult, error) {
	if err := checkCapture(cmd.MaxOutput, streams); err != nil {
		return api.ExecResult{}, err
	}
	return s.of(c).Exec(c.ctx(), cmd, streams)
}

func (s *sandboxes) runCode(c *call, cell api.Cell, streams api.Streams) (api.CellResult, error) {
	if err := checkCapture(cell.MaxOutput, streams); err != nil {
		return api.CellResult{}, err
	}
	return s.of(c).RunCode(c.ctx(), cell, streams)
}

// checkCapture keeps a command's output from filling the server's memory.
func checkCapture(maxOutput api.Size, streams api.Streams) error {
	if (streams.Stdout == nil || streams.Stderr == nil) && (maxOutput < 0 || maxOutput > maxCapture) {
		return invalid(api.ErrBadRequest, "max_output: a server keeps at most %d MiB of a stream; stream the output, or write it to a file", maxCapture>>20)
	}
	return nil
}

// outputs returns the streams that the client did not ask to have captured.
func (c *call) outputs(stdout, stderr writerFunc) (streams api.Streams) {
	streams.Spool = c.spool
	capture := c.text(captureParam)
	if capture == "" || capture == "stderr" {
		streams.Stdout = stdout
	}
	if capture == "" || capture == "stdout" {
		streams.Stderr = stderr
	}
	return streams
}

// streamed answers with the result or, on request, with events.
func streamed[In, Out any](run runner[In, Out]) handler {
	return func(rt *route) {
		exchange(maxLargeBody, func(c *call, in In) (Out, error) { return run(c, in, api.Streams{Spool: c.spool}) })(rt)
		orEvents(rt, func(c *call, emit func(api.Event[Out]) error) (out Out, err error) {
			var in In
			if err := c.readJSON(&in); err != nil {
				return out, err
			}
			return run(c, in, c.outputs(
				func(p []byte) error { return emit(api.Event[Out]{Type: api.EventStdout, Data: p}) },
				func(p []byte) error { return emit(api.Event[Out]{Type: api.EventStderr, Data: p}) },
			))
		})
	}
}

// orEvents has do answer the clients of rt that accept events.
func orEvents[Out any](rt *route, do func(c *call, emit func(api.Event[Out]) error) (Out, error)) {
	rt.returns[api.MediaEvents] = typeOf[api.Event[Out]]()
	plain := rt.handle
	rt.handle = func(c *call) error {
		if !c.accepts(api.MediaEvents) {
			return plain(c)
		}
		// A client may refuse an empty line or an unknown type, but not a space before JSON.
		events := c.newStream(api.MediaEvents, []byte(" "))
		c.open = func() error { return events.write(nil) }
		emit := func(event api.Event[Out]) error {
			line, err := api.Line(event)
			if err != nil {
				return err
			}
			return events.writeLine(line)
		}
		c.failLate = func(p *api.Problem) error { return emit(api.Event[Out]{Type: api.EventError, Error: p}) }
		c.announce = func(call api.Call) error { return emit(api.Event[Out]{Type: api.EventCall, Call: &call}) }
		out, err := do(c, emit)
		events.stopHeartbeat()
		if err != nil {
			return err
		}
		result := api.Event[Out]{Type: api.EventResult, Result: &out}
		if c.status == 0 { // the only event, which costs a plain job no more than a plain answer
			return c.sendJSON(http.StatusOK, api.MediaEvents, result)
		}
		return emit(result)
	}
}

// attached runs the request that is a WebSocket's first message.
func attached[In, Out any](run runner[In, Out]) handler {
	return func(rt *route) {
		rt.socket = &socketDoc{request: typeOf[In](), event: typeOf[api.Event[Out]]()}
		rt.handle = func(c *call) error {
			return withSocket(c, func(s *socket) (out Out, err error) {
				req, err := s.readRequest(c)
				if err != nil {
					return out, err
				}
				s.listen()
				var in In
				if err := c.decode(req, &in); err != nil {
					return out, err
				}
				streams := c.outputs(s.writer(api.StreamStdout), s.writer(api.StreamStderr))
				if streams.Resize = s.resize; c.text(stdinParam) == "true" {
					streams.Stdin = s
				}
				return run(c, in, streams)
			})
		}
	}
}

func (s *sandboxes) forward(c *call) error {
	return withSocket(c, func(socket *socket) (none, error) {
		socket.listen()
		port, _ := strconv.Atoi(c.text(portParam)) // it has been checked
		return none{}, s.of(c).Forward(c.ctx(), port, socket, socket.writer(api.StreamStdout))
	})
}

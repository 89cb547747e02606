package server

import (
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/warmpool/warmpool/internal/service/api"
)

// sandboxes are the workspaces or the leases, which have the same routes below their paths.
type sandboxes struct {
	api.Sandboxes
	path    string
	suffix  string   // of each route's id
	writing sync.Map // has the processes whose stdin is being written to
}

func (s *sandboxes) of(c *call) api.Sandbox { return s.Sandbox(c.name()) }

func (s *server) sandboxRoutes(all *sandboxes) []route {
	script := route{id: "execScript", at: "POST " + all.path + "/scripts", summary: "Run a script", params: []*api.Param{nameParam, captureParam}}.
		with(streamed(s.runScript(func(c *call) api.Scripts { return all.of(c) })))
	routes := append(all.commandRoutes(), script)
	for _, newRequest := range api.Operations {
		routes = append(routes, all.route(newRequest))
	}
	for i := range routes {
		routes[i].id += all.suffix
	}
	return routes
}

// route serves one of [api.Operations].
func (s *sandboxes) route(newRequest func() api.Request) route {
	op := newRequest()
	method, path, _ := strings.Cut(op.At, " ")
	rt := route{id: op.ID, at: method + " " + s.path + path, summary: op.Summary, params: []*api.Param{nameParam}}
	for _, arg := range op.Params {
		rt.params = append(rt.params, arg.Param)
	}
	switch {
	case op.Body != nil:
		rt.takes, rt.limit = content{api.MediaJSON: reflect.TypeOf(op.Body).Elem()}, maxSmallBody
		if op.Large {
			rt.limit = maxLargeBody
		}
	case op.Upload != nil:
		rt.takes, rt.limit = content{op.Media: nil}, maxUpload
	case op.Download != nil:
		rt.returns = content{op.Media: nil, api.MediaFrames: nil}
	}
	if op.Out != nil {
		rt.returns = content{api.MediaJSON: reflect.TypeOf(op.Out).Elem()}
	}

	withParams := func(c *call) api.Request {
		r := newRequest()
		for _, arg := range r.Params {
			arg.Set(c.text(arg.Param))
		}
		return r
	}
	rt.handle = func(c *call) error { return s.handle(c, withParams(c)) }
	if op.Route == api.OpOutput.Route {
		orEvents(&rt, func(c *call, emit func(api.Event[api.Process]) error) (api.Process, error) {
			return s.follow(c, *withParams(c).In.(*api.OutputArgs), emit)
		})
	}
	return rt
}

// handle gives r its body, carries it out, and answers.
func (s *sandboxes) handle(c *call, r api.Request) (err error) {
	switch {
	case r.Route == api.OpReadFile.Route:
		return readFile(c, s.of(c), *r.In.(*api.ReadFileArgs))
	case r.Download != nil:
		return c.download(http.StatusOK, r.Media, func(w io.Writer) error {
			*r.Download = w
			return s.of(c).Do(c.ctx(), r)
		})
	case r.Upload != nil:
		*r.Upload = c.body
	case r.Body != nil:
		if err := c.readJSON(r.Body); err != nil {
			return err
		}
	}
	if in, ok := r.In.(*api.StdinArgs); ok {
		err = s.writeStdin(c, *in)
	} else {
		err = s.of(c).Do(c.ctx(), r)
	}
	if err != nil {
		return err
	}
	if r.Out == nil {
		c.begin(http.StatusNoContent, "")
		return nil
	}
	return c.sendJSON(http.StatusOK, api.MediaJSON, r.Out)
}

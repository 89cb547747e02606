package server

import (
	"net/http"
	"reflect"
	"strings"

	"github.com/warmpool/warmpool/internal/service/api"
)

// route is one operation of the API.
type route struct {
	id      string // its operationId, and its label in the metrics
	at      string // a method and a path
	summary string
	public  bool // it needs no token
	// basicAuth lets the token be the password of the URL, for callers that send no header.
	basicAuth bool
	params    []*api.Param

	takes      content // nil if it has no body
	limit      int64   // of the body
	mayBeEmpty bool    // a JSON body, which then stands for {}
	returns    content // nil if it answers 204
	// socket, if set, describes the WebSocket that it becomes.
	socket *socketDoc

	handle func(*call) error
}

// content maps media types to the Go types that they hold, or to nil for bytes.
type content map[string]reflect.Type

func typeOf[T any]() reflect.Type { return reflect.TypeFor[T]() }

func (rt route) endpoint() (method, path string) {
	method, path, _ = strings.Cut(rt.at, " ")
	return method, path
}

// run checks what the route declares, and then handles the call.
func (rt route) run(c *call) error {
	if rt.at == "" {
		return rt.handle(c)
	}
	if err := c.checkParams(rt.params); err != nil {
		return err
	}
	if rt.takes == nil {
		// net/http notices a closed connection only once the body has been read.
		if err := c.body.discard(maxSmallBody); err != nil {
			return err
		}
	} else if err := c.body.restrict(rt.limit); err != nil {
		return err
	}
	return rt.handle(c)
}

// A handler gives a route its function together with the types that the
// function reads and writes, so that the document cannot depart from them.
type handler func(*route)

func (rt route) with(h handler) route {
	h(&rt)
	return rt
}

// none is the result of a function whose answer is 204.
type none struct{}

// answer handles a request with no body.
func answer[Out any](do func(*call) (Out, error)) handler {
	return func(rt *route) {
		if typeOf[Out]() != typeOf[none]() {
			rt.returns = content{api.MediaJSON: typeOf[Out]()}
		}
		rt.handle = func(c *call) error {
			out, err := do(c)
			if err != nil {
				return err
			}
			if _, empty := any(out).(none); empty {
				c.begin(http.StatusNoContent, "")
				return nil
			}
			return c.sendJSON(http.StatusOK, api.MediaJSON, out)
		}
	}
}

// exchange handles a request with a JSON body of up to limit bytes.
func exchange[In, Out any](limit int64, do func(*call, In) (Out, error)) handler {
	return func(rt *route) {
		rt.takes, rt.limit = content{api.MediaJSON: typeOf[In]()}, limit
		answer(func(c *call) (out Out, err error) {
			var in In
			req, err := c.receive(c.body)
			if err == nil && (!rt.mayBeEmpty || !req.isEmpty()) {
				err = c.decode(req, &in)
			}
			if err != nil {
				return out, err
			}
			return do(c, in)
		})(rt)
	}
}

// optional lets the client of an exchange leave its body out.
func optional(h handler) handler {
	return func(rt *route) {
		rt.mayBeEmpty = true
		h(rt)
	}
}

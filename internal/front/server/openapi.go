package server

import (
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/docker/go-units"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

// socketDoc has the types of a WebSocket's text messages.
type socketDoc struct {
	request reflect.Type // nil if the client sends none
	event   reflect.Type
}

// describe returns the OpenAPI document of routes.
func describe(routes []route, needsToken bool) *huma.OpenAPI {
	schemas := newSchemas()
	doc := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info: &huma.Info{
			Title: "warmpool", Version: strconv.Itoa(api.Version),
			Description: "Runs commands in warm, hardened containers. An unknown key or parameter in a request is an error. Answers may gain keys.",
		},
		Components: &huma.Components{
			Schemas:         schemas,
			Responses:       problemResponses(schemas),
			SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
	}
	// What clients send other than as a body. The routes add the bodies.
	requests := []reflect.Type{typeOf[api.Step](), typeOf[api.Expect](), typeOf[api.Control](), typeOf[container.TerminalSize]()}
	for _, rt := range routes {
		op := rt.operation(schemas)
		// The service's errors are not tied to routes, so any route may give any.
		for name := range doc.Components.Responses {
			op.Responses[name] = &huma.Response{Ref: "#/components/responses/" + name}
		}
		if needsToken && !rt.public {
			op.Security = []map[string][]string{{"token": {}}}
		}
		doc.AddOperation(op)
		if t := rt.takes[api.MediaJSON]; t != nil {
			requests = append(requests, t)
		}
	}
	refine(schemas, requests)
	return doc
}

func (rt route) operation(schemas huma.Registry) *huma.Operation {
	op := &huma.Operation{OperationID: rt.id, Summary: rt.summary, Responses: map[string]*huma.Response{}}
	op.Method, op.Path = rt.endpoint()
	for _, p := range rt.params {
		in := "query"
		if p.InPath {
			in = "path"
		}
		schema := &huma.Schema{Type: p.Type, Pattern: p.Pattern}
		if p.Type == huma.TypeInteger {
			schema.Minimum, schema.Maximum = new(float64(p.Min)), new(float64(p.Max))
		}
		op.Parameters = append(op.Parameters, &huma.Param{Name: p.Name, In: in, Description: p.Doc, Required: p.Required, Schema: schema})
	}
	if rt.takes != nil {
		op.RequestBody = &huma.RequestBody{
			Description: "At most " + units.BytesSize(float64(rt.limit)) + ".",
			Required:    rt.takes[api.MediaJSON] != nil && !rt.mayBeEmpty,
			Content:     rt.takes.describe(schemas),
		}
		if rt.limit == savedSizeLimit {
			op.RequestBody.Description, op.RequestBody.Required = "Files of at most the server's --max-saved-size.", true
		}
	}
	switch {
	case rt.socket != nil:
		op.Responses["101"] = &huma.Response{Description: rt.socket.describe(schemas)}
	case rt.returns == nil:
		op.Responses["204"] = &huma.Response{Description: "Done."}
	default:
		op.Responses["200"] = &huma.Response{Description: "Done.", Content: rt.returns.describe(schemas)}
	}
	return op
}

func (c content) describe(schemas huma.Registry) map[string]*huma.MediaType {
	described := map[string]*huma.MediaType{}
	for media, t := range c {
		schema := &huma.Schema{Type: huma.TypeString, Format: "binary"}
		var extensions map[string]any
		switch {
		case media == api.MediaEvents:
			// OpenAPI 3.1 has no word for a sequence; 3.2 calls it itemSchema.
			extensions = map[string]any{"x-itemSchema": schemas.Schema(t, true, "")}
			schema.Description = "On request in Accept: one event a line, the last a result or an error."
		case media == api.MediaFrames:
			schema.Description = "On request in Accept: frames of a stream byte, three zeros, a 32-bit big-endian length and data. Stream 1 is the content, and stream 2 a Problem that cut it short."
		case t != nil:
			schema = schemas.Schema(t, true, "")
		}
		described[media] = &huma.MediaType{Schema: schema, Extensions: extensions}
	}
	return described
}

func (s *socketDoc) describe(schemas huma.Registry) string {
	name := func(t reflect.Type) string { return strings.TrimPrefix(schemas.Schema(t, true, "").Ref, schemaPrefix) }
	text := "A WebSocket. "
	if s.request != nil {
		text += "The client's first message is the " + name(s.request) + ". "
	}
	return text + fmt.Sprintf("The client's binary messages are input, and its text messages are each a %s. "+
		"The server's binary messages are output after a stream byte (1 stdout, 2 stderr), and its text messages are each an %s.",
		name(typeOf[api.Control]()), name(s.event))
}

func problemResponses(schemas huma.Registry) map[string]*huma.Response {
	codes := map[int][]string{}
	for _, class := range api.Classes {
		codes[class.Status] = append(codes[class.Status], class.Code)
	}
	headers := map[int]map[string]*huma.Param{
		http.StatusServiceUnavailable: {"Retry-After": {Description: "Seconds, with the code exhausted.", Schema: &huma.Schema{Type: huma.TypeInteger}}},
		http.StatusUnauthorized:       {"WWW-Authenticate": {Schema: &huma.Schema{Type: huma.TypeString}}},
	}
	responses := map[string]*huma.Response{}
	for status, names := range codes {
		responses[strconv.Itoa(status)] = &huma.Response{
			Description: http.StatusText(status) + ": " + strings.Join(names, ", ") + ".",
			Headers:     headers[status],
			Content:     content{api.MediaProblem: typeOf[api.Problem]()}.describe(schemas),
		}
	}
	return responses
}

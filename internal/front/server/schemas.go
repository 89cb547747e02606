package server

import (
	"maps"
	"reflect"
	"slices"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/service/api"
)

const (
	schemaPrefix    = "#/components/schemas/"
	pathPattern     = `^[^\x00]*[^\x00/]$`
	durationPattern = `^(none|\+?[0-9.][0-9A-Za-zµμ._+-]*)$`
)

// newSchemas returns a registry that knows the types with a JSON form of their
// own. They are described here so that package api need not link huma.
func newSchemas() huma.Registry {
	r := huma.NewMapRegistry(schemaPrefix, huma.DefaultSchemaNamer)
	text := &huma.Schema{Type: huma.TypeString}
	base64 := &huma.Schema{Type: huma.TypeString, ContentEncoding: "base64"}
	mode := matching(`^(0o)?0*[0-7]{3}$`)

	define[jsontext.Value](r, "Any JSON. It comes back as typed.", &huma.Schema{})
	define[api.Argv](r, "A string for /bin/sh -c, or a program and its arguments.",
		anyOf(matching(`\S`), &huma.Schema{Type: huma.TypeArray, Items: text, MinItems: new(1)}))
	define[api.Data](r, "Bytes: a string if they are UTF-8.", anyOf(text, object("base64", base64, nil)))
	r.RegisterTypeAlias(typeOf[api.Stdin](), typeOf[stdinSchema]())
	name := matching(pathPattern)
	define[api.Collect](r, "A path, or a glob in which ** stands for any number of folders.", anyOf(name, object("glob", name, nil)))
	null := &huma.Schema{Type: "null"}
	define[api.File](r, "A file's contents. Its mode is 644 by default.", anyOf(text,
		object("text", text, properties{"mode": orNull(mode), "base64": null}),
		object("base64", base64, properties{"mode": orNull(mode), "text": null})))
	define[api.Collected](r, "A file's contents, or why it could not be read.",
		anyOf(text, object("base64", base64, nil), object("error", text, nil)))
	define[api.Duration](r, `A duration above zero such as "1m30s", a number of seconds, or "none".`,
		anyOf(matching(durationPattern), &huma.Schema{Type: huma.TypeNumber, ExclusiveMinimum: new(0.0)}))
	define[api.Size](r, `A number of bytes, a size such as "64k" in powers of 1024, or "none".`,
		anyOf(matching(`^(none|\+?[0-9.][0-9A-Za-z ._+-]*)$`), &huma.Schema{Type: huma.TypeInteger, Minimum: new(1.0)}))
	define[api.Display](r, "A value by MIME type. A text is a string, JSON is itself, and anything else is base64.",
		&huma.Schema{Type: huma.TypeObject, AdditionalProperties: true})
	define[demux.Keep](r, "Which part of too long an output is kept.", enum("head", "tail", "both"))
	define[api.ErrorKind](r, "Whether a command that has no verdict may have run.", enum(api.KindInvalid, api.KindNotRun, api.KindUnknown))
	return r
}

// refine corrects what huma infers from struct tags to what package api does.
// requests are the types that clients send. Only these refuse unknown keys.
func refine(r huma.Registry, requests []reflect.Type) {
	// These keys may be absent: an Exit as a whole, and a size for its default.
	optional := map[reflect.Type][]string{}
	exit := slices.Collect(maps.Keys(huma.SchemaFromType(r, typeOf[api.Exit]()).Properties))
	for _, t := range []reflect.Type{typeOf[api.Outcome](), typeOf[api.Result](), typeOf[api.ExecResult]()} {
		optional[t] = exit
	}
	for _, t := range []reflect.Type{typeOf[container.TerminalSize](), typeOf[api.Control]()} {
		optional[t] = []string{"rows", "cols"}
	}

	for name, schema := range r.Map() {
		t := r.TypeFromRef(schemaPrefix + name)
		if t == nil {
			continue // one of newSchemas'
		}
		schema.Required = slices.DeleteFunc(schema.Required, func(key string) bool { return slices.Contains(optional[t], key) })
		isRequest := slices.Contains(requests, t)
		schema.AdditionalProperties = !isRequest
		for key, property := range schema.Properties {
			property.Nullable = false
			// null is as good as leaving a key out, except for a name.
			if isRequest && !slices.Contains(schema.Required, key) && (property.Type != huma.TypeString || key == "cwd" || key == "compare") {
				schema.Properties[key] = orNull(property)
			}
		}
	}
	r.Map()["CellResult"].Properties["exception"] = orNull(r.Map()["CellResult"].Properties["exception"])
	r.Map()["NewName"].Properties["name"].Pattern = namePattern
	r.Map()["SnapshotOptions"].Properties["name"].Pattern = namePattern
	r.Map()["RestoreOptions"].Properties["snapshot"].Pattern = namePattern
}

// define makes schema a component, under the name of T.
func define[T any](r huma.Registry, description string, schema *huma.Schema) {
	schema.Description = description
	r.Map()[typeOf[T]().Name()] = schema
	r.RegisterTypeAlias(typeOf[T](), typeOf[reference[T]]())
}

// reference is a [huma.SchemaProvider] that points to the component of T.
type reference[T any] struct{}

func (reference[T]) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Ref: schemaPrefix + typeOf[T]().Name()}
}

// stdinSchema is a [huma.SchemaProvider] for [api.Stdin]: bytes, or a file of the container.
type stdinSchema struct{}

func (stdinSchema) Schema(r huma.Registry) *huma.Schema {
	return anyOf(reference[api.Data]{}.Schema(r), object("path", matching(pathPattern), nil))
}

type properties = map[string]*huma.Schema

// object has one required key, and perhaps others.
func object(key string, value *huma.Schema, others properties) *huma.Schema {
	all := properties{key: value}
	maps.Copy(all, others)
	return &huma.Schema{Type: huma.TypeObject, Properties: all, Required: []string{key}, AdditionalProperties: false}
}

func anyOf(forms ...*huma.Schema) *huma.Schema { return &huma.Schema{AnyOf: forms} }
func enum(values ...any) *huma.Schema          { return &huma.Schema{Type: huma.TypeString, Enum: values} }
func matching(pattern string) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Pattern: pattern}
}

// orNull adds null to the forms of s. It does not nest one list of forms in another, which oasdiff cannot compare.
func orNull(s *huma.Schema) *huma.Schema {
	if s.AnyOf == nil {
		s = anyOf(s)
	}
	s.AnyOf = append(s.AnyOf, &huma.Schema{Type: "null"})
	return s
}

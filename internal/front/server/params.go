package server

import (
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/warmpool/warmpool/internal/service/api"
)

// param is a parameter in the path or the query. Its schema both documents and
// checks it, so a handler reads it without an error.
type param struct {
	name, doc string
	inPath    bool
	required  bool
	want      string // completes "want …"
	schema    huma.Schema
	valid     func(string) bool
}

func textParam(name, doc, pattern, want string) param {
	return param{
		name: name, doc: doc, want: want, valid: regexp.MustCompile(pattern).MatchString,
		schema: huma.Schema{Type: huma.TypeString, Pattern: pattern},
	}
}

func flagParam(name, doc string) param {
	return param{
		name: name, doc: doc, want: "true or false", schema: huma.Schema{Type: huma.TypeBoolean},
		valid: func(text string) bool { return text == "true" || text == "false" },
	}
}

func numberParam(name, doc string, low, high int64) param {
	return param{
		name: name, doc: doc, want: "a whole number from " + strconv.FormatInt(low, 10) + " to " + strconv.FormatInt(high, 10),
		schema: huma.Schema{Type: huma.TypeInteger, Minimum: new(float64(low)), Maximum: new(float64(high))},
		valid: func(text string) bool {
			n, err := strconv.ParseInt(text, 10, 64)
			return err == nil && low <= n && n <= high
		},
	}
}

func (p param) must() param   { p.required = true; return p }
func (p param) ofPath() param { p.inPath = true; return p.must() }

// namePattern only documents: the service judges names, in its own words.
const namePattern = `^[A-Za-z0-9_][A-Za-z0-9_.@+=-]{0,127}$`

var (
	nameParam = param{name: "name", schema: huma.Schema{Type: huma.TypeString, Pattern: namePattern}, valid: func(string) bool { return true }}.ofPath()
	idParam   = numberParam("id", "The process's id.", 0, math.MaxInt32).ofPath()
)

func (c *call) checkParams(params []param) (err error) {
	if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
		return invalid(api.ErrBadRequest, "the query: %w", err)
	}
	for name, values := range c.query {
		if !slices.ContainsFunc(params, func(p param) bool { return p.name == name && !p.inPath }) {
			return invalid(api.ErrBadRequest, "unknown parameter %.80q", name)
		}
		if len(values) > 1 {
			return invalid(api.ErrBadRequest, "parameter %s is given %d times", name, len(values))
		}
	}
	for _, p := range params {
		if (p.required || c.query.Has(p.name)) && !p.valid(c.text(p)) {
			return invalid(api.ErrBadRequest, "parameter %s is %.80q: want %s", p.name, c.text(p), p.want)
		}
	}
	return nil
}

func (c *call) text(p param) string {
	if p.inPath {
		return c.r.PathValue(p.name)
	}
	return c.query.Get(p.name)
}

func (c *call) number(p param) int64 {
	n, _ := strconv.ParseInt(c.text(p), 10, 64) // 0 if it is absent
	return n
}

func (c *call) flag(p param) bool { return c.text(p) == "true" }
func (c *call) name() string      { return c.text(nameParam) }
func (c *call) id() int           { return int(c.number(idParam)) }

package server

import (
	"net/url"
	"slices"

	"github.com/warmpool/warmpool/internal/service/api"
)

// namePattern only documents: the service judges names, in its own words.
const namePattern = `^[A-Za-z0-9_][A-Za-z0-9_.@+=-]{0,127}$`

var nameParam = (&api.Param{Name: "name", Type: "string", Pattern: namePattern, Valid: func(string) bool { return true }}).OfPath()

// checkParams lets a handler read its parameters without an error.
func (c *call) checkParams(params []*api.Param) (err error) {
	if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
		return invalid(api.ErrBadRequest, "the query: %w", err)
	}
	for name, values := range c.query {
		if !slices.ContainsFunc(params, func(p *api.Param) bool { return p.Name == name && !p.InPath }) {
			return invalid(api.ErrBadRequest, "unknown parameter %.80q", name)
		}
		if len(values) > 1 {
			return invalid(api.ErrBadRequest, "parameter %s is given %d times", name, len(values))
		}
	}
	for _, p := range params {
		if (p.Required || c.query.Has(p.Name)) && !p.Valid(c.text(p)) {
			return invalid(api.ErrBadRequest, "parameter %s is %.80q: want %s", p.Name, c.text(p), p.Want)
		}
	}
	return nil
}

func (c *call) text(p *api.Param) string {
	if p.InPath {
		return c.r.PathValue(p.Name)
	}
	return c.query.Get(p.Name)
}

func (c *call) name() string { return c.text(nameParam) }

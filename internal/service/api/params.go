package api

import (
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
)

// Param is a parameter in the path or the query of a route. The same fields
// document it and check it.
type Param struct {
	Name, Doc        string
	InPath, Required bool

	Type     string // "string", "boolean" or "integer"
	Pattern  string // of a string
	Min, Max int64  // of an integer

	Valid func(text string) bool
	Want  string // completes "want …"
}

func TextParam(name, doc, pattern, want string) *Param {
	return &Param{Name: name, Doc: doc, Type: "string", Pattern: pattern, Want: want, Valid: regexp.MustCompile(pattern).MatchString}
}

func BoolParam(name, doc string) *Param {
	return &Param{
		Name: name, Doc: doc, Type: "boolean", Want: "true or false",
		Valid: func(text string) bool { return text == "true" || text == "false" },
	}
}

func IntParam(name, doc string, low, high int64) *Param {
	return &Param{
		Name: name, Doc: doc, Type: "integer", Min: low, Max: high, Want: fmt.Sprintf("a whole number from %d to %d", low, high),
		Valid: func(text string) bool {
			n, err := strconv.ParseInt(text, 10, 64)
			return err == nil && low <= n && n <= high
		},
	}
}

// Must makes p required, and returns it.
func (p *Param) Must() *Param { p.Required = true; return p }

// OfPath makes p a part of the path, and returns it.
func (p *Param) OfPath() *Param { p.InPath = true; return p.Must() }

// Arg is a parameter with the variable that holds its value.
type Arg struct {
	*Param
	value any
}

func arg[T string | bool | int | int64 | fs.FileMode](p *Param, value *T) Arg { return Arg{p, value} }

// Text spells the value. It is empty for a parameter that is to be left out.
func (a Arg) Text() string {
	switch v := a.value.(type) {
	case *string:
		return *v
	case *bool:
		return strconv.FormatBool(*v)
	case *int:
		return strconv.Itoa(*v)
	case *int64:
		if *v != 0 {
			return strconv.FormatInt(*v, 10)
		}
	case *fs.FileMode:
		if *v != 0 {
			return fmt.Sprintf("%03o", uint32(*v))
		}
	}
	return ""
}

// Set takes a text that is [Param.Valid], or an empty one for zero.
func (a Arg) Set(text string) {
	switch v := a.value.(type) {
	case *string:
		*v = text
	case *bool:
		*v = text == "true"
	case *int:
		*v, _ = strconv.Atoi(text)
	case *int64:
		*v, _ = strconv.ParseInt(text, 10, 64)
	case *fs.FileMode:
		mode, _ := strconv.ParseUint(text, 8, 9)
		*v = fs.FileMode(mode)
	}
}

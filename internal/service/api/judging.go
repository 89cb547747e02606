package api

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox/judge"
	"github.com/warmpool/warmpool/internal/service/spool"
)

// Stdin is a command's input. In JSON it is [Data], or {"path": …} for a file of the container.
type Stdin struct {
	Data Data
	Path string
}

type stdinForm struct {
	Base64 *string `json:"base64,omitzero"`
	Path   *string `json:"path,omitzero"`
}

var errWantStdin = errors.New(`want a string, {"base64": "…"} or {"path": "…"}`)

// IsZero reports whether there is no input.
func (s Stdin) IsZero() bool { return len(s.Data) == 0 && s.Path == "" }

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (s *Stdin) UnmarshalJSONFrom(dec *jsontext.Decoder) (err error) {
	switch dec.PeekKind() {
	case 'n':
		return dec.SkipValue()
	case '{':
	default:
		s.Data, err = decodeBytes(dec, errWantStdin)
		return err
	}
	var form stdinForm
	switch err := json.UnmarshalDecode(dec, &form); {
	case err != nil:
		return err
	case (form.Base64 == nil) == (form.Path == nil):
		return errWantStdin
	case form.Path != nil:
		s.Path = *form.Path
		return checkFileName(s.Path)
	}
	s.Data, err = decodeBase64(*form.Base64)
	return err
}

// MarshalJSONTo implements [json.MarshalerTo].
func (s Stdin) MarshalJSONTo(enc *jsontext.Encoder) error {
	if s.Path != "" {
		return json.MarshalEncode(enc, stdinForm{Path: &s.Path})
	}
	return s.Data.MarshalJSONTo(enc)
}

// Expect is a [container.Expect].
type Expect struct {
	Stdout    *Data             `json:"stdout"`
	Compare   container.Compare `json:"compare,omitzero" enum:"lines,tokens,exact"`
	Tolerance float64           `json:"tolerance,omitzero" minimum:"0"`
}

func (e *Expect) open(s *spool.Spool) *container.Expect {
	if e == nil {
		return nil
	}
	expect := &container.Expect{Compare: e.Compare, Tolerance: e.Tolerance}
	if e.Stdout != nil {
		expect.Stdout = s.Open(*e.Stdout)
	}
	return expect
}

func (e *Expect) validate() (err error) {
	switch {
	case e == nil:
	case e.Stdout == nil:
		err = errors.New("stdout: missing")
	default:
		_, err = judge.NewRule(string(e.Compare), e.Tolerance)
	}
	return err
}

// Mismatch is a [container.Mismatch].
type Mismatch struct {
	Line     int    `json:"line"`
	Column   int    `json:"column"`
	Expected string `json:"expected"`
	Got      string `json:"got"`
}

// Collect names files to read after a job. In JSON it is a path, or {"glob": …}.
type Collect struct {
	Path   string
	IsGlob bool
}

type globForm struct {
	Glob string `json:"glob"`
}

var errWantCollect = errors.New(`want a path, or {"glob": "out/**/*.png"}`)

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (c *Collect) UnmarshalJSONFrom(dec *jsontext.Decoder) (err error) {
	if c.IsGlob = dec.PeekKind() == '{'; !c.IsGlob {
		c.Path, err = decodeString(dec, errWantCollect)
		return err
	}
	var form globForm
	err = json.UnmarshalDecode(dec, &form)
	c.Path = form.Glob
	return err
}

// MarshalJSONTo implements [json.MarshalerTo].
func (c Collect) MarshalJSONTo(enc *jsontext.Encoder) error {
	if c.IsGlob {
		return json.MarshalEncode(enc, globForm{c.Path})
	}
	return enc.WriteToken(jsontext.String(c.Path))
}

// maxGlobParts bounds the work of matching one name.
const maxGlobParts = 32

func (c Collect) check() error {
	const maxGlob = 4096
	if err := checkFileName(c.Path); err != nil || !c.IsGlob {
		return err
	}
	if len(c.Path) > maxGlob || strings.Count(c.Path, "/") >= maxGlobParts {
		return fmt.Errorf("a glob has at most %d bytes and %d parts", maxGlob, maxGlobParts)
	}
	if !doublestar.ValidatePattern(UnescapeName(c.Path)) {
		return doublestar.ErrBadPattern
	}
	return nil
}

package api

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/security"
)

// Parse reads a JSON object into what a pointer points to, as strictly as
// [ParseJob] does a job. Its error is of [KindInvalid].
func Parse(text []byte, into any) error {
	var err error
	if jsontext.Value(text).Kind() != '{' {
		err = errors.New("want a JSON object")
	} else {
		err = unmarshal(text, into)
	}
	if v, ok := into.(interface{ validate() error }); ok && err == nil {
		err = v.validate()
	}
	if err != nil {
		return &Error{Kind: KindInvalid, Err: err}
	}
	return nil
}

func (e Exec) validate() error { return e.Validate() }

func (o WorkspaceOptions) validate() error {
	if err := security.CheckEnv(o.Env); err != nil {
		return fmt.Errorf("env: %w", err)
	}
	return nil
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (c *Collected) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '{' {
		return c.Data.UnmarshalJSONFrom(dec)
	}
	var form struct {
		Base64 []byte `json:"base64"`
		Error  string `json:"error"`
	}
	err := json.UnmarshalDecode(dec, &form)
	c.Data, c.Error = form.Base64, form.Error
	return err
}

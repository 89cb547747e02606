package api

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/container"
)

// Argv is a program and its arguments. In JSON it may also be a string, which
// goes to /bin/sh.
type Argv []string

var errWantArgv = errors.New("want a shell command as a string, or a program and its arguments as an array of strings")

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (a *Argv) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() == '[' {
		return json.UnmarshalDecode(dec, (*[]string)(a))
	}
	script, err := decodeString(dec, errWantArgv)
	if err != nil {
		return err
	}
	if strings.TrimSpace(script) == "" {
		return errors.New("is empty")
	}
	*a = container.Shell(script).Args
	return nil
}

// Data is bytes. In JSON it is a string if it is UTF-8, or else {"base64": …}.
type Data []byte

type binary struct {
	Base64 *string `json:"base64"`
}

var errWantData = errors.New(`want a string or {"base64": "…"}`)

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (d *Data) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	switch dec.PeekKind() {
	case 'n':
		return dec.SkipValue()
	case '{':
		var form binary
		err := json.UnmarshalDecode(dec, &form)
		if err != nil {
			return err
		}
		if form.Base64 == nil {
			return errWantData
		}
		*d, err = decodeBase64(*form.Base64)
		return err
	default:
		text, err := decodeBytes(dec, errWantData)
		*d = text
		return err
	}
}

// MarshalJSONTo implements [json.MarshalerTo].
func (d Data) MarshalJSONTo(enc *jsontext.Encoder) error {
	if utf8.Valid(d) {
		return enc.WriteToken(jsontext.String(string(d)))
	}
	return json.MarshalEncode(enc, binary{Base64: new(base64.StdEncoding.EncodeToString(d))})
}

// File is a file that a job brings. In JSON it is a string, or an object with
// "text" or "base64" and an optional "mode".
type File struct {
	Data []byte
	Mode fs.FileMode
}

type fileForm struct {
	Text   *string `json:"text,omitzero"`
	Base64 *string `json:"base64,omitzero"`
	Mode   *mode   `json:"mode,omitzero"`
}

var errWantFile = errors.New(`want a string, or an object with either "text" or "base64"`)

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (f *File) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	f.Mode = 0o644
	if dec.PeekKind() != '{' {
		text, err := decodeBytes(dec, errWantFile)
		f.Data = text
		return err
	}
	var form fileForm
	err := json.UnmarshalDecode(dec, &form)
	switch {
	case err != nil:
		return err
	case (form.Text == nil) == (form.Base64 == nil):
		return errWantFile
	case form.Text != nil:
		f.Data = []byte(*form.Text)
	default:
		f.Data, err = decodeBase64(*form.Base64)
	}
	if form.Mode != nil {
		f.Mode = fs.FileMode(*form.Mode)
	}
	return err
}

// MarshalJSONTo implements [json.MarshalerTo].
func (f File) MarshalJSONTo(enc *jsontext.Encoder) error {
	return json.MarshalEncode(enc, fileForm{Base64: new(base64.StdEncoding.EncodeToString(f.Data)), Mode: new(mode(f.Mode))})
}

// mode is never a JSON number, since 755 and 493 could both mean rwxr-xr-x.
type mode fs.FileMode

var errWantMode = errors.New(`want three octal digits in a string, such as "644" or "755"`)

func (m *mode) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	text, err := decodeString(dec, errWantMode)
	if err != nil {
		return err
	}
	digits := strings.TrimPrefix(text, "0o") // as Python's oct() prints it
	bits, err := strconv.ParseUint(digits, 8, 9)
	if err != nil || len(digits) < 3 {
		return errWantMode
	}
	*m = mode(bits)
	return nil
}

func (m mode) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%03o", uint32(m)), nil }

// decodeString reads a string, and returns wrongType for any other value.
func decodeString(dec *jsontext.Decoder, wrongType error) (string, error) {
	if dec.PeekKind() != '"' {
		return "", cmp.Or(dec.SkipValue(), wrongType)
	}
	token, err := dec.ReadToken()
	return token.String(), err
}

// decodeBytes is decodeString without a second copy.
func decodeBytes(dec *jsontext.Decoder, wrongType error) ([]byte, error) {
	value, err := dec.ReadValue()
	if err != nil {
		return nil, err
	}
	if value.Kind() != '"' {
		return nil, wrongType
	}
	return jsontext.AppendUnquote([]byte{}, value)
}

func decodeBase64(text string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, fmt.Errorf("want standard base64 with padding: %w", err)
	}
	return data, nil
}

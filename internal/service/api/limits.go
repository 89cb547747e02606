package api

import (
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/docker/go-units"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// None is the text for "no limit", which Go holds as a negative number. Zero
// has no text: some read it as "nothing" and some as "no limit".
const None = "none"

// Duration is a time limit: "1m30s", a number of seconds, or "none".
type Duration time.Duration

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	if string(text) == None {
		*d = -1
		return nil
	}
	parsed, err := time.ParseDuration(string(text))
	if seconds, notNumber := strconv.ParseFloat(string(text), 64); notNumber == nil {
		if ns := math.Round(seconds * float64(time.Second)); ns > 0 && ns < math.MaxInt64 {
			parsed, err = time.Duration(ns), nil
		}
	}
	if err != nil || parsed <= 0 {
		return errors.New(`want a duration above zero such as "30s" or "5m", a number of seconds, or "none"`)
	}
	*d = Duration(parsed)
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) {
	if d < 0 {
		return []byte(None), nil
	}
	return []byte(time.Duration(d).String()), nil
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (d *Duration) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	return decodeLimit(dec, d.UnmarshalText)
}

// Size is a limit in bytes: a whole number, "64k" or "1.5g" in powers of
// 1024, or "none".
type Size int64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Size) UnmarshalText(text []byte) error {
	if string(text) == None {
		*s = -1
		return nil
	}
	size, err := units.RAMInBytes(string(text))
	// RAMInBytes cuts a fraction of a byte off, and overflows silently.
	number, notNumber := strconv.ParseFloat(string(text), 64)
	if err != nil || size <= 0 || size > 1<<60 || (notNumber == nil && number != float64(size)) {
		return errors.New(`want a size above zero such as 4096, "64k" or "2g", or "none"`)
	}
	*s = Size(size)
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (s Size) MarshalText() ([]byte, error) {
	if s < 0 {
		return []byte(None), nil
	}
	return strconv.AppendInt(nil, int64(s), 10), nil
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (s *Size) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	return decodeLimit(dec, s.UnmarshalText)
}

// decodeLimit gives parse the text of a string or a number. Other values have
// no valid text, so they get parse's own complaint.
func decodeLimit(dec *jsontext.Decoder, parse func([]byte) error) error {
	if dec.PeekKind() == '"' {
		var text string
		if err := json.UnmarshalDecode(dec, &text); err != nil {
			return err
		}
		return parse([]byte(text))
	}
	value, err := dec.ReadValue()
	if err != nil || value.Kind() == 'n' {
		return err
	}
	return parse(value)
}

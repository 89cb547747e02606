package script

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// maxSafeInteger is JavaScript's Number.MAX_SAFE_INTEGER. Beyond it, integers share a float64.
	maxSafeInteger = 1<<53 - 1
	// floatDigits is the most that a program needs to print any float64.
	floatDigits = 17
)

// encode returns a value that is on its way to the script.
func encode(what string, value any) (json.RawMessage, error) {
	text, err := line(value)
	if err != nil {
		return nil, fmt.Errorf("%s is not JSON: %w", what, err)
	}
	return text[:len(text)-1], nil
}

func (s *Script) exceeds(size int) bool { return s.MaxMessage >= 0 && size > s.MaxMessage }

// checkValue refuses JSON that is too large, or has a number that the script's
// parser would change. The runner cannot tell: old versions of node show it only
// the number that they have rounded.
func (s *Script) checkValue(what string, text json.RawMessage) error {
	if s.exceeds(len(text)) {
		return fmt.Errorf("%s is %d bytes of JSON, above the limit of %d", what, len(text), s.MaxMessage)
	}
	tokens := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		token, err := tokens.ReadToken()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s is not JSON: %w", what, err)
		case token.Kind() == '0' && !s.Language.holds(token.String()):
			where := ""
			if pointer := tokens.StackPointer(); pointer != "" {
				where = fmt.Sprintf(" at %.200q", pointer)
			}
			return fmt.Errorf("%s has the number %.80s%s, which %s cannot hold exactly: pass it as a string", what, token.String(), where, s.Language)
		}
	}
}

// holds reports whether a JSON number survives being read. Python has integers of
// any size, and all else becomes a float64. One with a fraction or an exponent
// survives if it is a way to print that float64.
func (l Language) holds(number string) bool {
	if !strings.ContainsAny(number, ".eE") {
		n, err := strconv.ParseInt(number, 10, 64)
		return l == Python || err == nil && -maxSafeInteger <= n && n <= maxSafeInteger
	}
	f, err := strconv.ParseFloat(number, 64)
	digits := significantDigits(number)
	switch {
	case err != nil || f == 0:
		return digits == ""
	case len(digits) <= floatDigits && (math.Abs(f) <= maxSafeInteger || strings.ContainsAny(number, "eE")):
		return true // printers differ in the last digit
	default:
		return digits == significantDigits(strconv.FormatFloat(f, 'e', len(digits)-1, 64))
	}
}

func significantDigits(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}

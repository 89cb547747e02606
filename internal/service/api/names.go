package api

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A file's name is any bytes, and JSON holds only text. So the service gives and
// takes a byte that is not UTF-8 as U+FFFD, "x" and two hex digits.
var escapedByte = regexp.MustCompile(`^x[89A-F][0-9A-F]`)

const escapeMark = "\uFFFD"

// EscapeName returns the text that stands for a file's name or path. That is the
// name itself, unless it is not UTF-8 or would be taken for an escape.
func EscapeName(name string) string {
	var text strings.Builder
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError && (size == 1 || escapedByte.MatchString(name[size:])) {
			for _, b := range []byte(name[:size]) {
				fmt.Fprintf(&text, "%sx%X", escapeMark, b)
			}
		} else {
			text.WriteString(name[:size])
		}
		name = name[size:]
	}
	return text.String()
}

// UnescapeName undoes [EscapeName]. Bytes that are not UTF-8 stand for themselves.
func UnescapeName(text string) string {
	if !strings.Contains(text, escapeMark) {
		return text
	}
	var name strings.Builder
	for {
		before, after, found := strings.Cut(text, escapeMark)
		name.WriteString(before)
		escape := escapedByte.FindString(after)
		switch {
		case !found:
			return name.String()
		case escape == "":
			name.WriteString(escapeMark)
		default:
			b, _ := strconv.ParseUint(escape[1:], 16, 8) // the pattern has checked it
			name.WriteByte(byte(b))
		}
		text = after[len(escape):]
	}
}

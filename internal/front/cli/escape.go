package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// escape keeps a job's text from steering the terminal. What a terminal would
// not simply draw is spelled as in Go, such as \x1b, unless it is in except.
func escape(text, except string) string {
	var escaped strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if notUTF8 := r == utf8.RuneError && size == 1; notUTF8 || !unicode.IsGraphic(r) && !strings.ContainsRune(except, r) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		escaped.WriteString(char)
		text = text[size:]
	}
	return escaped.String()
}

// errorText keeps the lines of an error, but none can pass for a message of its own.
func errorText(err error) string {
	text := err.Error()
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		text = strings.ReplaceAll(text, e.Path, escape(e.Path, ""))
	}
	return strings.ReplaceAll(text, "\n", "\n  ")
}

// say prints a message for the user, whatever the log level.
func (a *app) say(format string, args ...any) {
	for i, arg := range args {
		if err, ok := arg.(error); ok {
			args[i] = errorText(err)
		}
	}
	fmt.Fprintf(a.stderr, "warmpool: %s\n", escape(fmt.Sprintf(format, args...), "\n\t"))
}

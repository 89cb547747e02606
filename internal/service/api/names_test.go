package api

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzEscapedNameIsTextThatLeadsBack(f *testing.F) {
	for _, name := range []string{"", "café", "caf\xe9", "\uFFFD", "\uFFFDxE9", "\uFFFDx2F", "\uFFFD\xff", "\xffxFF", "\xef\xbf", "\xed\xa0\x80"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		text := EscapeName(name)
		if !utf8.ValidString(text) || UnescapeName(text) != name {
			t.Errorf("%q is listed as %q, which leads to %q", name, text, UnescapeName(text))
		}
		if utf8.ValidString(name) && !strings.Contains(name, "\uFFFDx") && text != name {
			t.Errorf("%q needs no escape, and is listed as %q", name, text)
		}
		for _, special := range []string{"/", ".", "\x00"} {
			if strings.Count(UnescapeName(name), special) != strings.Count(name, special) {
				t.Errorf("%q hides a %q", name, special)
			}
		}
	})
}

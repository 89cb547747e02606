package mcp

import (
	"strings"
	"testing"
)

func TestAnEditNeedsExactlyOneMatch(t *testing.T) {
	for old, want := range map[string]string{"": "empty", "aa": "more than once", "b\n": "line 2 and last at line 3", "c": "not in it"} {
		if _, _, err := replaceOnce("aaa\r\nb\r\nb\n", old, "x"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", old, err, want)
		}
	}
}

func TestAnEditKeepsTheFilesLineEndings(t *testing.T) {
	for name, c := range map[string]struct{ file, old, replacement, want string }{
		"from a line's end": {"a\r\nb\r\nc", "\nb", "", "a\r\nc"},
		"quoted with CRLF":  {"a\r\nb\r\n", "a\r\nb", "a\r\nx\ny\r\nb", "a\r\nx\r\ny\r\nb\r\n"},
		"a file with LF":    {"a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"},
		"a file with both":  {"a\r\nb\nc\r\n", "a\nb\nc\n", "a\nx\ny\nc\n", "a\r\nx\ny\nc\r\n"},
		"a file with none":  {"a", "a", "a\r\nb", "a\r\nb"},
		"only the ending":   {"a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"},
		"quoted up to a CR": {"a\r\nb\r\n", "a\r", "a\nx\r", "a\r\nx\r\nb\r\n"},
		"half an ending":    {"a\r\nb\n", "a\r", "a", "a\nb\n"},
	} {
		if got, _, err := replaceOnce(c.file, c.old, c.replacement); got != c.want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func FuzzACRLFFileIsEditedAsItsTwinWithLF(f *testing.F) {
	f.Add("a\nb\nc", "\nb\n", "\n\nx")
	f.Fuzz(func(t *testing.T, file, old, replacement string) {
		_, _, _ = replaceOnce(file, old, replacement) // it must not panic
		if strings.Contains(file+old+replacement, "\r") || !strings.Contains(file, "\n") || old == replacement {
			return
		}
		crlf := strings.NewReplacer("\n", "\r\n").Replace
		_, want := findOnce(file, old)
		got, _, err := replaceOnce(crlf(file), old, replacement)
		if (err == nil) != (want == nil) || err == nil && got != crlf(strings.Replace(file, old, replacement, 1)) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func FuzzAListedNameLeadsBackToItsFile(f *testing.F) {
	for _, name := range []string{"plain", "caf\xe9", `caf\xe9`, `"q"`, "'q'", "`q`", "~", "~root", "$HOME", "a\nb", "\ufffdxE9"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if name == "" || strings.Contains(name, "/") {
			return
		}
		shown := listed(name)
		path := shown + "/" + shown
		if unquotePath(shown) != name || unquotePath(path) != name+"/"+name || ownHome.MatchString(path) || otherHome.MatchString(path) {
			t.Errorf("%q is listed as %s, which leads to %q", name, shown, unquotePath(path))
		}
	})
}

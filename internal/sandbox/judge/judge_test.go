package judge

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func compare(t *testing.T, rule Rule, expected, got string) *Mismatch {
	t.Helper()
	mismatch, err := Compare(rule, strings.NewReader(expected), iotest.OneByteReader(strings.NewReader(got)))
	if err != nil {
		t.Fatal(err)
	}
	return mismatch
}

func TestRules(t *testing.T) {
	long, xs := strings.Repeat("x", 5000), strings.Repeat("x", shown)
	for i, c := range []struct {
		rule          Rule
		expected, got string
		want          *Mismatch
	}{
		{Lines, "1 2\n3\n", "1 2 \t\r\n3", nil},
		{Lines, "\uFEFFa\rb\r\r\r", "a\nb\n \n", nil},
		{Lines, "", "\n\n", nil},
		{Lines, "a\nb", "a\n\nb", &Mismatch{2, 1, "b", ""}},
		{Lines, "1 2", "1  2", &Mismatch{1, 3, "1 2", "1  2"}},
		{Lines, "a", " a", &Mismatch{1, 1, "a", " a"}},
		{Lines, "a\r\néa\r\n", "a\r\néb\r\n", &Mismatch{2, 2, "éa", "éb"}},
		{Lines, "a\nb\n", "a\n", &Mismatch{2, 1, "b", ""}},
		{Lines, "a\n", "a\n\nmore", &Mismatch{3, 1, "", "more"}},
		{Lines, long + "a", long + "b", &Mismatch{1, 5001, xs + "a", xs + "b"}},
		{Lines, "\xff", "\xfe", &Mismatch{1, 1, "\uFFFD", "\uFFFD"}},
		{Exact, "a\n", "a\n", nil},
		{Exact, "a\n", "a", &Mismatch{1, 2, "a\n", "a"}},
		{Exact, "a\nb\n", "a\nb\r\n", &Mismatch{2, 2, "b\n", "b\r\n"}},
		{Tokens(0), "\uFEFF1 2\n3", " 1\n2\t3\n", nil},
		{Tokens(0), long + " a", long + "\na", nil},
		{Tokens(0), "1.0", "1", &Mismatch{1, 1, "1.0", "1"}},
		{Tokens(0), "1 2", "1\n 3", &Mismatch{2, 2, "2", "3"}},
		{Tokens(0), "1 2", "1", &Mismatch{1, 2, "2", ""}},
		{Tokens(0), long + "a", long + "b", &Mismatch{1, 4901, xs + "a", xs + "b"}},
		{Tokens(0.1), "1.0 -0.0 1e3 yes", "1.1 0.1 1099 yes", nil},
		{Tokens(1e-9), "0.5 nan", "0.500000001 nan", nil},
		{Tokens(0.1), "1.0", "1.11", &Mismatch{1, 1, "1.0", "1.11"}},
		{Tokens(0.1), "1", "nan", &Mismatch{1, 1, "1", "nan"}},
		{Tokens(0.1), "inf", "5", &Mismatch{1, 1, "inf", "5"}},
		{Tokens(0.1), "1e999", "5", &Mismatch{1, 1, "1e999", "5"}},
		{Tokens(0.1), "16", "0x1p4", &Mismatch{1, 1, "16", "0x1p4"}},
	} {
		if got := compare(t, c.rule, c.expected, c.got); (got == nil) != (c.want == nil) || got != nil && *got != *c.want {
			t.Errorf("%d: %.30q against %.30q: got %+v, want %+v", i, c.got, c.expected, got, c.want)
		}
	}
}

func TestAFailedReadIsNoVerdict(t *testing.T) {
	broken := errors.New("broken")
	for _, rule := range []Rule{Exact, Lines, Tokens(0)} {
		expected := io.MultiReader(strings.NewReader("a"), iotest.ErrReader(broken))
		if _, err := Compare(rule, expected, strings.NewReader("a")); !errors.Is(err, broken) {
			t.Errorf("got %v", err)
		}
	}
}

// FuzzRules holds the streaming rules to their definitions.
func FuzzRules(f *testing.F) {
	f.Add("a \r\n\nb\n", "a\n\rb")
	f.Add("\uFEFF1 2", "1\t2 ")
	f.Add(strings.Repeat("1", maxNumber)+" 2", strings.Repeat("1", maxNumber)+"2")
	lineEnd := regexp.MustCompile(`[ \t]*(\r\n|\r|\n|$)`)
	lines := func(s string) string {
		return strings.TrimRight(lineEnd.ReplaceAllString(strings.TrimPrefix(s, "\uFEFF"), "\n"), "\n")
	}
	tokens := func(s string) []string {
		return strings.FieldsFunc(strings.TrimPrefix(s, "\uFEFF"), func(r rune) bool { return strings.ContainsRune(" \t\n\v\f\r", r) })
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		got := [...]bool{compare(t, Exact, a, b) == nil, compare(t, Lines, a, b) == nil, compare(t, Tokens(0), a, b) == nil}
		if want := [...]bool{a == b, lines(a) == lines(b), slices.Equal(tokens(a), tokens(b))}; got != want {
			t.Errorf("exact, lines and tokens agree: %v, want %v", got, want)
		}
	})
}

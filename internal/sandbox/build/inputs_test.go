package build

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestBaseImagesAreFoundHoweverTheFileIsTyped(t *testing.T) {
	for text, want := range map[string][]string{
		"FROM a:1": {"a:1"},
		"ARG R=a T=1\nFROM $R:$T AS One\nFROM one\nFROM scratch\nCOPY --from=0 / /":                            {"a:1"},
		"# FROM b\nFROM a:1\nRUN python3 <<EOF\nfrom os import path\nEOF\nRUN echo $((1<<2)) --from=c\nFROM d": {"a:1", "d"},
		"FROM a:$TARGETARCH":                              nil,
		"ARG X=1\nFROM a${X:+b}":                          nil,
		"\ufefffrom a:1 as x\r\nCOPY --from=b / /\r\n":    {"a:1", "b"},
		"  FROM --platform=$BUILDPLATFORM \\ \r\n a:1":    {"a:1"},
		"ARG V=\"1\"\nARG GIVEN=no\nFROM ${GIVEN}:$V":     {"a:1"},
		"FROM ${OTHER:-a}:1\nRUN --mount=from=b,dst=/ ls": {"a:1", "b"},
	} {
		if got, known := baseImages(text, map[string]string{"GIVEN": "a"}); !slices.Equal(got, want) || known != (want != nil) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzBaseImages(f *testing.F) {
	f.Add("ARG V=1\nFROM ${A:-b}:$V")
	f.Fuzz(func(t *testing.T, text string) {
		if refs, _ := baseImages(text, nil); slices.ContainsFunc(refs, func(ref string) bool { return !plainName.MatchString(ref) }) {
			t.Errorf("got %q", refs)
		}
	})
}

func TestOnlyWhatABuildIsSentChangesItsTag(t *testing.T) {
	dir := t.TempDir()
	d := Dockerfile{Path: filepath.Join(dir, "Dockerfile"), Dir: dir}
	var last string
	for _, step := range []struct {
		name, content string
		changes       bool
	}{
		{"Dockerfile", "FROM scratch", true},
		{"a", "not copied", false},
		{"Dockerfile", "FROM scratch\nCOPY . .", true},
		{"a", "copied", true},
		{".dockerignore", "\ufeff# logs\r\n*.log\r\n!kept.log\r\n", true},
		{"a.log", "", false},
		{"kept.log", "", true},
		{"Dockerfile.dockerignore", "", true},
		{"a.log", "which BuildKit now sends", true},
	} {
		if err := os.WriteFile(filepath.Join(dir, step.name), []byte(step.content), 0o644); err != nil {
			t.Fatal(err)
		}
		in, err := d.readInputs(t.Context(), nil)
		tag := in.own
		if err != nil || (tag != last) != step.changes {
			t.Errorf("after %s: got %s, %v; it was %s", step.name, tag, err, last)
		}
		last = tag
	}
}

package store

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func TestOneOwnerAtATime(t *testing.T) {
	dir := t.TempDir()
	first := openStore(t, dir)
	if _, err := Open(dir); !errors.Is(err, ErrInUse) {
		t.Fatalf("got %v, want %v", err, ErrInUse)
	}
	must(t, first.Close())
	openStore(t, dir)
}

func TestFolderThatCannotBeTrustedIsRefusedUntouched(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"format.json", `{"version": 3}`, "upgrade warmpool"},
		{"format.json", `{`, "format.json is damaged"},
		{"tmp/thesis.tex", "mine", "not warmpool's"},
		{"workspaces/0/record.json", `{"name": `, "record.json is damaged"},
		{"workspaces/0/record.json", `{"name": "moved"}`, "belongs in"},
	} {
		dir := t.TempDir()
		name := filepath.Join(dir, c.file)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(c.text), 0o600)))
		for range 2 { // a refusal must not prepare the folder for the next attempt
			s, err := Open(dir)
			if err == nil {
				_, err = s.List(Workspaces)
				s.Close()
			}
			if text, _ := os.ReadFile(name); err == nil || !strings.Contains(err.Error(), c.want) || string(text) != c.text {
				t.Errorf("%s: got %v, want %q; the file holds %q", c.file, err, c.want, text)
			}
		}
	}
}

func TestRecordKeepsBytesThatAreNotUTF8(t *testing.T) {
	s := openStore(t, t.TempDir())
	want := Record{
		Name: "w", Env: map[string]string{"A": "\xff", "B": "é"},
		Shell: Shell{Dir: "/workspace/caf\xe9", Env: map[string]string{"C": "caf\xe8", "D": ""}},
	}
	must(t, s.Entry(Workspaces, "w").Create(want, nil))
	got, _, err := s.Entry(Workspaces, "w").Read()
	if must(t, err); !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}

package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/internal/sandbox/guestbin/packed"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, root, name, text string) {
	t.Helper()
	path := filepath.Join(root, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// newTarget lays out a module whose guest imports one of its two other packages.
func newTarget(t *testing.T) target {
	t.Helper()
	root := t.TempDir()
	write(t, root, "go.mod", "module example.com/m\ngo 1.26.0\n")
	write(t, root, "internal/guest/main.go", "package main\nimport \"example.com/m/wire\"\nfunc main() { println(wire.V) }\n")
	write(t, root, "wire/wire.go", "package wire\nconst V = 1\n")
	write(t, root, "pool/pool.go", "package pool\n")
	write(t, root, buildsDir+"/README.md", "")
	return target{must(findToolchain(root)), runtime.GOARCH}
}

func TestFingerprintFollowsOnlyWhatTheGuestLinks(t *testing.T) {
	for _, tc := range []struct {
		name, text string
		changes    bool
	}{
		{"internal/guest/more.go", "package main\n", true},
		{"wire/wire.go", "package wire\nconst V = 2\n", true},
		{"go.mod", "module example.com/m\ngo 1.25.0\n", true},
		{"go.mod", "module example.com/m // renamed soon\ngo 1.26.0\n", false},
		{"internal/guest/main_test.go", "package main\n", false},
		{"wire/wire_windows.go", "package wire\n", false},
		{"pool/more.go", "package pool\n", false},
	} {
		guest := newTarget(t)
		before := must(guest.fingerprint())
		write(t, guest.root, tc.name, tc.text)
		if changed := must(guest.fingerprint()) != before; changed != tc.changes {
			t.Errorf("after writing %q to %s: changed = %v, want %v", tc.text, tc.name, changed, tc.changes)
		}
	}
}

func TestFingerprintFollowsALinkedModulesVersion(t *testing.T) {
	inputs := func(mod listedModule) string {
		return strings.Join(must(listedPackage{ImportPath: "example.com/dep", Module: &mod}.inputs()), "\n")
	}
	old := listedModule{Path: "example.com/dep", Version: "v1.0.0"}
	upgraded, replaced := old, old
	upgraded.Version = "v1.0.1"
	replaced.Replace = &listedModule{Path: "example.com/fork", Version: "v1.0.0"}
	for _, mod := range []listedModule{upgraded, replaced} {
		if inputs(mod) == inputs(old) {
			t.Errorf("%+v has the same inputs as %+v", mod, old)
		}
	}
}

func TestBuildIgnoresTheFolderAndTheUsersSettings(t *testing.T) {
	want := must(newTarget(t).compile())
	home := t.TempDir()
	write(t, home, "env", "GOFLAGS=-tags=stored\n")
	t.Setenv("GOENV", filepath.Join(home, "env"))
	t.Setenv("GOFLAGS", "-gcflags=-N")
	t.Setenv("GOAMD64", "v3")
	t.Setenv("GOARM64", "v9.0")
	if !bytes.Equal(must(newTarget(t).compile()), want) {
		t.Error("the two builds differ")
	}
}

func TestCheckPassesOnlyAfterAnUpdate(t *testing.T) {
	guest := newTarget(t)
	expect := func(step func(target, io.Writer) error, want string) {
		t.Helper()
		var log strings.Builder
		if err := step(guest, &log); err != nil {
			log.WriteString("error: " + err.Error())
		}
		if got := log.String(); !strings.Contains(got, want) || want == "" && got != "" {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	forge := func(goVersion string) {
		data := must(packed.Pack([]byte("other bytes"), must(guest.fingerprint()), goVersion))
		write(t, guest.root, buildsDir+"/"+packed.Name(guest.arch), string(data))
	}

	expect(verify, "no such file")
	expect(update, "guest: built")
	expect(update, "")
	expect(verify, "identical to a rebuild")

	write(t, guest.root, "wire/wire.go", "package wire\nconst V = 2\n")
	expect(verify, "error: the build is stale")
	expect(update, "guest: built")
	expect(verify, "identical to a rebuild")

	forge(guest.version)
	expect(verify, "error: the build differs from a rebuild")
	forge("go1.0")
	expect(verify, "bytes not compared")
}

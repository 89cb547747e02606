package security

import (
	"errors"
	"strings"
	"testing"
)

func wantRefusal(t *testing.T, err error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, ErrRefused) {
		t.Errorf("got %v; want a refusal that mentions %q", err, mentions)
		return
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q does not mention %q", err, text)
		}
	}
}

func TestValidateNamesEveryBadPattern(t *testing.T) {
	good := Policy{AllowImages: []string{"*", "python:3.*"}, AllowMounts: []string{"missing"}, DenyCommands: EscapePatterns()}
	if err := errors.Join(Policy{}.Validate(), good.Validate()); err != nil {
		t.Error(err)
	}
	err := Policy{
		AllowImages:  []string{"Python", "py[23]", "", "a@sha256:*"},
		DenyMounts:   []string{""},
		DenyCommands: []string{"(", ""},
	}.Validate()
	for _, want := range []string{`"Python"`, `"py[23]"`, `pattern ""`, `"a@sha256:*"`, `mount rule ""`, "`(`", "deny every command"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v does not mention %s", err, want)
		}
	}
}

func TestMalformedPolicyAllowsNothing(t *testing.T) {
	p := Policy{AllowImages: []string{"*", "["}, AllowMounts: []string{""}, DenyCommands: []string{"("}}
	_, mountErr := p.CheckMount(t.TempDir())
	for name, err := range map[string]error{"image": p.CheckImage("python"), "mount": mountErr, "command": p.CheckCommand([]string{"true"})} {
		if err == nil {
			t.Errorf("the %s was allowed", name)
		}
	}
}

func TestMalformedCommandsAreRefused(t *testing.T) {
	wantRefusal(t, Policy{}.CheckCommand(nil), "empty")
	wantRefusal(t, Policy{}.CheckCommand([]string{"", "x"}), "empty")
	wantRefusal(t, Policy{}.CheckCommand([]string{"echo", "a\x00"}), "argument 1", "NUL")
	if err := (Policy{}).CheckCommand([]string{"echo", "", "\xff\n", "nsenter"}); err != nil {
		t.Error(err)
	}
}

func TestEscapePresetTripsOnlyOnEscapes(t *testing.T) {
	p := Policy{DenyCommands: EscapePatterns()}
	for line, denied := range map[string]bool{
		"ls /var/run/docker.sock":         true,
		"/usr/bin/nsenter --help":         true,
		"mount -t proc none x":            true,
		"true; mount -o ro -tproc none x": true,
		"mount --types=cgroup2 none x":    true,
		"docker.socket":                   false,
		"mount -t tmpfs none proc":        false,
		"mount | grep -t proc":            false,
		"echo amount -t proc":             false,
	} {
		for _, argv := range [][]string{strings.Fields(line), {"sh", "-c", line}} {
			if err := p.CheckCommand(argv); errors.Is(err, ErrRefused) != denied {
				t.Errorf("%q: got %v; want denied %v", argv, err, denied)
			}
		}
	}
}

func TestCommandPatternsAreCompiledOnce(t *testing.T) {
	p, argv := Policy{DenyCommands: EscapePatterns()}, []string{"python3", "t.py"}
	// Compiling the preset takes over a hundred allocations.
	if n := testing.AllocsPerRun(200, func() { _ = p.CheckCommand(argv) }); n > 20 {
		t.Errorf("%v allocations a check", n)
	}
}

func TestEnvIsCheckedWithoutShowingValues(t *testing.T) {
	if err := CheckEnv(map[string]string{"_": "", "a1": "x=y\n\xff", "PATH": "/bin"}); err != nil {
		t.Error(err)
	}
	for _, tt := range []struct{ name, value, want string }{
		{"", "secret", `""`},
		{"1A", "secret", `"1A"`},
		{"A-B", "secret", `"A-B"`},
		{"É", "secret", `"É"`},
		{"A=secret", "", `"A=..."`},
		{"TOKEN", "secret\x00", "TOKEN holds a NUL"},
	} {
		err := CheckEnv(map[string]string{"OK": "secret", tt.name: tt.value, "Ω": ""})
		wantRefusal(t, err, tt.want)
		if err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%q shows a value", err)
		}
	}
}

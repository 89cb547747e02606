package config

import (
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
)

func TestMountOptionsAreSpelledAsInDocker(t *testing.T) {
	for text, want := range map[string]container.Mount{
		"a:/b:z":    {Source: "a", Target: "/b", Relabel: container.RelabelShared},
		"a:/b:rw,Z": {Source: "a", Target: "/b", Relabel: container.RelabelPrivate, Writable: true},
		"a:/b:Z,ro": {Source: "a", Target: "/b", Relabel: container.RelabelPrivate},
	} {
		if got, err := parseMount(text); err != nil || got != want {
			t.Errorf("%s: %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"a:/b:", "a:/b:ro,rw", "a:/b:z,Z", "a:/b:cached", "a:/b:rw:z"} {
		if got, err := parseMount(text); err == nil {
			t.Errorf("%s gave %+v", text, got)
		}
	}
}

func TestAMountSourceMayHoldColons(t *testing.T) {
	for text, want := range map[string]container.Mount{
		".:/src":          {Source: ".", Target: "/src"},
		`C:\data:/in:ro`:  {Source: `C:\data`, Target: "/in"},
		"a:/b:rw,Z":       {Source: "a", Target: "/b", Writable: true, Relabel: "Z"},
		"C:/data:/out:rw": {Source: "C:/data", Target: "/out", Writable: true},
	} {
		if got, err := parseMount(text); err != nil || got != want {
			t.Errorf("%s: %+v, %v", text, got, err)
		}
	}
}

func FuzzMount(f *testing.F) {
	for _, seed := range []string{"a:/b", `C:\a:/b:rw,z`, ":/", "a:/b:/c:ro"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseMount(text)
		options, fits := strings.CutPrefix(text, got.Source+":"+got.Target)
		if err == nil && (!fits || got.Source == "" || got.Writable != strings.Contains(options, "rw")) {
			t.Errorf("%q gave %+v", text, got)
		}
	})
}

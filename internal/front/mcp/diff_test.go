package mcp

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

func added(paths ...string) (changes []api.Change) {
	for _, path := range paths {
		changes = append(changes, api.Change{Kind: pool.ChangeAdded, Path: path})
	}
	return changes
}

func TestALongDiffIsBoundedAndHidesNoEditBehindAnInstall(t *testing.T) {
	install := added("modules/")
	for n := range 10_000 {
		install = append(install, added(fmt.Sprintf("modules/%05d", n))...)
	}
	edited := append(slices.Clone(install), api.Change{Kind: pool.ChangeModified, Path: "src/main.go"})
	if got, want := showChanges(edited), "A modules/ [and 10000 inside]\nM src/main.go\n"; got != want {
		t.Errorf("got %.200q, want %q", got, want)
	}

	list, note, _ := strings.Cut(showChanges(below(edited, "modules")), "[")
	want := fmt.Sprintf("%d more changes cut here.", len(install)-strings.Count(list, "\n"))
	if len(list) > maxOutput || !strings.HasPrefix(list, "A modules/\nA modules/00000\n") || !strings.HasPrefix(note, want) {
		t.Errorf("%d bytes of %.50q, and then %q; want %q", len(list), list, note, want)
	}
}

func TestAPathOfADiffSelectsAsItIsListed(t *testing.T) {
	all := added("a/", "a/b", "ab", "caf\ufffdxE9/x", "./~/", "./~/rc", "~/rc")
	for path, want := range map[string]string{
		"a":         "A a/\nA a/b\n",
		"./a/b":     "A a/b\n",
		`"caf\xe9"`: `A "caf\xe9"/x` + "\n",
		"~":         "A ~/rc\n",
		"$HOME/rc":  "A ~/rc\n",
		`./"~"/rc`:  `A ./"~"/rc` + "\n",
		"absent":    "",
	} {
		if got := showChanges(below(slices.Clone(all), path)); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

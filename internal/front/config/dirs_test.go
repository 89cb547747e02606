package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/security"
)

type environment map[string]string

func (e environment) get(name string) string { return e[name] }

func TestTheStateFolderFollowsTheEnvironmentAndCannotBeMounted(t *testing.T) {
	base := t.TempDir()
	t.Setenv("XDG_STATE_HOME", "relative")
	t.Setenv("WARMPOOL_STATE_DIR", "")
	for _, step := range []struct{ name, want string }{
		{"HOME", "HOME/.local/state/warmpool"},
		{"XDG_STATE_HOME", "XDG_STATE_HOME/warmpool"},
		{"WARMPOOL_STATE_DIR", "WARMPOOL_STATE_DIR"},
	} {
		t.Setenv(step.name, filepath.Join(base, step.name))
		want := filepath.Join(base, step.want)
		if socket, err := DefaultSocket(os.Getenv); err != nil || socket != "unix://"+filepath.Join(want, "run", "api.sock") {
			t.Errorf("%s: got %q, %v", step.name, socket, err)
		}
		if _, err := (security.Policy{}).CheckMount(want); err == nil || !strings.Contains(err.Error(), "warmpool's own state") {
			t.Errorf("%s: mounting it: %v", step.name, err)
		}
	}
	if dir, err := DefaultStateDir(environment{}.get); err == nil {
		t.Errorf("got %q with no home", dir)
	}
}

func TestTheDefaultSocketIsNeverInAFolderOpenToOthers(t *testing.T) {
	for folder, mode := range map[string]os.FileMode{"state/run": 0o750, "state": 0o777, ".": 0o777} {
		base := t.TempDir()
		env := environment{"WARMPOOL_STATE_DIR": filepath.Join(base, "state")}
		if _, err := DefaultSocket(env.get); err != nil {
			t.Fatal(err)
		}
		if err := os.Chmod(filepath.Join(base, folder), mode); err != nil {
			t.Fatal(err)
		}
		if _, err := DefaultSocket(env.get); err == nil || !strings.Contains(err.Error(), filepath.Join(base, folder)) {
			t.Errorf("%s with mode %o: %v", folder, mode, err)
		}
	}
}

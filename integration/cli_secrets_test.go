package integration

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestCLITakesVariablesByNameAndFromAFile(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "env")
	writeHostFile(t, file, "\ufeffFILED=f\r\nLISTED\r\n", 0o600)
	cmd := cliCommand(t, "run", "-e", "NAMED", "--env-file", file, "--", "sh", "-c", "echo $NAMED $FILED $LISTED $UNNAMED")
	cmd.Env = append(cmd.Env, "NAMED=n", "LISTED=l", "UNNAMED=u")
	stdout, _ := cliOutput(t, cmd, "", 0)
	wantText(t, "the variables", stdout, "n f l\n")
}

func TestCLISnapshotHoldsVariablesOnlyOnRequest(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.cli("create", "w", "-e", "TOKEN=secret")
	for name, flag := range map[string]string{"unset": "", "secret": "--with-env"} {
		s.cli(strings.Fields("snapshot w " + name + " " + flag)...)
		s.cli("create", name, "--from", name)
		wantText(t, "the token", s.sh(name, "echo ${TOKEN-unset}"), name)
	}
}

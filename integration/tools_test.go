package integration

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

// tool returns a function that runs one of the scripts that install something, once,
// and gives what that printed. Outside CI, a test that cannot have it is skipped.
func tool(script string, args ...string) func(testing.TB) string {
	install := sync.OnceValues(func() (string, error) {
		cmd := exec.Command("../hack/"+script, args...)
		var stderr bytes.Buffer
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil {
			err = fmt.Errorf("%s %v: %w\n%s", script, args, err, &stderr)
		}
		return strings.TrimSpace(string(out)), err
	})
	return func(t testing.TB) string {
		t.Helper()
		out, err := install()
		if err != nil && os.Getenv("CI") != "true" {
			t.Skip("left out: ", err)
		}
		check(t, err)
		return out
	}
}

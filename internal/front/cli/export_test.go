package cli

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

func TestAnExportReplacesItsFileOnlyOnceItIsWhole(t *testing.T) {
	for drop, want := range map[bool]string{true: "old", false: "new"} {
		file := fileWith(t, []byte("old"))
		_, stderr, code := executeAt(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(append(binary.BigEndian.AppendUint32([]byte{api.StreamStdout, 0, 0, 0}, 3), "new"...))
			if _ = http.NewResponseController(w).Flush(); drop {
				panic(http.ErrAbortHandler)
			}
		}, "", "export", "w", "-o", file)
		got, _ := os.ReadFile(file)
		if left, _ := os.ReadDir(filepath.Dir(file)); (code == 125) != drop || string(got) != want || len(left) != 1 {
			t.Errorf("drop %v: exit %d, %q; the file holds %q, among %v", drop, code, stderr, got, left)
		}
	}
}

func TestTheDefaultFolderNeverStandsInForAnotherServer(t *testing.T) {
	env := environment{"WARMPOOL_STATE_DIR": t.TempDir(), "WARMPOOL_HOST": "unix://" + filepath.Join(t.TempDir(), "s")}
	for _, line := range []string{"export w", "check"} {
		var out, errOut bytes.Buffer
		a := &app{stdout: &out, stderr: &console{w: &errOut}, getenv: env.get}
		code := a.execute(t.Context(), strings.Fields(line))
		if said := errOut.String(); code != 125 || !strings.Contains(said, "no server at") || !strings.Contains(said, "--state-dir") {
			t.Errorf("%s: exit %d, %s", line, code, said)
		}
	}
}

func TestABadImportReachesNoServer(t *testing.T) {
	for flags, want := range map[string]string{
		"--import=":               "is empty",
		"--import absent.tar":     "absent.tar",
		"--import .":              "is a folder",
		"--import - --from s":     "not both",
		"--import - -e BAD-KEY=1": "BAD-KEY",
	} {
		called := func(http.ResponseWriter, *http.Request) { t.Errorf("%s called the server", flags) }
		if _, stderr, code := executeAt(t, called, "", strings.Fields("create w "+flags)...); code != 125 || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d, %s", flags, code, stderr)
		}
	}
}

func TestAnImportWhoseVariablesAreRefusedIsRemoved(t *testing.T) {
	calls := make(chan string, 4)
	problem := api.NewProblem(pool.ErrStateFolder)
	_, _, code := executeAt(t, func(w http.ResponseWriter, r *http.Request) {
		if calls <- r.Method + " " + r.URL.String() + "\n"; r.Method == http.MethodPut {
			answering(problem.Status, problem)(w, r)
		} else {
			answering(http.StatusOK, struct{}{})(w, r)
		}
	}, "", "create", "w", "--import", "-", "-e", "KEY=secret")
	close(calls)
	var got string
	for call := range calls {
		got += call
	}
	if want := "POST /v1/workspaces/w/import?temporary=false\nPUT /v1/workspaces/w\nDELETE /v1/workspaces/w\n"; code != 125 || got != want {
		t.Errorf("exit %d after\n%s", code, got)
	}
}

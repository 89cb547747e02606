package cli

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/service/api"
)

// executeAt runs a command line with WARMPOOL_HOST set to a server that handler is.
func executeAt(t *testing.T, handler http.HandlerFunc, stdin string, args ...string) (stdout, stderr string, code int) {
	server := httptest.NewServer(handler)
	defer server.Close()
	var out, errOut bytes.Buffer
	a := &app{stdin: strings.NewReader(stdin), stdout: &out, stderr: &console{w: &errOut}, getenv: environment{"WARMPOOL_HOST": server.URL}.get}
	code = a.execute(t.Context(), args)
	return out.String(), errOut.String(), code
}

// A new flag of these commands fails this test until it is refused or listed.
func TestWithAServerEveryFlagIsHonouredOrRefused(t *testing.T) {
	const everywhere = "log-level pool image env env-file "
	honoured := map[string]string{
		"run":    everywhere + "interactive json timeout max-output keep wait-delay cpu-time max-rss stack",
		"batch":  everywhere + "jobs output resume force keep-order engine-wait timeout max-output keep wait-delay cpu-time max-rss stack",
		"script": everywhere + "input language workspace json timeout max-output keep",
		"mcp":    everywhere + "name answer-within",
	}
	operands := map[string][]string{"run": {"true"}, "batch": {"-"}, "script": {"--language=python", "-"}}
	for _, cmd := range new(app).rootCommand().Commands() {
		if cmd.Flags().Lookup("pool") == nil || cmd.GroupID == workspaceGroup {
			continue
		}
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if slices.Contains(strings.Fields(honoured[cmd.Name()]), f.Name) {
				return
			}
			args := append([]string{cmd.Name(), "--" + f.Name + "=" + validValue(t, f)}, operands[cmd.Name()]...)
			_, stderr, code := executeAt(t, func(http.ResponseWriter, *http.Request) { t.Errorf("%s called the server", args) }, "", args...)
			if code != 125 || !strings.Contains(stderr, "--"+f.Name+" is the server's to set") {
				t.Errorf("%s: exit %d, %s", args, code, stderr)
			}
		})
	}
}

func validValue(t *testing.T, f *pflag.Flag) string {
	candidates := append([]string{"true", "2", "a=b", "a:/b", "a=2"}, config.Choices(f)...)
	i := slices.IndexFunc(candidates, func(text string) bool { return f.Value.Set(text) == nil })
	if i < 0 {
		t.Fatalf("--%s takes none of %q", f.Name, candidates)
	}
	return candidates[i]
}

func TestAServerGetsTheValuesOfTheCallersVariables(t *testing.T) {
	t.Setenv("MINE", "m")
	file := fileWith(t, []byte("FILED=f"))
	for _, line := range []string{"run --json true", "exec --json w true", "exec -d w true", "create w", "script --language python -"} {
		var mu sync.Mutex
		var sent bytes.Buffer
		executeAt(t, func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			_, _ = io.Copy(&sent, r.Body)
			w.WriteHeader(http.StatusTeapot)
		}, "", slices.Insert(strings.Fields(line), 1, "-e", "MINE", "--env-file", file)...)
		if got := sent.String(); !strings.Contains(got, `"MINE":"m"`) || !strings.Contains(got, `"FILED":"f"`) {
			t.Errorf("%s sent %s", line, got)
		}
	}
}

func TestADroppedConnectionSaysThatTheCommandMayHaveRun(t *testing.T) {
	drop := func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			_, _ = io.Copy(io.Discard, r.Body)
			panic(http.ErrAbortHandler)
		}
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			_, _, _ = conn.Read(r.Context())
			_ = conn.CloseNow()
		}
	}
	for _, line := range []string{
		"exec w true", "exec -it w true", "exec --json w true", "exec -d w true", "run true", "run --json true",
		"script --language python -", "script --workspace w --language python -",
	} {
		if _, stderr, code := executeAt(t, drop, "", strings.Fields(line)...); code != 125 || !strings.Contains(stderr, "may have run") {
			t.Errorf("%s: exit %d, %s", line, code, stderr)
		}
	}
	early := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	if _, stderr, code := executeAt(t, early, "", "exec", "w", "true"); code != 125 || strings.Contains(stderr, "may have run") {
		t.Errorf("a command that was never sent: exit %d, %s", code, stderr)
	}
}

func TestAMemoryKillThatTheStatusHidesIsShown(t *testing.T) {
	list := api.ProcessList{Processes: []api.Process{{Status: container.StatusOK, Limit: container.LimitMemory}}}
	if stdout, _, _ := executeAt(t, answering(http.StatusOK, list), "", "ps", "w"); !strings.Contains(stdout, "ok (memory limit)") {
		t.Errorf("got %s", stdout)
	}
}

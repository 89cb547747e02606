package client

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

// commandErrors returns the errors of each way to run something at host.
func commandErrors(t *testing.T, host string) map[string]error {
	t.Helper()
	c, err := New(host, "")
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	ctx, cmd, errs := t.Context(), api.Command{Cmd: api.Argv{"true"}}, map[string]error{}
	_, errs["Run"] = c.Run(ctx, api.Job{Command: cmd}, api.Streams{})
	_, errs["Exec"] = c.Sandbox("w").Exec(ctx, api.Exec{Command: cmd}, api.Streams{})
	_, errs["Exec with streams"] = c.Sandbox("w").Exec(ctx, api.Exec{Command: cmd}, api.Streams{Stdin: strings.NewReader(""), Stdout: io.Discard})
	_, errs["Start"] = api.OpStart.Call(ctx, c.Sandbox("w"), api.Exec{Command: cmd})
	_, errs["RunScript"] = c.Sandbox("w").RunScript(ctx, api.Script{Source: "1"}, api.Streams{}, nil)
	return errs
}

func TestCommandWhoseAnswerIsLostMayHaveRun(t *testing.T) {
	for name, fail := range map[string]func(http.ResponseWriter){
		"a dropped connection": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"a proxy's timeout":    func(w http.ResponseWriter) { w.WriteHeader(http.StatusGatewayTimeout) },
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Upgrade") == "" {
				fail(w)
			} else if conn, err := websocket.Accept(w, r, nil); err == nil {
				_, _, _ = conn.Read(r.Context())
				_ = conn.CloseNow()
			}
		}))
		for call, err := range commandErrors(t, server.URL) {
			if !errors.Is(err, container.ErrUnknownOutcome) || api.KindOf(err) != api.KindUnknown {
				t.Errorf("%s, %s: got %v", name, call, err)
			}
		}
		server.Close()
	}
}

func TestCommandThatFoundNoServerDidNotRun(t *testing.T) {
	for call, err := range commandErrors(t, "unix://"+filepath.Join(t.TempDir(), "absent")) {
		if errors.Is(err, container.ErrUnknownOutcome) || api.KindOf(err) != api.KindNotRun {
			t.Errorf("%s: got %v", call, err)
		}
	}
}

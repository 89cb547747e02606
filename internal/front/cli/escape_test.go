package cli

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/warmpool/warmpool/internal/service/api"
)

const (
	jobText     = "a\x1b[2J\r\n\u009b\u202eé"
	jobTextSeen = `a\x1b[2J\r\n\u009b\u202eé`
)

func answering(status int, value any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_ = json.MarshalWrite(w, value)
	}
}

func TestAJobsTextIsEscapedInMessagesAndTables(t *testing.T) {
	problem := api.NewProblem(&fs.PathError{Op: "stat", Path: jobText, Err: fs.ErrInvalid})
	w := api.Workspace{Image: jobText, IdleTimeout: -1, MaxLifetime: -1, Notice: jobText}
	for line, handler := range map[string]http.HandlerFunc{
		"cp w:a b": answering(problem.Status, problem),
		"rm w":     answering(problem.Status, problem),
		"resume w": answering(http.StatusOK, w),
		"status w": answering(http.StatusOK, w),
		"ls":       answering(http.StatusOK, api.WorkspaceList{Workspaces: []api.Workspace{w}}),
		"ps w":     answering(http.StatusOK, api.ProcessList{Processes: []api.Process{{Cmd: []string{jobText}}}}),
	} {
		if stdout, stderr, _ := executeAt(t, handler, "", strings.Fields(line)...); !strings.Contains(stdout+stderr, jobTextSeen) {
			t.Errorf("%s printed %q and %q", line, stdout, stderr)
		}
	}
}

func TestAJobsTextIsEscapedInTheLog(t *testing.T) {
	var stderr bytes.Buffer
	log := (&app{stderr: &console{w: &stderr}, logLevel: "warn"}).logger()
	log.Warn().Err(errors.New(jobText)).Str("name", jobText).Msg(jobText)
	if strings.Count(stderr.String(), jobTextSeen) != 3 {
		t.Errorf("got %q", &stderr)
	}
}

func FuzzAnErrorIsOneHarmlessMessage(f *testing.F) {
	f.Add(jobText + "\xff\x7f\nwarmpool: done")
	f.Fuzz(func(t *testing.T, text string) {
		var stderr bytes.Buffer
		(&app{stderr: &console{w: &stderr}}).say("%v", errors.New(text))
		got := stderr.String()
		steers := func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }
		if !utf8.ValidString(got) || strings.ContainsFunc(got, steers) || strings.Contains(got, "\nwarmpool") {
			t.Errorf("got %q", got)
		}
	})
}

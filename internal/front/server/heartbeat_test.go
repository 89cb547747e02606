package server

import (
	"context"
	"io"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

// slowService is silent for three heartbeats, which only a fake clock makes quick.
type slowService struct {
	api.Workspaces
	err error
}

const silence = 50 * time.Second

func (s slowService) Run(context.Context, api.Job, api.Streams) (api.Result, error) {
	time.Sleep(silence)
	return api.Result{}, s.err
}

func (slowService) Sandbox(string) api.Sandbox { return slowSandbox{} }

type slowSandbox struct{ api.Sandbox }

func (slowSandbox) Do(_ context.Context, r api.Request) error {
	time.Sleep(silence)
	_, err := io.WriteString(*r.Download, "x")
	return err
}

func TestSilentStreamHasAHeartbeatEvery15Seconds(t *testing.T) {
	const job, file, emptyFrame = "POST /v1/jobs", "GET /v1/workspaces/w/file?path=f", "\x01\x00\x00\x00\x00\x00\x00\x00"
	for name, c := range map[string]struct {
		at, accept, want string
		err              error
	}{
		"events":         {job, api.MediaEvents, `   {"type":"result"`, nil},
		"a late refusal": {job, api.MediaEvents, `   {"type":"error","error":{"status":503`, pool.ErrExhausted},
		"frames":         {file, api.MediaFrames, strings.Repeat(emptyFrame, 3) + "\x01\x00\x00\x00\x00\x00\x00\x01x", nil},
		"bare bytes":     {file, "*/*", "x", nil},
		"plain JSON":     {job, "*/*", `{"status":503`, pool.ErrExhausted},
	} {
		synctest.Test(t, func(t *testing.T) {
			method, path, _ := strings.Cut(c.at, " ")
			request, answer := httptest.NewRequest(method, path, strings.NewReader(`{"cmd": "true"}`)), httptest.NewRecorder()
			request.Header.Set("Accept", c.accept)
			New(slowService{err: c.err}, nil, Options{}).ServeHTTP(answer, request)
			time.Sleep(silence)
			if got := answer.Body.String(); !strings.HasPrefix(got, c.want) || strings.HasSuffix(got, " ") {
				t.Errorf("%s: got %q, want it to start with %q", name, got, c.want)
			}
		})
	}
}

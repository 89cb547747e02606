package server

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/internal/service/api"
)

// stdinService lets a test act between two pieces of input, which a real process cannot time.
type stdinService struct {
	api.Workspaces
	wrote func(data []byte)
}

func (s stdinService) Sandbox(string) api.Sandbox { return stdinSandbox{wrote: s.wrote} }

type stdinSandbox struct {
	api.Sandbox
	wrote func(data []byte)
}

func (s stdinSandbox) Do(_ context.Context, r api.Request) error {
	s.wrote(r.In.(*api.StdinArgs).Input.Data)
	return nil
}

func TestNoInputComesBetweenThePiecesOfAnother(t *testing.T) {
	var handler http.Handler
	write := func(process, data string, want int) {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, process+"/stdin", strings.NewReader(`{"data": "`+data+`"}`)))
		if answer.Code != want || want == http.StatusConflict && !strings.Contains(answer.Body.String(), `"code":"busy"`) {
			t.Errorf("%s: got %d %s, want %d", process, answer.Code, answer.Body, want)
		}
	}
	const process = "/v1/workspaces/w/processes/1"
	handler = New(stdinService{wrote: func(data []byte) {
		if data[0] == 'A' {
			write(process, "b", http.StatusConflict)
			write("/v1/workspaces/w/processes/2", "b", http.StatusNoContent)
			write("/v1/workspaces/x/processes/1", "b", http.StatusNoContent)
		}
	}}, nil, Options{})
	write(process, strings.Repeat("A", writeChunk+1), http.StatusNoContent)
	write(process, "b", http.StatusNoContent)
}

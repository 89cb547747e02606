package local

import (
	"errors"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

var missing = sandbox{func() (target, error) { return nil, pool.ErrNotFound }}

func TestEveryOperationIsImplemented(t *testing.T) {
	for _, newRequest := range api.Operations {
		r := newRequest()
		if err := missing.Do(t.Context(), r); !errors.Is(err, pool.ErrNotFound) && !errors.Is(err, pool.ErrInvalid) {
			t.Errorf("%s: got %v", r.ID, err)
		}
	}
}

func TestABackgroundCommandRefusesWhatItWouldIgnore(t *testing.T) {
	for key, set := range map[string]func(*api.Exec){
		"max_output": func(e *api.Exec) { e.MaxOutput = 1 },
		"keep":       func(e *api.Exec) { e.Keep = new(demux.Head) },
		"stdin":      func(e *api.Exec) { e.Stdin.Data = api.Data("x") },
		"user":       func(e *api.Exec) { e.User = "nobody" },
	} {
		request := api.Exec{Command: api.Command{Cmd: api.Argv{"true"}}}
		set(&request)
		_, err := api.OpStart.Call(t.Context(), missing, request)
		if !errors.Is(err, pool.ErrInvalid) || api.KindOf(err) != api.KindInvalid || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

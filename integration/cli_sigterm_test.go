package integration

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// A probe is never started, so it never removes itself.
func TestSIGTERMWhileAPoolIsPreparedLeavesNoProbe(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"run", "true"}, {"serve", "--private"}} {
		for _, during := range []string{"/containers/create", "/archive"} {
			var once sync.Once
			started, made := make(chan *liveCLI, 1), make(chan string, 100)
			q := quirks{answered: func(answer *http.Response, body []byte) {
				path := answer.Request.URL.Path
				var created struct{ ID string }
				if strings.HasSuffix(path, "/containers/create") && json.Unmarshal(body, &created) == nil {
					made <- created.ID
				}
				if strings.HasSuffix(path, during) {
					once.Do(func() {
						if err := (<-started).Process.Signal(syscall.SIGTERM); err != nil {
							t.Error(err)
						}
					})
				}
			}}
			// A user's name is looked up in a probe.
			cmd := cliCommand(t, args[0], slices.Concat([]string{"--user", "nobody"}, args[1:])...)
			cmd.Env = append(cmd.Env, "DOCKER_HOST="+q.engine(t).Host)
			cli := startLiveCLI(t, cmd)
			started <- cli
			if _ = cli.Wait(); len(made) == 0 {
				t.Errorf("%s made no probe", args)
			}
			for len(made) > 0 {
				if _, err := engine.ContainerInspect(t.Context(), <-made); err == nil {
					t.Errorf("%s left a container after a signal during %s", args, during)
				}
			}
		}
	}
}

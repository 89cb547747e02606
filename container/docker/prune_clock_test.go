package docker

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

func TestPruneJudgesAgeByTheEnginesClock(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		now := time.Now().Add(skew)
		var removed []string
		engine := fakeEngine(t, func(w http.ResponseWriter, r *http.Request) {
			switch last := path.Base(r.URL.Path); {
			case r.Method == http.MethodDelete:
				removed = append(removed, last)
			case last == "info":
				fmt.Fprintf(w, `{"SystemTime": %q}`, now.Format(time.RFC3339Nano))
			case last == "volumes":
				fmt.Fprint(w, `{}`)
			default:
				fmt.Fprintf(w, `[{"Id": "new", "State": "created", "Created": %d}, {"Id": "old", "State": "created", "Created": %d}]`,
					now.Unix(), now.Add(-2*driver.AbandonedAfter).Unix())
			}
		})
		_, err := engine.pruneContainers(t.Context())
		if err != nil || !slices.Equal(removed, []string{"old"}) {
			t.Errorf("with the engine %v ahead: removed %v, with the error %v", skew, removed, err)
		}
	}
}

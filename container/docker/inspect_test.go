package docker

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// stumbling returns an engine that fails so many requests, then gives the status and the body.
func stumbling(t *testing.T, failures, status int, body string) *conn {
	t.Helper()
	return fakeEngine(t, func(w http.ResponseWriter, _ *http.Request) {
		if failures--; failures >= 0 {
			http.Error(w, "image not known", http.StatusInternalServerError)
			return
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	})
}

func TestInspectionOutlastsARemoval(t *testing.T) {
	const image = `{"Id": "pinned", "Os": "linux"}`
	request := driver.ImageRequest{Ref: "app", Pull: "never"}
	if img, err := stumbling(t, 2, http.StatusOK, image).pin(t.Context(), request); err != nil || img.ID != "pinned" {
		t.Errorf("an image: got %+v, %v", img, err)
	}
	if err := stumbling(t, 2, http.StatusNotFound, "").Check(t.Context(), "gone"); !errors.Is(err, driver.ErrStopped) {
		t.Errorf("a container: got %v, want it stopped", err)
	}
	_, err := stumbling(t, 100, http.StatusOK, image).pin(t.Context(), request)
	wantMention(t, err, "image not known")
}

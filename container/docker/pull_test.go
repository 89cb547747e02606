package docker

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/distribution/reference"
)

func TestTheLoginThatFitsTheImageIsChosen(t *testing.T) {
	home := emptyHome(t)
	auths := func(keysAndUsers ...string) string {
		var entries []string
		for pair := range slices.Chunk(keysAndUsers, 2) {
			entries = append(entries, fmt.Sprintf(`%q: {"auth": %q}`, pair[0], base64.StdEncoding.EncodeToString([]byte(pair[1]+":x"))))
		}
		return `{"auths": {` + strings.Join(entries, ",") + `}}`
	}
	putFile(t, filepath.Join(home, "config.json"), auths("https://index.docker.io/v1/", "hub", "both.test", "docker"))
	putFile(t, filepath.Join(home, "containers/auth.json"),
		auths("both.test", "podman", "docker.io/team", "hub-team", "scoped.test/a", "a", "scoped.test/a/b", "ab", "https://old.test/v1/", "old"))
	for _, tt := range []struct {
		image  string
		podman bool
		want   string
	}{
		{"python", false, "hub"}, {"python", true, "hub"}, {"team/app", true, "hub-team"},
		{"both.test/app", false, "docker"}, {"both.test/app", true, "podman"},
		{"scoped.test/a/c", true, "a"}, {"scoped.test/a/b:1", false, "ab"}, {"scoped.test/ab", true, ""},
		{"old.test/app", true, "old"}, {"other.test/app", false, ""}, {"both.test:5000/app", false, ""},
	} {
		repo, err := reference.ParseNormalizedNamed(tt.image)
		if err != nil {
			t.Fatal(err)
		}
		if got := searchLogins(repo, tt.podman); got.auth.Username != tt.want || got.err != nil {
			t.Errorf("%+v: got user %q, %v", tt, got.auth.Username, got.err)
		}
	}
}

func TestProgressIsSummedOverLayersUntilAnErrorInTheBody(t *testing.T) {
	const start = `{"id": "a", "status": "Downloading", "progressDetail": {"current": 1, "total": 10}}
		{"id": "b", "status": "Downloading", "progressDetail": {"current": 2, "total": 20}}
		{"id": "a", "status": "Download complete"} {"id": "a", "status": "Extracting", "progressDetail": {"current": 5}}`
	for end, want := range map[string]string{
		`{"error": "disk full"}`:                    "disk full",
		`{"errorDetail": {"message": "disk full"}}`: "disk full",
		`{"status": "Down`:                          "unexpected EOF",
	} {
		var seen []int64
		wantMention(t, followPull(strings.NewReader(start+end), func(current, total int64) { seen = append(seen, current, total) }), want)
		if want := []int64{0, 0, 1, 10, 3, 30, 12, 30}; !slices.Equal(seen, want) {
			t.Errorf("progress %v, want %v", seen, want)
		}
	}
}

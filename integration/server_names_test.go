package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/internal/service/api"
)

func TestEveryListedNameWorksInTheFileCalls(t *testing.T) {
	t.Parallel()
	s, ctx := startServer(t), t.Context()
	s.create("w")
	// The second differs only in its bad byte, and the third looks like the first's listed name.
	const makeFiles = `printf 1 > "$(printf 'caf\351')"; printf 2 > "$(printf 'caf\350')"; printf 3 > "$(printf 'caf\357\277\275xE9')"`
	s.sh("w", makeFiles)
	listed, err := api.OpReadDir.Call(ctx, s.Sandbox("w"), ".")
	check(t, err)

	var contents bytes.Buffer
	job := api.Job{Command: shell(makeFiles)}
	for _, file := range listed.Files {
		check(t, api.OpReadFile.Call(ctx, s.Sandbox("w"), api.ReadFileArgs{Path: file.Name, To: &contents}))
		s.fetch(204, "PUT", "/v1/workspaces/w/file?path="+url.QueryEscape(file.Name), "new")
		info, err := api.OpStat.Call(ctx, s.Sandbox("w"), file.Name)
		check(t, err)
		wantText(t, "the name in a stat", info.Name, file.Name)
		job.Collect = append(job.Collect, api.Collect{Path: file.Name})
	}
	wantText(t, "what was read", contents.String(), "213")
	wantText(t, "what was written", s.sh("w", "cat *"), "newnewnew")
	_, text := s.fetch(200, "GET", "/v1/workspaces/w/file?path=caf%E9", "")
	wantText(t, "by its bytes", text, "new")

	name := listed.Files[1].Name
	check(t, api.OpRemoveFile.Call(ctx, s.Sandbox("w"), api.RemoveArgs{Path: name}))
	if missing, ok := errors.AsType[*fs.PathError](api.OpReadFile.Call(ctx, s.Sandbox("w"), api.ReadFileArgs{Path: name, To: io.Discard})); !ok || missing.Path != name {
		t.Errorf("the error names another file: %v", missing)
	}

	job.Files = map[string]api.File{name + "d/f": {Data: []byte("4"), Mode: 0o644}}
	job.Steps = []api.Step{{Command: shell(`cat f ../"$(printf 'caf\351d')"/f`)}}
	job.Steps[0].Cwd = api.Dir(name + "d")
	job.Collect = append(job.Collect, api.Collect{Path: name + "gone"})
	result, err := s.Run(ctx, job, api.Streams{})
	check(t, err)
	wantText(t, "in a folder of that name", result.Steps[0].Stdout, "44")
	wantText(t, "what was collected", string(result.Files[name].Data), "1")
	wantCLIText(t, result.Files[name+"gone"].Error, name+"gone")
}

func TestResultNamesItsImage(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--allow-image", debian, "--allow-image", busybox)
	var previous string
	for _, image := range []string{debian, busybox} {
		_, text := s.fetch(200, "POST", "/v1/jobs", `{"cmd": "true", "image": "`+image+`"}`)
		var result struct {
			ImageID string `json:"image_id"`
		}
		check(t, json.Unmarshal([]byte(text), &result))
		// A cluster's nodes have ids of their own.
		if !onCluster {
			want, err := engine.ImageInspect(t.Context(), image)
			check(t, err)
			wantText(t, image, strings.TrimPrefix(result.ImageID, "sha256:"), strings.TrimPrefix(want.ID, "sha256:"))
		}
		if result.ImageID == "" || result.ImageID == previous {
			t.Errorf("%s has the id %q", image, result.ImageID)
		}
		previous = result.ImageID
		_, text = s.fetch(200, "GET", "/v1/status", "")
		wantCLIText(t, text, `"image_id":"`+result.ImageID+`"`)
	}
}

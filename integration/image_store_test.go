package integration

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/docker/docker/api/types/build"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
)

// buildKitBuild tags an image whose /text holds the Dockerfile, as `docker build` does today.
func (e *privateEngine) buildKitBuild(t *testing.T, tag, version string) (text string) {
	t.Helper()
	text = "FROM scratch\nCOPY Dockerfile /text\nENV VERSION=" + version
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	check(t, cmp.Or(w.AddFS(fstest.MapFS{"Dockerfile": {Data: []byte(text), Mode: 0o644}}), w.Close()))
	built, err := e.api.ImageBuild(t.Context(), &files, build.ImageBuildOptions{Tags: []string{tag}, Version: build.BuilderBuildKit})
	check(t, err)
	defer built.Body.Close()
	if log, err := io.ReadAll(built.Body); err != nil || bytes.Contains(log, []byte(`"error"`)) {
		t.Fatalf("%v, after %s", err, log)
	}
	return text
}

func (e *privateEngine) holds(t *testing.T) (tags []string) {
	t.Helper()
	found, err := e.api.ImageList(context.Background(), image.ListOptions{Filters: filters.NewArgs(filters.Arg("reference", "warmpool-hold"))})
	check(t, err)
	for _, img := range found {
		tags = append(tags, img.RepoTags...)
	}
	return tags
}

func TestAPoolSurvivesARebuildOfItsTag(t *testing.T) {
	t.Parallel()
	onlyOn(t, "docker-new")
	const tag = "warmpool-test/rebuilt:1"
	e := newPrivateEngine(t, "busybox")
	config := pool.Config{Engine: docker.Engine{Host: e.host}, Spec: container.Spec{Image: tag, Pull: container.PullNever}, MaxSize: 2}
	before := e.buildKitBuild(t, tag, "1")
	p, err := tryPool(t, config)
	check(t, err)
	wantImageText(t, p, before)

	after := e.buildKitBuild(t, tag, "2")
	_, err = container.Prune(t.Context(), config.Engine)
	check(t, err)
	wantImageText(t, p, before) // in a new container, since its first is still out
	next, err := tryPool(t, config)
	check(t, err)
	wantImageText(t, next, after)

	check(t, cmp.Or(p.Close(), next.Close()))
	expired := fmt.Sprintf("warmpool-hold:%d-of-a-dead-host", time.Now().Unix()-1)
	check(t, e.api.ImageTag(t.Context(), tag, expired))
	wantText(t, "the holds of closed pools", strings.Join(e.holds(t), " "), expired)
	_, err = container.Prune(t.Context(), config.Engine)
	check(t, err)
	wantText(t, "the holds after a prune", strings.Join(e.holds(t), " "), "")
	_, err = e.api.ImageInspect(t.Context(), tag)
	check(t, err)
}

// pushIndex tags one image for each platform, which is ARCH[/VARIANT], as repo:1. It returns their texts.
func (r *testRegistry) pushIndex(t *testing.T, repo string, platforms ...string) (ref string, texts map[string]string) {
	texts = map[string]string{}
	var manifests []string
	for _, platform := range platforms {
		ref, texts[platform] = r.push(t, repo, platform)
		pushed := httptest.NewRecorder()
		r.store.ServeHTTP(pushed, httptest.NewRequest(http.MethodHead, "/v2/"+repo+"/manifests/1", nil))
		arch, variant, _ := strings.Cut(platform, "/")
		head := pushed.Header().Get
		manifests = append(manifests, fmt.Sprintf(`{"mediaType": %q, "size": %s, "digest": %q, "platform": {"os": "linux", "architecture": %q, "variant": %q}}`,
			head("Content-Type"), head("Content-Length"), head("Docker-Content-Digest"), arch, variant))
	}
	const list = "application/vnd.docker.distribution.manifest.list.v2+json"
	r.put(t, http.MethodPut, repo+"/manifests/1", list,
		fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "manifests": [%s]}`, list, strings.Join(manifests, ",")))
	return ref, texts
}

// wantPlatformsOfOneTag is a part of TestPulls.
func (r *testRegistry) wantPlatformsOfOneTag(t *testing.T) {
	other := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	newer := map[string]string{"amd64": "amd64/v2", "arm64": "arm64/v8.1"}[runtime.GOARCH]
	ref, texts := r.pushIndex(t, "several", runtime.GOARCH, newer, other)
	open := func(platform string) (*pool.Pool, error) {
		return tryPool(t, pool.Config{Spec: container.Spec{Image: ref, Platform: "linux/" + platform}, MaxSize: 2})
	}
	pools := map[string]*pool.Pool{}
	for _, platform := range []string{runtime.GOARCH, newer, other} {
		p, err := open(platform)
		if platform == other && err != nil { // the engine has no emulator
			wantErrorNaming(t, err, "it is for "+other)
			continue
		}
		check(t, err)
		pools[platform] = p
		wantImageText(t, p, texts[platform])
	}
	for platform, p := range pools { // in new containers, now that the engine has them all
		wantImageText(t, p, texts[platform])
	}
}

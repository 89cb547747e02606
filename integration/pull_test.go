package integration

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/uuid"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

const registryUser, registryPassword = "user", "s3cret:&"

// testRegistry serves images on loopback. The layer of the repository "corrupt"
// does not match its digest, and that of "slow" stalls until resume is closed.
type testRegistry struct {
	host     string
	store    http.Handler
	requests atomic.Int32
	public   atomic.Bool // it asks for no password
	resume   chan struct{}
}

// newTestRegistry points DOCKER_HOST at an engine of the test's own that can pull from it.
func newTestRegistry(t *testing.T) (*testRegistry, *privateEngine) {
	r := &testRegistry{store: registry.New(registry.Logger(log.New(io.Discard, "", 0))), resume: make(chan struct{})}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.host = server.Listener.Addr().String()

	conf := filepath.Join(t.TempDir(), "registries.conf") // Docker trusts loopback by itself
	check(t, os.WriteFile(conf, fmt.Appendf(nil, "[[registry]]\nlocation = %q\ninsecure = true\n", r.host), 0o644))
	t.Setenv("CONTAINERS_REGISTRIES_CONF", conf)
	e := newPrivateEngine(t, "busybox")
	t.Setenv("DOCKER_HOST", e.host)
	return r, e
}

func (r *testRegistry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.requests.Add(1)
	user, password, _ := req.BasicAuth()
	switch {
	case strings.HasPrefix(req.URL.Path, "/v2/limited/"): // as Docker Hub answers
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
		fmt.Fprint(w, `{"errors": [{"code": "TOOMANYREQUESTS", "message": "You have reached your unauthenticated pull rate limit."}]}`)
	case !r.public.Load() && (user != registryUser || password != registryPassword):
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, `{"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]}`)
	case strings.HasPrefix(req.URL.Path, "/v2/corrupt/blobs/"):
		stored := httptest.NewRecorder()
		r.store.ServeHTTP(stored, req)
		_, _ = w.Write(bytes.Replace(stored.Body.Bytes(), []byte("intact"), []byte("broken"), 1))
	case strings.HasPrefix(req.URL.Path, "/v2/slow/blobs/") && req.Method == http.MethodGet:
		stored := httptest.NewRecorder()
		r.store.ServeHTTP(stored, req)
		w.Header().Set("Content-Length", strconv.Itoa(stored.Body.Len()))
		_, _ = w.Write(stored.Body.Next(stored.Body.Len() / 2))
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.resume:
		case <-time.After(waitTimeout):
		}
		_, _ = stored.Body.WriteTo(w)
	default:
		r.store.ServeHTTP(w, req)
	}
}

func (r *testRegistry) put(t *testing.T, method, path, mediaType string, body []byte) {
	req := httptest.NewRequest(method, "/v2/"+path, bytes.NewReader(body))
	req.Header.Set("Content-Type", mediaType)
	got := httptest.NewRecorder()
	if r.store.ServeHTTP(got, req); got.Code != http.StatusCreated {
		t.Fatalf("push %s: %d %s", path, got.Code, got.Body)
	}
}

// push tags a new image for ARCH[/VARIANT] as repo:1. It returns the reference, and the text of the image's only file.
func (r *testRegistry) push(t *testing.T, repo, platform string) (ref, text string) {
	arch, variant, _ := strings.Cut(platform, "/")
	const prefix = "application/vnd.docker."
	blob := func(kind string, data []byte) string {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(data))
		r.put(t, http.MethodPost, repo+"/blobs/uploads/?digest="+digest, "application/octet-stream", data)
		return fmt.Sprintf(`{"mediaType": %q, "size": %d, "digest": %q}`, prefix+kind, len(data), digest)
	}
	text = "intact " + uuid.NewString()
	var plain, packed bytes.Buffer
	zip, err := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	check(t, err)
	files := tar.NewWriter(io.MultiWriter(&plain, zip))
	check(t, files.WriteHeader(&tar.Header{Name: "text", Mode: 0o644, Size: int64(len(text))}))
	_, err = io.WriteString(files, text)
	check(t, errors.Join(err, files.Close(), zip.Close()))
	config := fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "variant": %q, "config": {}, "history": [{}], "created": "2020-01-01T00:00:00Z",
		"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, arch, variant, sha256.Sum256(plain.Bytes()))
	const manifest = prefix + "distribution.manifest.v2+json"
	r.put(t, http.MethodPut, repo+"/manifests/1", manifest, fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`,
		manifest, blob("container.image.v1+json", config), blob("image.rootfs.diff.tar.gzip", packed.Bytes())))
	return r.host + "/" + repo + ":1", text
}

// useLogins makes two texts the user's only config.json and auth.json.
func useLogins(t *testing.T, dockerConfig, podmanAuth string) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(dockerConfig), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "auth.json"), []byte(podmanAuth), 0o600))
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("REGISTRY_AUTH_FILE", filepath.Join(dir, "auth.json"))
	t.Setenv("DOCKER_AUTH_CONFIG", "")
}

func (r *testRegistry) auths(password string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.host, base64.StdEncoding.EncodeToString([]byte(registryUser+":"+password)))
}

func wantImageText(t *testing.T, p *pool.Pool, want string) {
	t.Helper()
	got, err := acquire(t, p).ReadFile(t.Context(), "/text")
	check(t, err)
	if string(got) != want {
		t.Errorf("the image holds %q, want %q", got, want)
	}
}

func TestPulls(t *testing.T) {
	r, e := newTestRegistry(t)
	putProgram(t, "docker-credential-test", fmt.Sprintf(`[ "$1 $(cat)" = 'get %s' ] && echo '{"Username": %q, "Secret": %q}'`, r.host, registryUser, registryPassword))
	good, helpers := r.auths(registryPassword), fmt.Sprintf(`{"credsStore": "absent", "credHelpers": {%q: "test"}}`, r.host)
	none := `{"auths": {"other.invalid": {}}}`

	for name, tt := range map[string]struct{ repo, docker, podman, refusal string }{
		"with auths":                  {repo: "auths", docker: good},
		"with credsStore":             {repo: "store", docker: `{"credsStore": "test"}`},
		"with credHelpers":            {repo: "helpers", docker: helpers},
		"with Podman's auth.json":     {repo: "podman", docker: none, podman: good},
		"public, helper missing":      {repo: "public", docker: `{"credsStore": "absent"}`},
		"private, helper missing":     {repo: "a", docker: `{"credsStore": "absent"}`, refusal: "docker-credential-absent"},
		"with no login":               {repo: "b", docker: none, refusal: " login " + r.host},
		"with a wrong password":       {repo: "c", docker: r.auths("wrong"), refusal: "used the credentials from"},
		"anonymous, too often":        {repo: "limited", docker: none, refusal: "limits anonymous pulls: run `" + e.kind + " login"},
		"with an error after the 200": {repo: "corrupt", docker: good, refusal: "sha256:"},
	} {
		t.Run(name, func(t *testing.T) {
			useLogins(t, tt.docker, tt.podman)
			r.public.Store(tt.repo == "public" || tt.repo == "limited")
			defer r.public.Store(false)
			ref, text := r.push(t, tt.repo, runtime.GOARCH)
			var last container.PullProgress
			p, err := tryPool(t, pool.Config{Spec: container.Spec{Image: ref}, OnPull: func(at container.PullProgress) { last = at }})
			if tt.refusal != "" {
				wantErrorNaming(t, err, tt.refusal)
				return
			}
			check(t, err)
			wantImageText(t, p, text)
			if last.Image != ref || last.Current != last.Total { // an engine may give no size for a layer this quick
				t.Errorf("progress ended at %+v", last)
			}
		})
	}

	useLogins(t, good, "")
	open := func(t *testing.T, ref string, pull container.Pull) (*pool.Pool, error) {
		return tryPool(t, pool.Config{Spec: container.Spec{Image: ref, Pull: pull}, MaxSize: 2})
	}
	t.Run("report their bytes", func(t *testing.T) {
		onlyOn(t, "docker") // the others report nothing of a layer this small
		ref, _ := r.push(t, "slow", runtime.GOARCH)
		resume := sync.OnceFunc(func() { close(r.resume) })
		var last container.PullProgress
		_, err := tryPool(t, pool.Config{Spec: container.Spec{Image: ref}, OnPull: func(at container.PullProgress) {
			if last = at; at.Total > 0 {
				resume()
			}
		}})
		if err != nil || last.Total == 0 || last.Current != last.Total {
			t.Errorf("progress ended at %+v, with %v", last, err)
		}
	})
	t.Run("of a missing image", func(t *testing.T) {
		_, err := open(t, r.host+"/nowhere:1", container.PullMissing)
		wantErrorNaming(t, err, "nowhere:1: pull:")
		if e.name == "docker-new" {
			wantErrorNaming(t, err, "not found")
		} else {
			wantErrorNaming(t, err, "name unknown")
		}
	})
	t.Run("follow the policy, and a pool keeps its image when the tag moves", func(t *testing.T) {
		ref, before := r.push(t, "moving", runtime.GOARCH)
		_, err := open(t, ref, container.PullNever)
		wantErrorNaming(t, err, "--pull is never")
		first, err := open(t, ref, container.PullMissing)
		check(t, err)
		wantImageText(t, first, before)

		_, after := r.push(t, "moving", runtime.GOARCH)
		r.requests.Store(0)
		cached, err := open(t, ref, container.PullMissing)
		check(t, err)
		wantImageText(t, cached, before)
		if n := r.requests.Load(); n != 0 {
			t.Errorf("%d requests for an image that was there", n)
		}
		fresh, err := open(t, ref, container.PullAlways)
		check(t, err)
		wantImageText(t, fresh, after)
		wantImageText(t, first, before) // in a new container, since its first is still out
	})
	t.Run("of a tag with several platforms", r.wantPlatformsOfOneTag)
	t.Run("of another architecture", func(t *testing.T) {
		other := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
		ref, text := r.push(t, "other", other)
		if p, err := open(t, ref, container.PullMissing); err == nil { // the engine has an emulator
			wantImageText(t, p, text)
		} else {
			wantErrorNaming(t, err, fmt.Sprintf("it is for %s, and the engine runs on %s", other, runtime.GOARCH))
		}
		ref, _ = r.push(t, "mainframe", "s390x")
		_, err := open(t, ref, container.PullMissing)
		wantErrorNaming(t, err, `"s390x": use an image for amd64 or arm64`)
	})
	if left := e.containers(t); len(left) != 0 {
		t.Errorf("left behind: %v", left)
	}
}

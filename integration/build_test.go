package integration

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/google/uuid"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/container/kubernetes"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

// removeBuilt removes a built image with the test, after the pools that are made later.
func removeBuilt(t *testing.T, spec container.Spec) (image string) {
	t.Helper()
	imageStore.Lock()
	image, err := container.Build(t.Context(), docker.Engine{}, spec, container.Options{})
	imageStore.Unlock()
	check(t, err)
	removeImageWithTest(t, engine, image)
	return image
}

// serveWheel starts an index with the package greet, on the address by which the
// engine's containers reach this machine. It counts the downloads.
func serveWheel(t *testing.T, downloads *atomic.Int32) (address string) {
	var wheel bytes.Buffer
	w := zip.NewWriter(&wheel)
	check(t, errors.Join(w.AddFS(fstest.MapFS{
		"greet.py":                   {Data: []byte("print('hello')")},
		"greet-1.dist-info/METADATA": {Data: []byte("Metadata-Version: 2.1\nName: greet\nVersion: 1\n")},
		"greet-1.dist-info/WHEEL":    {Data: []byte("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")},
		"greet-1.dist-info/RECORD":   {},
	}), w.Close()))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, ".whl") {
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprint(w, `<a href="/greet-1-py3-none-any.whl">greet</a>`)
			return
		}
		downloads.Add(1)
		_, _ = w.Write(wheel.Bytes())
	}))
	// The lease also keeps Podman's bridge in being.
	gateway := sh(t, newLease(t, container.Spec{Image: busybox, Network: container.NetworkFull}), "ip route | awk '/^default/ { print $3 }'")
	listener, err := net.Listen("tcp", net.JoinHostPort(gateway, "0"))
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("the engine's bridge is not on this machine: %v", err)
	}
	check(t, err)
	server.Listener.Close()
	server.Listener = listener
	server.Start()
	t.Cleanup(server.Close)
	return listener.Addr().String()
}

func TestSetupRunsOnceAndKeepsTheImagesSettings(t *testing.T) {
	notOnCluster(t, "builds")
	t.Parallel()
	var downloads atomic.Int32
	address := serveWheel(t, &downloads)
	spec := container.Spec{Image: imageWith(t, debian, "WORKDIR /app", "USER nobody", `ENTRYPOINT ["env", "VIA=$entrypoint"]`), Pull: container.PullNever, Setup: []string{
		"pip install --isolated --break-system-packages --disable-pip-version-check --trusted-host " + address + " --index-url http://" + address + " greet",
		"echo $(whoami) $PWD ${SECRET-} > made",
	}}
	spec.Env = map[string]string{"SECRET": "not for the image"}

	var builds sync.WaitGroup
	imageStore.Lock()
	for range 2 {
		builds.Go(func() {
			if _, err := container.Build(t.Context(), docker.Engine{}, spec, container.Options{}); err != nil {
				t.Error(err)
			}
		})
	}
	other, err := exec.CommandContext(t.Context(), cliBinary(t), "build", "--pull=never", "--image", spec.Image, "--setup", spec.Setup[0], "--setup", spec.Setup[1]).Output()
	builds.Wait()
	imageStore.Unlock()
	check(t, err)
	wantText(t, "the image of another process", strings.TrimSpace(string(other)), removeBuilt(t, spec))

	spec.UseEntrypoint = true
	lease := newLease(t, spec)
	wantPrinted(t, lease, "python3 -m greet; cat made; echo $(whoami) $VIA; test ! -w /usr", "hello\nroot /app\nnobody $entrypoint")
	if n := downloads.Load(); n != 1 {
		t.Errorf("the package was downloaded %d times", n)
	}
}

func TestSetupRefusesToLoseWhatItWroteInAVolume(t *testing.T) {
	notOnCluster(t, "builds")
	t.Parallel()
	spec := container.Spec{Image: busyboxWith(t, "VOLUME /data"), Setup: []string{"mkdir /data/sub && echo > /data/sub/made"}}
	_, err := container.Build(t.Context(), docker.Engine{}, spec, container.Options{})
	wantErrorNaming(t, err, "wrote /data/sub/made, which an image cannot keep")
}

func TestAFailedBuildShowsTheEndOfItsLog(t *testing.T) {
	t.Parallel()
	const script = "seq 5000 >&2; echo the $((6 * 7))nd cause >&2; exit 3"
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "Dockerfile"), []byte("FROM docker.io/"+busybox+"\nRUN "+script), 0o644))
	for _, spec := range []container.Spec{{Image: busybox, Setup: []string{script}}, {Dockerfile: dir}} {
		if onCluster {
			_, err := container.Build(t.Context(), kubernetes.Engine{}, spec, container.Options{})
			wantError(t, "a build", err, security.ErrRefused)
			wantErrorNaming(t, err, "push it, and pass --image")
			continue
		}
		var progress strings.Builder
		imageStore.Lock()
		_, err := container.Build(t.Context(), docker.Engine{}, spec, container.Options{BuildOutput: &progress})
		imageStore.Unlock()
		if wantErrorNaming(t, err, "the 42nd cause"); len(err.Error()) > 3000 || !strings.Contains(progress.String(), "\n2\n") && !strings.Contains(progress.String(), " 2\n") {
			t.Errorf("got an error of %d bytes, after %.200q", len(err.Error()), progress.String())
		}
	}
}

func TestDockerfileIsBuiltAgainOnlyIfAnInputChanges(t *testing.T) {
	notOnCluster(t, "builds")
	t.Parallel()
	base, _ := tagBusybox(t)
	dir := t.TempDir()
	write := func(name, content string) { check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644)) }
	write("Dockerfile", "ARG BASE\nFROM $BASE\nWORKDIR /app\nCOPY note .\n")
	write(".dockerignore", "*.log\n")
	note := uuid.NewString()
	write("note", note)
	spec := container.Spec{Dockerfile: dir, BuildArgs: map[string]string{"BASE": base}}
	changedBase := busyboxWith(t, "ENV CHANGED=yes")
	first := removeBuilt(t, spec)

	write("build.log", "ignored")
	var output strings.Builder
	config := testConfig(t, pool.Config{Spec: spec, BuildOutput: &output})
	config.Spec.Image = ""
	p, err := tryPool(t, config)
	check(t, err)
	wantText(t, "the image, and the output of its build", p.Info().Spec.Image+output.String(), first)
	wantPrinted(t, acquire(t, p), "cat note", note)

	write("note", note+" again")
	second := removeBuilt(t, spec)
	check(t, engine.ImageTag(t.Context(), changedBase, base))
	third := removeBuilt(t, spec)
	if first == second || second == third {
		t.Errorf("got the images %s, %s and %s", first, second, third)
	}
	wantPrinted(t, newLease(t, container.Spec{Image: third}), "echo $CHANGED $(cat note)", "yes "+note+" again")
}

// The engine is private, since the prune would take other tests' images.
func TestPruneKeepsTheImagesThatAreNeeded(t *testing.T) {
	notOnCluster(t, "builds")
	t.Parallel()
	on := docker.Engine{Host: newPrivateEngine(t, "busybox").host}
	config := pool.ManagerConfig{StateDir: newStateDir(t), Pools: busyboxPool(pool.Config{Engine: on, Spec: container.Spec{Setup: []string{"echo 1 > /version"}}})}
	wantPruned := func(when string, want int) {
		t.Helper()
		if removed, err := pool.PruneImages(t.Context(), on); err != nil || removed != want {
			t.Errorf("%s: removed %d images, want %d: %v", when, removed, want, err)
		}
	}
	m := openManager(t, config)
	check(t, errors.Join(takeWorkspace(t, m, "w").Stop(t.Context()), m.Close()))
	wantPruned("with a stopped workspace", 0)

	m = openManager(t, withDefaultPool(config, func(p *pool.Config) { p.Spec.Setup = []string{"echo 2 > /version"} }))
	wantPruned("with an open pool", 0)
	w := takeWorkspace(t, m, "w")
	wantText(t, "the image of the workspace", wsh(t, w, "cat /version"), "1")
	check(t, errors.Join(w.Delete(t.Context()), m.Close()))
	wantPruned("at the end", 2)
}

func TestDockerfileIsBuiltAgainIfItsBaseCopiesAChangedFile(t *testing.T) {
	notOnCluster(t, "builds")
	t.Parallel()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "Dockerfile"), []byte("FROM "+busyboxWith(t, "ONBUILD COPY note /")), 0o644))
	for range 2 {
		note := uuid.NewString()
		check(t, os.WriteFile(filepath.Join(dir, "note"), []byte(note), 0o644))
		wantPrinted(t, newLease(t, container.Spec{Image: removeBuilt(t, container.Spec{Dockerfile: dir})}), "cat /note", note)
	}
}

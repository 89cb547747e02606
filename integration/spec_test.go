package integration

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"io"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/docker/docker/api/types/build"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
	"github.com/google/uuid"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

// busyboxWith returns an image, removed with the test, that adds Dockerfile
// instructions to busybox.
func busyboxWith(t *testing.T, instructions ...string) string {
	t.Helper()
	return imageWith(t, busybox, instructions...)
}

func imageWith(t *testing.T, base string, instructions ...string) string {
	t.Helper()
	name := buildOn(t, engine, base, instructions...)
	if onCluster {
		loadIntoCluster(t, name)
	}
	return name
}

// buildOn is imageWith on any engine. Only the Dockerfile is there to COPY.
func buildOn(t *testing.T, api *client.Client, base string, instructions ...string) string {
	t.Helper()
	dockerfile := "FROM docker.io/" + base + "\n" + strings.Join(instructions, "\n")
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	check(t, cmp.Or(w.AddFS(fstest.MapFS{"Dockerfile": {Data: []byte(dockerfile), Mode: 0o644}}), w.Close()))
	name := "docker.io/warmpool-test/derived:" + uuid.NewString()
	imageStore.Lock()
	defer imageStore.Unlock()
	built, err := api.ImageBuild(t.Context(), &files, build.ImageBuildOptions{Tags: []string{name}, NetworkMode: "none", NoCache: true, Remove: true, ForceRemove: true})
	check(t, err)
	defer built.Body.Close()
	log, err := io.ReadAll(built.Body)
	check(t, err)
	if _, err := api.ImageInspect(t.Context(), name); err != nil {
		t.Fatalf("%v, after %s", err, log)
	}
	removeImageWithTest(t, api, name)
	return name
}

// imageStore keeps the tests' builds and removals apart: on Podman, a removal can fail another image's.
var imageStore sync.Mutex

func removeImageWithTest(t *testing.T, api *client.Client, name string) {
	t.Cleanup(func() {
		imageStore.Lock()
		defer imageStore.Unlock()
		_, err := api.ImageRemove(context.Background(), name, image.RemoveOptions{PruneChildren: true})
		check(t, err)
	})
}

func TestDefaultContainerIsHardened(t *testing.T) {
	notOnCluster(t, "Docker's settings; see TestPodIsRestrictedAndGetsItsOptions")
	t.Parallel()
	lease := newLease(t, container.Spec{})
	for script, want := range map[string]string{
		`awk '/^Cap/ { print $2 }' /proc/self/status | uniq`:            "0000000000000000",
		`awk '/^(NoNewPrivs|Seccomp):/ { print $2 }' /proc/self/status`: "1\n2",
		`test $(id -u) -gt 0 && findmnt -no OPTIONS / | cut -d, -f1`:    "ro",
		`grep -Lx down /sys/class/net/*/operstate | cut -d/ -f5`:        "lo",
		`cat /proc/1/environ || echo closed`:                            "closed",
		`echo $PWD $HOME $USER $LANG $OMP_NUM_THREADS`:                  "/workspace /home/warmpool warmpool C.UTF-8 1",
	} {
		wantPrinted(t, lease, script, want)
	}
	found, err := engine.ContainerInspect(t.Context(), lease.ID())
	check(t, err)
	if host := found.HostConfig; host.LogConfig.Type != "none" || host.Memory != container.DefaultMemory || host.MemorySwap != host.Memory {
		t.Errorf("got log %q, memory %d, and %d with swap", host.LogConfig.Type, host.Memory, host.MemorySwap)
	}
}

func TestBoundaryIsWhatWasAskedFor(t *testing.T) {
	t.Parallel()
	config := testConfig(t, pool.Config{Spec: container.Spec{
		User: "123:456", Memory: 96 << 20, CPUs: 0.5, PidsLimit: 40, CapAdd: []string{"cap_chown"}, Network: container.NetworkFull,
	}})
	template, err := container.Prepare(t.Context(), docker.Engine{}, config.Spec, container.Options{})
	check(t, err)
	defer template.Close()
	c, err := template.Start(t.Context())
	check(t, err)
	defer c.Close()
	want := security.Boundary{
		Isolated: true, UID: 123, GID: 456, Capabilities: []string{"CHOWN"}, NoNewPrivileges: true, Seccomp: true,
		ReadOnlyRoot: true, Network: true, Memory: 96 << 20, CPUs: 0.5, Pids: 40, CanKill: true,
	}
	if got := c.Boundary(); !reflect.DeepEqual(got, want) || len(c.Gaps()) > 0 {
		t.Errorf("got %+v with gaps %v, want %+v", got, c.Gaps(), want)
	}
	if res, err := c.Exec(t.Context(), container.Command("test", "-e", "/sys/class/net/eth0")); res.Status != container.StatusOK {
		t.Errorf("a full network has no interface: %v", err)
	}
}

func TestScratchSpaceIsUsable(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		spec         container.Spec
		script, want string
	}{
		"in memory":      {container.Spec{WorkdirSize: 8 << 20, TmpSize: 4 << 20}, "stat -fc %T . ~; df -k --output=size . /tmp | tail -2 | xargs", "tmpfs\ntmpfs\n8192 4096"},
		"on disk":        {container.Spec{Storage: container.StorageDisk, Memory: 64 << 20}, "fallocate -l 80M large && stat -fc %T . ~ | grep -cv tmpfs", "2"},
		"a user by name": {container.Spec{User: "nobody"}, "echo $(id -u):$(id -g) $USER ~", "65534:65534 nobody /nonexistent"},
		"root":           {container.Spec{User: "root"}, "id -u", "0"},
		"a new workdir":  {container.Spec{Workdir: "/a b/c"}, "pwd", "/a b/c"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lease := newLease(t, tt.spec)
			sh(t, lease, `set -e; test -O .; git init -q; git status; for d in . /tmp ~; do mkdir $d/bin; cp /bin/true $d/bin; $d/bin/true; done`)
			wantPrinted(t, lease, tt.script, tt.want)
		})
	}
}

func TestImageGivesItsEnvironmentButStartsNothing(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{
		Image: busyboxWith(t, "ENV A=image B=image C=image LANG=image", `ENTRYPOINT ["false"]`, "HEALTHCHECK CMD false", "USER 0", "WORKDIR /bin"),
		Env:   map[string]string{"B": "spec", "C": "spec", "USER": "spec"},
	})
	cmd := container.Shell("echo $A $B $C $LANG $USER $PWD ${DOCKER_HOST-unset}; test $(id -u) -gt 0")
	cmd.Env = map[string]string{"C": "command"}
	if res := execute(t, lease, cmd); res.Status != container.StatusOK || string(res.Stdout) != "image spec command image spec /bin unset\n" {
		t.Errorf("got %s and %q", res.Status, res.Stdout)
	}
	check(t, lease.WriteFile(t.Context(), "note", []byte("with no bash and no passwd"), 0))
	wantPrinted(t, lease, "echo $C $(cat note)", "spec with no bash and no passwd")
	if onCluster { // which runs no image's health check
		return
	}
	found, err := engine.ContainerInspect(t.Context(), lease.ID())
	check(t, err)
	if health := found.State.Health; health != nil && health.Status != "" { // Podman gives an empty one
		t.Error("the image's health check runs")
	}
}

func TestLoosenedContainerIsNeverReused(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		spec   container.Spec
		script string
	}{
		"writable root": {container.Spec{User: "root", WritableRoot: true, Workdir: "/etc"}, "test -e passwd -a ! -e edit && touch edit"},
		"a capability":  {container.Spec{User: "root", CapAdd: []string{"CHOWN"}}, "mkdir given && chown 7 given"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPool(t, pool.Config{Spec: tt.spec, MaxSize: 1})
			first := acquire(t, p)
			used := first.ID()
			sh(t, first, tt.script)
			first.Release()
			second := acquire(t, p)
			sh(t, second, tt.script)
			if second.ID() == used {
				t.Error("the container was reused")
			}
		})
	}
}

func TestBadSpecNamesItsCause(t *testing.T) {
	t.Parallel()
	for cause, spec := range map[string]container.Spec{
		"Not An Image":            {Image: "Not An Image"},
		"warmpool-test/absent:1":  {Image: "warmpool-test/absent:1"},
		"linux/s390x":             {Platform: "linux/s390x"},
		"no-such-user":            {User: "no-such-user"},
		"no-such-group":           {User: "nobody:no-such-group"},
		"not a folder":            {Workdir: "/etc/passwd"},
		"want one of as, core":    {Ulimits: []container.Ulimit{{Name: "files"}}},
		"drop --user":             {RootAccess: true, User: "nobody"},
		"an IP address":           {Hosts: map[string]string{"db": "there"}},
		"absolute":                {Workdir: "here"},
		"--storage disk":          {WorkdirSize: 1 << 30},
		"at least":                {Memory: 1 << 20},
		"FLY":                     {CapAdd: []string{"FLY"}},
		"1ST":                     {Env: map[string]string{"1ST": ""}},
		"use one of capabilities": {AllowMissing: []string{"pid"}},
		"sideways":                {Network: "sideways"},
	} {
		t.Run(strings.TrimLeft(cause, "-"), func(t *testing.T) {
			p, err := pool.New(t.Context(), testConfig(t, pool.Config{Spec: spec}))
			if err == nil {
				defer p.Close()
			}
			wantErrorNaming(t, err, cause)
		})
	}
}

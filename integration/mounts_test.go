package integration

import (
	"errors"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

func TestMountsAreReadOnlyUnlessAsked(t *testing.T) {
	t.Parallel()
	host := t.TempDir()
	folder := "a,b:c=d"
	if engineKind(t) == "podman" {
		folder = "a b:c=d" // see TestMountPathIsNeverReadAsOptions
	}
	shOnHost(t, host, "mkdir '"+folder+"' work; echo folder > '"+folder+"/f'; echo file > single; chmod -R a+rwX .")
	lease := newLease(t, container.Spec{Image: busybox, Mounts: []container.Mount{
		{Source: filepath.Join(host, folder), Target: "/data"},
		{Source: filepath.Join(host, "single"), Target: "/tmp/single"},
		{Source: filepath.Join(host, "work"), Target: "/workspace", Writable: true},
	}})
	for _, name := range []string{"/data/f", "/data/new", "/tmp/single"} {
		if err := lease.WriteFile(t.Context(), name, nil, 0); !errors.Is(err, syscall.EROFS) {
			t.Errorf("write %s: got %v, want EROFS", name, err)
		}
	}
	sh(t, lease, "cat /data/f /tmp/single > joined")
	if got := shOnHost(t, host, "cat work/joined"); got != "folder\nfile" {
		t.Errorf("the host sees %q", got)
	}
}

// Podman's API cannot carry a comma in a mount's path, so there it is refused.
func TestMountPathIsNeverReadAsOptions(t *testing.T) {
	t.Parallel()
	host := t.TempDir()
	shOnHost(t, host, "mkdir a a,ro=true; touch a/wrong a,ro=true/right; chmod -R a+rX .")
	spec := container.Spec{Mounts: []container.Mount{{Source: filepath.Join(host, "a,ro=true"), Target: "/data"}}}
	if engineKind(t) != "podman" {
		wantPrinted(t, newLease(t, spec), "ls /data", "right")
		return
	}
	p, err := pool.New(t.Context(), testConfig(t, pool.Config{Spec: spec}))
	if err == nil {
		defer p.Close()
	}
	wantErrorNaming(t, err, `takes "," for a separator`)
}

func TestBadMountIsRefused(t *testing.T) {
	host := t.TempDir()
	shOnHost(t, host, "mkdir -p home/.ssh home/project home/project2 private; ln -s ../.ssh home/project/keys")
	t.Setenv("HOME", filepath.Join(host, "home"))
	prepare := func(source, target string, policy security.Policy) error {
		spec := container.Spec{Image: debian, Pull: container.PullNever, Mounts: []container.Mount{{Source: filepath.Join(host, source), Target: target}}}
		template, err := container.Prepare(t.Context(), docker.Engine{}, spec, container.Options{Policy: policy})
		if err != nil {
			return err
		}
		return template.Close()
	}
	onlyProject := security.Policy{AllowMounts: []string{filepath.Join(host, "home/project")}}
	check(t, prepare("home/project", "/data", onlyProject))

	for source, policy := range map[string]security.Policy{
		"absent": {}, ".": {}, "home": {}, "home/.ssh": {}, "home/project/keys": {},
		"home/project2": onlyProject,
		"private":       {DenyMounts: []string{filepath.Join(host, "private/state")}},
	} {
		if err := prepare(source, "/data", policy); !errors.Is(err, security.ErrRefused) {
			t.Errorf("source %s: got %v, want a refusal", source, err)
		}
	}
	shOnHost(t, host, "test ! -e absent")
	for target, cause := range map[string]string{"data": "absolute", "/": "would hide", "/proc/x": "would hide"} {
		wantErrorNaming(t, prepare("home/project", target, security.Policy{}), cause)
	}
}

package integration

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	dockerapi "github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

var claimOwner = driver.Owner{Machine: "host", Folder: `/state/a "b",c=d`, Workspace: "w", Temporary: true}

// startSandbox returns a container with no pool, which is removed with the test.
func startSandbox(t *testing.T, on docker.Engine, spec container.Spec) *sandbox.Container {
	t.Helper()
	notOnCluster(t, "Docker's volumes")
	spec.Image, spec.Pull, spec.Storage = busybox, container.PullNever, cmp.Or(spec.Storage, container.StorageDisk)
	spec.Labels = map[string]string{testLabel: newMark(t)}
	template, err := container.Prepare(t.Context(), on, spec, container.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, template.Close()) })
	c, err := template.Start(t.Context())
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	return (*sandbox.Container)(c)
}

func sandboxSh(t *testing.T, c *sandbox.Container, script string) string {
	t.Helper()
	res, err := (*container.Container)(c).Exec(t.Context(), container.Shell(script))
	check(t, err)
	if res.Status != container.StatusOK {
		t.Fatalf("%s: %s", script, res.Stderr)
	}
	return strings.TrimSpace(string(res.Stdout))
}

// claimedFiles is a retained claim on a few files. At the test's end it is
// released, which must leave nothing.
type claimedFiles struct {
	driver.Claimer
	claim   driver.Claim
	api     *client.Client
	first   *sandbox.Container
	listing string
}

const listClaimedFiles = `id -u; cat f ~/f; stat -c '%u:%g %a %Y' . f ~ ~/f`

func claimFiles(t *testing.T, api *client.Client, c *sandbox.Container) *claimedFiles {
	t.Helper()
	f := &claimedFiles{Claimer: c.Template().Driver().(driver.Claimer), api: api, first: c}
	f.listing = sandboxSh(t, c, "echo work > f; echo home > ~/f; chmod 710 . ~; "+listClaimedFiles)
	var err error
	f.claim, err = c.Claim(t.Context())
	check(t, err)
	t.Cleanup(func() {
		ctx := context.Background()
		check(t, f.Release(ctx, f.claim))
		check(t, f.Release(ctx, f.claim))
		if left := append(f.containers(t), f.volumes(t)...); len(left) > 0 {
			t.Errorf("left after the release: %v", left)
		}
	})
	check(t, f.Retain(t.Context(), f.claim, claimOwner))
	return f
}

func (f *claimedFiles) uuid() string { return strings.TrimPrefix(f.claim.Container, "warmpool-") }

// containers returns the names of the first container and the anchors that exist.
func (f *claimedFiles) containers(t *testing.T) (names []string) {
	t.Helper()
	list, err := f.api.ContainerList(context.Background(), dockerapi.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("name", f.uuid()))})
	check(t, err)
	for _, c := range list {
		names = append(names, strings.TrimPrefix(c.Names[0], "/"))
	}
	return names
}

// volumes returns the claimed volumes and the records that exist.
func (f *claimedFiles) volumes(t *testing.T) (names []string) {
	t.Helper()
	list, err := f.api.VolumeList(context.Background(), volume.ListOptions{})
	check(t, err)
	for _, v := range list.Volumes {
		if strings.Contains(v.Name, f.uuid()) || slices.Contains(slices.Collect(maps.Values(f.claim.Volumes)), v.Name) {
			names = append(names, v.Name)
		}
	}
	return names
}

func (f *claimedFiles) removeAnchor(t *testing.T) {
	t.Helper()
	anchors := slices.DeleteFunc(f.containers(t), func(name string) bool { return name == f.claim.Container })
	if len(anchors) != 1 {
		t.Fatalf("the anchors are %v, want one", anchors)
	}
	check(t, f.api.ContainerRemove(t.Context(), anchors[0], dockerapi.RemoveOptions{}))
}

func (f *claimedFiles) wantOwner(t *testing.T, owner driver.Owner) {
	t.Helper()
	all, err := f.Claims(t.Context())
	check(t, err)
	got := slices.DeleteFunc(all, func(c driver.Claimed) bool { return c.Container != f.claim.Container })
	if want := []driver.Claimed{{Claim: f.claim, Owner: owner}}; !reflect.DeepEqual(got, want) {
		t.Errorf("the engine has %+v, want %+v", got, want)
	}
}

// wantIntact starts a container on the files, looks at them, and removes it.
func (f *claimedFiles) wantIntact(t *testing.T, template *sandbox.Template) {
	t.Helper()
	c, err := template.StartOn(t.Context(), f.claim)
	check(t, err)
	defer func() { check(t, c.Close()) }()
	wantText(t, "the files", sandboxSh(t, c, listClaimedFiles), f.listing)
	if got, err := c.Claim(t.Context()); err != nil || !reflect.DeepEqual(got, f.claim) {
		t.Errorf("its claim is %+v (%v), want %+v", got, err, f.claim)
	}
}

func TestClaimedFilesOutliveTheirContainers(t *testing.T) {
	t.Parallel()
	f := claimFiles(t, engine, startSandbox(t, docker.Engine{}, container.Spec{User: "1234:567"}))
	ctx, template := t.Context(), f.first.Template()
	f.wantOwner(t, claimOwner)
	check(t, engine.ContainerKill(ctx, f.first.ID(), "KILL"))
	eventually(t, "the engine has removed it", func() bool { return !exists(t, f.first.ID()) })
	_, err := template.Attach(ctx, f.first.ID(), template.Blueprint().Layout())
	wantErrorIs(t, "Attach", err, driver.ErrStopped)

	second, err := template.StartOn(ctx, f.claim)
	check(t, err)
	check(t, removeOutside(ctx, second.ID()))
	second.Detach()

	moved := claimOwner
	moved.Folder = "/moved"
	check(t, f.Retain(ctx, f.claim, moved))
	check(t, f.Retain(ctx, f.claim, moved))
	f.wantOwner(t, moved)

	other := startSandbox(t, docker.Engine{}, container.Spec{Storage: container.StorageMemory, Workdir: "/elsewhere"})
	f.wantIntact(t, other.Template())

	last, err := template.StartOn(ctx, f.claim) // for the release to remove
	check(t, err)
	check(t, last.Persist(ctx, -1, -1))
	last.Detach()
}

func TestClaimedFilesOutliveARestartAndAPruneWithNoAnchor(t *testing.T) {
	t.Parallel()
	e, ctx := newPrivateEngine(t, "busybox"), t.Context()
	f := claimFiles(t, e.api, startSandbox(t, docker.Engine{Host: e.host}, container.Spec{}))
	template := f.first.Template()
	e.control(t, "restart")
	check(t, f.first.Close())
	_, err := e.api.VolumesPrune(ctx, filters.NewArgs())
	check(t, err)
	f.wantIntact(t, template)

	f.removeAnchor(t)
	_, err = container.Prune(ctx, docker.Engine{Host: e.host})
	check(t, err)
	f.wantIntact(t, template)
	killed, err := template.StartOn(ctx, f.claim)
	check(t, err)
	check(t, e.api.ContainerKill(ctx, killed.ID(), "KILL"))
	<-killed.Done()
	_, err = container.Prune(ctx, docker.Engine{Host: e.host})
	check(t, errors.Join(err, killed.Close()))

	check(t, f.Retain(ctx, f.claim, claimOwner))
	_, err = e.api.VolumesPrune(ctx, filters.NewArgs())
	check(t, err)
	f.wantOwner(t, claimOwner)
	f.wantIntact(t, template)
}

func TestPruneSparesAClaimsFirstContainer(t *testing.T) {
	t.Parallel()
	lasting := changing(func(host *dockerapi.HostConfig) { host.AutoRemove = false })
	e := lasting.engine(t)
	f := claimFiles(t, engine, startSandbox(t, e, container.Spec{Storage: container.StorageMemory}))
	if len(f.claim.Volumes) > 0 {
		t.Errorf("it claims %v, though its files are in memory", f.claim.Volumes)
	}
	f.removeAnchor(t)
	check(t, engine.ContainerKill(t.Context(), f.first.ID(), "KILL"))
	<-f.first.Done()
	_, err := f.first.Template().Driver().Prune(t.Context())
	check(t, err)
	if !exists(t, f.first.ID()) {
		t.Error("it was pruned")
	}
	_, err = f.first.Template().StartOn(t.Context(), f.claim)
	wantErrorIs(t, "StartOn", err, driver.ErrFilesGone)
}

func TestAMissingVolumeIsNeverMadeAnew(t *testing.T) {
	t.Parallel()
	proxy := newFaultProxy(t)
	for name, use := range map[string]func(*claimedFiles) error{
		"Retain": func(f *claimedFiles) error { return f.Retain(t.Context(), f.claim, claimOwner) },
		"StartOn": func(f *claimedFiles) error {
			_, err := f.first.Template().StartOn(t.Context(), f.claim)
			return err
		},
	} {
		f := claimFiles(t, engine, startSandbox(t, proxy.engine, container.Spec{}))
		check(t, f.first.Close())
		f.removeAnchor(t)
		workdir, home := f.claim.Volumes[driver.RoleWorkdir], f.claim.Volumes[driver.RoleHome]
		proxy.before("/containers/create", func() { _ = engine.VolumeRemove(t.Context(), workdir, false) })
		for _, when := range []string{" as the volume goes", " after that"} {
			wantErrorIs(t, name+when, use(f), driver.ErrFilesGone)
			if _, err := engine.VolumeInspect(t.Context(), workdir); !errdefs.IsNotFound(err) {
				t.Errorf("%s: an empty volume took its name (%v)", name+when, err)
			}
			if !slices.Contains(f.volumes(t), home) {
				t.Errorf("%s: the other volume is gone too", name+when)
			}
		}
	}
}

func TestAClaimIsRefusedWhereItDoesNotFit(t *testing.T) {
	t.Parallel()
	f := claimFiles(t, engine, startSandbox(t, docker.Engine{}, container.Spec{}))
	mounted := startSandbox(t, docker.Engine{}, container.Spec{Mounts: []container.Mount{{Source: openFolder(t, "text"), Target: "/workspace"}}})
	_, err := mounted.Template().StartOn(t.Context(), f.claim)
	wantErrorNaming(t, err, "its workdir has no folder")

	homeOnly, err := mounted.Claim(t.Context())
	check(t, err)
	_, err = f.first.Template().StartOn(t.Context(), homeOnly)
	wantErrorNaming(t, err, "had no workdir")

	damaged := driver.Claim{Container: f.claim.Container, Volumes: map[string]string{driver.RoleHome: "database"}}
	wantErrorNaming(t, f.Release(t.Context(), damaged), "no volume of warmpool's")
}

func TestAPausedContainerIsAttachedOnceItRuns(t *testing.T) {
	t.Parallel()
	c := startSandbox(t, docker.Engine{}, container.Spec{Storage: container.StorageMemory})
	ctx, d := t.Context(), c.Template().Driver()
	hasHost := func() bool {
		has, err := d.(driver.HostDetector).HasHost(ctx, c.ID())
		check(t, err)
		return has
	}
	check(t, c.Persist(ctx, -1, -1))
	if !hasHost() {
		t.Error("its host was not found")
	}
	sandboxSh(t, c, "echo intact > f")
	c.Detach()
	eventually(t, "it has no host", func() bool { return !hasHost() })

	check(t, engine.ContainerPause(ctx, c.ID()))
	if _, err := c.Template().Attach(ctx, c.ID(), c.Blueprint().Layout()); !errors.Is(err, driver.ErrPaused) || errors.Is(err, driver.ErrStopped) {
		t.Errorf("Attach: got %v, want it paused and not stopped", err)
	}
	check(t, d.(driver.Unpauser).Unpause(ctx, c.ID()))
	check(t, d.(driver.Unpauser).Unpause(ctx, c.ID()))
	again, err := c.Template().Attach(ctx, c.ID(), c.Blueprint().Layout())
	check(t, err)
	wantText(t, "the file", sandboxSh(t, again, "cat f"), "intact")
	check(t, again.Close())
	if hasHost() {
		t.Error("it is gone, yet has a host")
	}
}

func TestAClaimOnRootlessPodmanRemembersItsIDs(t *testing.T) {
	t.Parallel()
	onlyOn(t, "podman-new")
	e := startEngine(t, "podman-rootless", "", "busybox")
	plain := container.Spec{AllowMissing: []string{"memory", "swap", "cpus", "pids"}}
	mounted := plain
	mounted.Mounts = []container.Mount{{Source: openFolder(t, "text"), Target: "/data"}}
	a := claimFiles(t, e.api, startSandbox(t, docker.Engine{Host: e.host}, plain))
	b := claimFiles(t, e.api, startSandbox(t, docker.Engine{Host: e.host}, mounted))
	if a.claim.KeepID || !b.claim.KeepID {
		t.Errorf("KeepID is %v with no mount, and %v with one", a.claim.KeepID, b.claim.KeepID)
	}
	a.wantIntact(t, b.first.Template())
	b.wantIntact(t, a.first.Template())
}

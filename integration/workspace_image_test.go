package integration

import (
	"context"
	"errors"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
	"github.com/google/uuid"

	"github.com/warmpool/warmpool/pool"
)

// tagBusybox returns a new name for that image, which lasts until untag or the test's end.
func tagBusybox(t *testing.T) (name string, untag func()) {
	t.Helper()
	name = "docker.io/warmpool-test/tagged:" + uuid.NewString()
	imageStore.Lock()
	defer imageStore.Unlock()
	check(t, engine.ImageTag(t.Context(), busybox, name))
	untag = func() {
		imageStore.Lock()
		defer imageStore.Unlock()
		if _, err := engine.ImageRemove(context.Background(), name, image.RemoveOptions{}); !errdefs.IsNotFound(err) {
			check(t, err)
		}
	}
	t.Cleanup(untag)
	return name, untag
}

func TestAWorkspaceComesBackInItsOwnImageOrSaysWhatItRunsIn(t *testing.T) {
	t.Parallel()
	own, untag := busybox, func() {}
	if !onCluster {
		own, untag = tagBusybox(t)
	}
	config := managerConfig(t, pool.ManagerConfig{})
	m := openManager(t, withDefaultPool(config, func(p *pool.Config) { p.Spec.Image = own }))
	w := takeWorkspace(t, m, "w")
	wsh(t, w, "echo mine > f")
	check(t, errors.Join(w.Stop(t.Context()), m.Close()))

	wantImage := func(t *testing.T, config pool.ManagerConfig, want string, notice ...string) {
		m := openManager(t, config)
		w := takeWorkspace(t, m, "w")
		wantText(t, "its file and its image", wsh(t, w, "cat f; if [ -e /etc/debian_version ]; then echo "+debian+"; else echo "+own+"; fi"), "mine\n"+want)
		wantText(t, "the image that is listed", w.Info().Image, want)
		wantNotice(t, w, notice...)
		check(t, errors.Join(w.Stop(t.Context()), m.Close()))
	}
	t.Run("no longer allowed", func(t *testing.T) {
		wantImage(t, withDefaultPool(config, func(p *pool.Config) { p.Policy.AllowImages = []string{debian} }), debian, "runs in "+debian, own)
	})
	t.Run("no longer the default", func(t *testing.T) { wantImage(t, config, own) })
	t.Run("gone", func(t *testing.T) {
		notOnCluster(t, "the removal of an image")
		untag()
		wantImage(t, config, debian, "runs in "+debian, own)
	})
}

package integration

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	dockerapi "github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"

	"github.com/warmpool/warmpool/internal/workspace/store"
)

// This file looks at what a state folder has claimed, which carries no testLabel.

// newStateDir returns an empty state folder. The test fails if a claim of that
// folder is left on the suite's engine at its end.
func newStateDir(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() {
		if left := claimsOf(t, engine, dir); !left.empty() {
			t.Errorf("claims were left behind: %+v", left)
			left.remove(t, engine)
		}
	})
	return dir
}

// folderClaims names the anchors, the volumes that record claims, and the volumes that those name.
type folderClaims struct{ anchors, records, files []string }

func (c folderClaims) empty() bool { return len(c.anchors)+len(c.records) == 0 }

func claimsOf(t testing.TB, api *client.Client, stateDir string) (claims folderClaims) {
	t.Helper()
	if onCluster {
		return claims
	}
	ctx, ours := context.Background(), filters.NewArgs(filters.Arg("label", "warmpool.claim.folder="+store.Resolve(stateDir)))
	anchors, err := api.ContainerList(ctx, dockerapi.ListOptions{All: true, Filters: ours})
	check(t, err)
	for _, anchor := range anchors {
		claims.anchors = append(claims.anchors, anchor.ID)
	}
	records, err := api.VolumeList(ctx, volume.ListOptions{Filters: ours})
	check(t, err)
	for _, record := range records.Volumes {
		claims.records = append(claims.records, record.Name)
		for key, name := range record.Labels {
			if strings.HasPrefix(key, "warmpool.claim.volume.") {
				claims.files = append(claims.files, name)
			}
		}
	}
	return claims
}

// remove takes it all away as an operator might. No other container may hold the files.
func (c folderClaims) remove(t testing.TB, api *client.Client) {
	t.Helper()
	ctx := context.Background()
	for _, id := range c.anchors {
		check(t, api.ContainerRemove(ctx, id, dockerapi.RemoveOptions{Force: true}))
	}
	for _, names := range [][]string{c.files, c.records} {
		for _, name := range names {
			eventually(t, "the volume "+name+" is removed", func() bool { // Docker lets go of it after its container is gone
				err := api.VolumeRemove(ctx, name, false)
				return err == nil || errdefs.IsNotFound(err)
			})
		}
	}
}

// wantEmpty checks that the engine has no container, and no volume but the guest's own.
func (e *privateEngine) wantEmpty(t *testing.T) {
	t.Helper()
	volumes := slices.DeleteFunc(e.volumes(t), func(name string) bool { return strings.HasPrefix(name, "warmpool-guest-") })
	if containers := e.containers(t); len(containers)+len(volumes) > 0 {
		t.Errorf("the engine still has the containers %+v and the volumes %v", containers, volumes)
	}
}

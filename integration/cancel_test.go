package integration

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/containerd/errdefs"
	dockerapi "github.com/docker/docker/api/types/container"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// throttle gives a running container a percentage of one processor.
func throttle(t *testing.T, id string, percent int64) {
	t.Helper()
	_, err := engine.ContainerUpdate(t.Context(), id, dockerapi.UpdateConfig{Resources: dockerapi.Resources{NanoCPUs: percent * 1e7}})
	if errdefs.IsNotFound(err) && engineKind(t) == "podman" {
		t.Skip("Podman 4 cannot change a container's limits through this API")
	}
	check(t, err)
}

func TestACancelledRemoveAllStopsAndSparesTheContainer(t *testing.T) {
	notOnCluster(t, "a change of the CPU limit")
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 1, Spec: container.Spec{Storage: container.StorageDisk}})
	lease := acquire(t, p)
	id := lease.ID()
	sh(t, lease, "mkdir -p big/0; (cd big/0; seq 2000 | xargs touch); for i in $(seq 20); do cp -al big/0 big/$i; done")
	before, err := lease.Stat(t.Context(), "big")
	check(t, err)
	throttle(t, id, 1)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	removed := make(chan error, 1)
	go func() { removed <- lease.RemoveAll(ctx, "big") }()
	eventually(t, "the removal has begun", func() bool {
		now, err := lease.Stat(t.Context(), "big")
		check(t, err)
		return !now.ModTime().Equal(before.ModTime())
	})
	cancel()
	wantError(t, "the removal", <-removed, context.Canceled)

	throttle(t, id, 100)
	sh(t, lease, "test -d big")
	lease.Release()
	wantText(t, "the next lease's container", acquire(t, p).ID(), id)
}

var errDropped = errors.New("dropped")

type stallingWriter func()

func (stall stallingWriter) Write([]byte) (int, error) {
	stall()
	return 0, errDropped
}

// dropDownloads starts 100 downloads. Once all have begun, it calls meanwhile, and fails their writers.
func dropDownloads(t *testing.T, meanwhile func(), download func(i int, w io.Writer) error) {
	t.Helper()
	var begun, ended sync.WaitGroup
	defer ended.Wait()
	drop := make(chan struct{})
	defer close(drop)
	for i := range 100 {
		begun.Add(1)
		ended.Go(func() {
			stall := sync.OnceFunc(func() { begun.Done(); <-drop })
			defer stall()
			wantError(t, "a download", download(i, stallingWriter(stall)), errDropped)
		})
	}
	begun.Wait()
	meanwhile()
}

func TestDroppedDownloadsSpareASlowContainer(t *testing.T) {
	notOnCluster(t, "a change of the CPU limit")
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 1})
	lease := acquire(t, p)
	id := lease.ID()
	sh(t, lease, "truncate -s 100M big")
	dropDownloads(t, func() { throttle(t, id, 5) }, func(_ int, w io.Writer) error { return lease.ReadTo(t.Context(), "big", w) })
	throttle(t, id, 100)
	sh(t, lease, "test -s big")
}

func TestDroppedUploadsSpareASmallContainer(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 1, Spec: container.Spec{Memory: 64 << 20, Storage: container.StorageDisk}})
	lease := acquire(t, p)
	id := lease.ID()
	sh(t, lease, "echo old > f")
	var uploads sync.WaitGroup
	for range 100 {
		uploads.Go(func() {
			in := io.MultiReader(io.LimitReader(rand.Reader, 2<<20), iotest.ErrReader(errDropped))
			wantError(t, "an upload", lease.WriteFrom(t.Context(), "f", in, 0), errDropped)
		})
	}
	uploads.Wait()
	wantText(t, "its files", sh(t, lease, "ls -A; cat f"), "f\nold")
	lease.Release()
	wantText(t, "the next lease's container", acquire(t, p).ID(), id)
}

func TestDroppedConnectionsSpareTheWorkspace(t *testing.T) {
	notOnCluster(t, "a change of the CPU limit")
	t.Parallel()
	s := startKillableServer(t)
	s.create("w")
	s.sh("w", "mkdir d; truncate -s 100M d/big; echo unsaved > /tmp/f")
	id := marked(t, s.mark)[0].ID
	dropDownloads(t, func() { throttle(t, id, 2) }, func(i int, w io.Writer) error {
		response, err := s.request(t.Context(), http.MethodGet, "/v1/workspaces/w/"+[]string{"file?path=d/big", "tar?path=d"}[i%2], "")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(w, response.Body)
		return err
	})
	wantText(t, "a file outside any save", s.sh("w", "cat /tmp/f"), "unsaved")
	throttle(t, id, 100)
}

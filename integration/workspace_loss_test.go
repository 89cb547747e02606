package integration

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	dockerapi "github.com/docker/docker/api/types/container"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
)

// This file is about a workspace whose container has died.

const (
	readBoth = "cat f ~/f"
	// What readBoth prints after writeUnsaved, and after a return to the save.
	bothUnsaved, bothSaved = "unsaved\nunsaved", "saved\nsaved"
)

// writeUnsaved leaves a file in the workdir and one in HOME newer than their save.
func writeUnsaved(t *testing.T, w *pool.Workspace) {
	t.Helper()
	wsh(t, w, "echo saved | tee f ~/f")
	check(t, w.Checkpoint(t.Context()))
	wsh(t, w, "echo unsaved | tee f ~/f")
}

// wantLostUntilResumed follows writeUnsaved.
func wantLostUntilResumed(t *testing.T, w *pool.Workspace) {
	t.Helper()
	_, err := w.Exec(t.Context(), container.Command("true"))
	if lost, ok := errors.AsType[*pool.LostError](err); !ok || lost.SavedAt.IsZero() || !strings.Contains(err.Error(), "warmpool resume "+w.Name()) {
		t.Fatalf("the loss is not reported: %v", err)
	}
	wantErrorIs(t, "a command", err, container.ErrLost, container.ErrNotRun)
	wantState(t, w, pool.StateLost)
	check(t, w.Resume(t.Context()))
	wantText(t, "the files after Resume", wsh(t, w, readBoth), bothSaved)
}

func TestFilesOnDiskOutliveTheirContainerAndThoseInMemoryAreLost(t *testing.T) {
	t.Parallel()
	e, ctx := newPrivateEngine(t, "busybox"), t.Context()
	config := managerConfig(t, pool.ManagerConfig{MaxSize: 2, QuietTime: noAutosave, Pools: busyboxPools(docker.Engine{Host: e.host})})
	m := openManager(t, config)
	disk, memory := takeWorkspace(t, m, "disk"), workspaceWith(t, m, "memory", pool.WorkspaceOptions{Pool: inMemory})
	prune := func(t *testing.T) {
		cmd := exec.Command(cliBinary(t), "prune")
		cmd.Env = append(os.Environ(), "DOCKER_HOST="+e.host)
		cliOutput(t, cmd, "", 0)
	}

	// The first fault hits a container from the pool, and the others one that was started on its files.
	for _, fault := range []string{"restart", "kill", "rm -f"} {
		t.Run(fault, func(t *testing.T) {
			var calls []<-chan error
			for _, w := range m.Workspaces() {
				writeUnsaved(t, w)
				w.Notice()
				calls = append(calls, execSleeper(ctx, t, w))
			}
			before := disk.Info().ContainerID
			for _, id := range []string{before, memory.Info().ContainerID} {
				switch fault {
				case "kill":
					check(t, e.api.ContainerKill(ctx, id, "KILL"))
				case "rm -f":
					check(t, e.api.ContainerRemove(ctx, id, dockerapi.RemoveOptions{Force: true}))
				}
			}
			if fault == "restart" {
				e.control(t, "restart")
			}
			for _, ended := range calls {
				if err := <-ended; err != nil { // or else the guest saw it killed first
					wantError(t, "the command", err, container.ErrUnknownOutcome)
				}
			}
			prune(t)

			wantText(t, "the files on disk", wsh(t, disk, readBoth), bothUnsaved)
			if fault == "restart" && e.kind == "podman" { // its containers outlast its service
				wantText(t, "the files in memory", wsh(t, memory, readBoth), bothUnsaved)
				return
			}
			wantNotice(t, disk, "new container", "intact", "/tmp")
			if info := disk.Info(); info.State != pool.StateRunning || info.ContainerID == before {
				t.Errorf("got %+v, want it running in a new container", info)
			}
			wantLostUntilResumed(t, memory)
		})
	}

	check(t, errors.Join(memory.Delete(ctx), disk.Stop(ctx)))
	runJob(t, defaultPool(t, m))
	check(t, m.Close())
	e.wantEmpty(t)
}

func TestFilesOutliveAContainerThatDiesWithNoManager(t *testing.T) {
	notOnCluster(t, "files that outlive a pod")
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{Pools: busyboxPool(pool.Config{})})
	m := openManager(t, config)
	id := takeWorkspace(t, m, "w").Info().ContainerID
	check(t, m.Close())
	execOutside(t, id, "echo unsaved > /workspace/f")
	check(t, removeOutside(t.Context(), id))

	w := takeWorkspace(t, openManager(t, config), "w")
	wantText(t, "the file", wsh(t, w, "cat f"), "unsaved")
	wantNotice(t, w, "/tmp")
}

func TestFilesOfADeadContainerAreSavedWithNoCall(t *testing.T) {
	notOnCluster(t, "files that outlive a pod")
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{QuietTime: -1, Pools: busyboxPool(pool.Config{})})
	w := takeWorkspace(t, openManager(t, config), "w")
	writeUnsaved(t, w)
	check(t, engine.ContainerKill(t.Context(), w.Info().ContainerID, "KILL"))
	eventually(t, "the engine has nothing of it", func() bool { return claimsOf(t, engine, config.StateDir).empty() })
	wantState(t, w, pool.StateStopped)
	wantText(t, "the files", wsh(t, w, readBoth), bothUnsaved)
}

func TestAWorkspaceWhoseVolumesWereRemovedIsLost(t *testing.T) {
	notOnCluster(t, "Docker's volumes")
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{QuietTime: noAutosave, Pools: busyboxPool(pool.Config{})})
	w := takeWorkspace(t, openManager(t, config), "w")
	writeUnsaved(t, w)
	check(t, engine.ContainerKill(t.Context(), w.Info().ContainerID, "KILL"))
	awaitState(t, w, pool.StateStopped)
	claimsOf(t, engine, config.StateDir).remove(t, engine)
	wantLostUntilResumed(t, w)
}

func TestLossIsRememberedByTheNextManager(t *testing.T) {
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{Pools: map[string]pool.Config{pool.DefaultPool: {Spec: container.Spec{Storage: container.StorageMemory}}}})
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	wsh(t, w, "echo saved > f")
	check(t, m.Close())
	check(t, removeOutside(t.Context(), w.Info().ContainerID))

	m = openManager(t, config)
	_, err := m.Workspace(t.Context(), "w", pool.WorkspaceOptions{})
	wantError(t, "asking for it", err, container.ErrLost)
	w, err = m.Lookup("w")
	check(t, errors.Join(err, w.Resume(t.Context())))
	wantText(t, "the file", wsh(t, w, "cat f"), "saved")
}

package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

// inventory prints all that a save promises to keep.
const inventory = `cd /workspace; find . ~ -mindepth 1 \( -type d -printf '%p %m\n' -o -type l -printf '%p %l\n' -o -printf '%p %m %s %n %Ts\n' \) | sort`

func TestIdleWorkspaceComesBackWithItsFiles(t *testing.T) {
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{})
	w, err := m.Workspace(t.Context(), "agent", pool.WorkspaceOptions{IdleTimeout: time.Second, Env: map[string]string{"ROLE": "builder"}})
	check(t, err)
	before := wsh(t, w, `
		mkdir -p src/empty locked && echo text > 'src/a b' && ln 'src/a b' hard && ln -s /etc/passwd outside && ln -s nowhere dangling
		echo x > locked/secret && chmod 400 locked/secret && chmod 500 locked && touch -d 2001-02-03 hard && echo gone > /tmp/scratch
		python3 -m venv --without-pip ~/venv
		mkdir -p ~/.local/bin && printf '#!/bin/sh\necho tool ran\n' > ~/.local/bin/tool && chmod 750 ~/.local/bin/tool
		`+inventory)
	first := w.Info().ContainerID

	awaitState(t, w, pool.StateStopped)
	eventually(t, "its container is gone", func() bool { return !exists(t, first) })
	wantText(t, "the files", wsh(t, w, inventory), before)
	if notice := w.Notice(); !strings.Contains(notice, "/tmp") || w.Notice() != "" {
		t.Errorf("want one notice of what did not survive, got %q", notice)
	}
	wantText(t, "what was installed", wsh(t, w, `~/.local/bin/tool; ~/venv/bin/python -c 'print(1)'; ls /tmp; echo $ROLE`), "tool ran\n1\nbuilder")
}

func TestOneNameIsOneWorkspace(t *testing.T) {
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{})
	var callers errgroup.Group
	for i := range 8 {
		callers.Go(func() error {
			w, err := m.Workspace(t.Context(), "team", pool.WorkspaceOptions{})
			if err != nil {
				return err
			}
			return w.WriteFile(t.Context(), fmt.Sprint(i), nil, 0o644)
		})
	}
	check(t, callers.Wait())
	wantText(t, "files", wsh(t, takeWorkspace(t, m, "team"), "ls | wc -l"), "8")

	_, err := m.Workspace(t.Context(), "team", pool.WorkspaceOptions{Image: busybox})
	wantError(t, "another image", err, pool.ErrExists)
	_, err = m.Workspace(t.Context(), "../up", pool.WorkspaceOptions{})
	wantError(t, "a path as a name", err, pool.ErrInvalid)
	_, err = m.Workspace(t.Context(), "other", pool.WorkspaceOptions{Image: busybox})
	wantError(t, "an image that is not allowed", err, security.ErrRefused)

	w := takeWorkspace(t, m, "team")
	check(t, w.Delete(t.Context()))
	wantError(t, "a call after Delete", w.KeepAlive(t.Context()), pool.ErrNotFound)
	wantText(t, "the name's next workspace", wsh(t, takeWorkspace(t, m, "team"), "ls"), "")
}

func TestLifetimeStopsABusyWorkspace(t *testing.T) {
	t.Parallel()
	w, err := newManager(t, pool.ManagerConfig{}).Workspace(t.Context(), "w", pool.WorkspaceOptions{MaxLifetime: 3 * time.Second})
	check(t, err)
	_, err = w.Exec(t.Context(), container.Shell("echo kept > f; sleep 300"))
	wantError(t, "the call in progress", err, pool.ErrStopped)
	wantText(t, "the file", wsh(t, w, "cat f"), "kept")
}

func TestSnapshotAndForkAreIndependentCopies(t *testing.T) {
	t.Parallel()
	config := pool.ManagerConfig{MaxSize: 4, MaxWorkspaces: 3, MaxSnapshots: 1}
	m := newManager(t, config)
	w := takeWorkspace(t, m, "origin")
	wsh(t, w, "echo 1 > f; echo 1 > ~/h")
	_, err := w.Snapshot(t.Context(), "one")
	check(t, err)
	_, err = w.Snapshot(t.Context(), "one")
	wantError(t, "a taken name", err, pool.ErrExists)

	wsh(t, w, "echo 2 > f")
	fork, err := w.Fork(t.Context(), "fork")
	check(t, err)
	wsh(t, w, "echo 3 > f; rm ~/h")
	check(t, w.Stop(t.Context()))
	restored, err := m.Workspace(t.Context(), "restored", pool.WorkspaceOptions{From: "one"})
	check(t, err)
	_, err = w.Fork(t.Context(), "fourth")
	wantError(t, "past MaxWorkspaces", err, pool.ErrLimit)
	_, err = w.Snapshot(t.Context(), "two")
	wantError(t, "past MaxSnapshots", err, pool.ErrLimit)

	check(t, m.DeleteSnapshot("one"))
	check(t, restored.Stop(t.Context()))
	wantText(t, "from the snapshot", wsh(t, restored, "cat f ~/h"), "1\n1")
	wantText(t, "the fork", wsh(t, fork, "cat f ~/h"), "2\n1")
	wantText(t, "the origin", wsh(t, w, "cat f; ls ~"), "3")
}

func TestMountedWorkdirKeepsTheHostsEdits(t *testing.T) {
	t.Parallel()
	project, data := t.TempDir(), t.TempDir()
	check(t, errors.Join(os.Chmod(project, 0o777), os.Chmod(data, 0o777)))
	m := newManager(t, pool.ManagerConfig{Pools: map[string]pool.Config{
		pool.DefaultPool: {Spec: container.Spec{Mounts: []container.Mount{{Source: project, Target: "/workspace", Writable: true}}}},
		"below":          {Spec: container.Spec{Mounts: []container.Mount{{Source: data, Target: "/workspace/data", Writable: true}}}},
	}})
	for poolName, place := range map[string][2]string{pool.DefaultPool: {project, "."}, "below": {data, "data"}} {
		host, inside := place[0], place[1]
		w, err := m.Workspace(t.Context(), poolName, pool.WorkspaceOptions{Pool: poolName})
		check(t, err)
		wsh(t, w, "echo home > ~/h; cd "+inside+"; echo agent > edited; echo agent > deleted; chmod 666 *")
		check(t, w.Stop(t.Context()))

		check(t, errors.Join(os.WriteFile(filepath.Join(host, "edited"), []byte("host\n"), 0o666), os.Remove(filepath.Join(host, "deleted"))))
		wantText(t, poolName, wsh(t, w, "cat ~/h; cd "+inside+"; ls; cat edited"), "home\nedited\nhost")
	}
	_, err := takeWorkspace(t, m, pool.DefaultPool).Fork(t.Context(), "copy")
	wantError(t, "a fork of a mounted workdir", err, pool.ErrInvalid)
}

func TestTheQuietestWorkspaceIsEvicted(t *testing.T) {
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{
		MaxSize: 3, AllowImages: []string{"warmpool-test/*"},
		Pools: map[string]pool.Config{pool.DefaultPool: {AcquireTimeout: 5 * time.Second}},
	})
	busy, older, newer := takeWorkspace(t, m, "busy"), takeWorkspace(t, m, "older"), takeWorkspace(t, m, "newer")
	_, err := busy.Start(t.Context(), container.Command("sleep", "300"))
	check(t, err)
	wsh(t, older, "echo older > f")
	wsh(t, newer, "true")

	other, err := m.Workspace(t.Context(), "other", pool.WorkspaceOptions{Image: busybox})
	check(t, err)
	wantText(t, "the states", fmt.Sprint(busy.Info().State, " ", older.Info().State, " ", newer.Info().State), "running stopped running")

	for _, w := range []*pool.Workspace{newer, other} {
		_, err := w.Start(t.Context(), container.Command("sleep", "300"))
		check(t, err)
	}
	wantError(t, "with every workspace busy", older.KeepAlive(t.Context()), pool.ErrExhausted)
	check(t, other.Stop(t.Context()))
	wantText(t, "the evicted workspace's file", wsh(t, older, "cat f"), "older")
}

package integration

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/pool"
)

// testdata/state-v1 is what a release wrote. It must never be changed, and every
// later release must pass this test.
func TestStateFolderOfVersion1Opens(t *testing.T) {
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{AllowImages: []string{busybox}})
	check(t, os.CopyFS(config.StateDir, os.DirFS("testdata/state-v1")))
	m := openManager(t, config)

	w := takeWorkspace(t, m, "agent")
	if info := w.Info(); info.IdleTimeout != time.Hour || info.MaxLifetime >= 0 {
		t.Errorf("its timeouts were lost: %+v", info)
	}
	wantText(t, "its files", wsh(t, w, `cat soft later ~/.profile; stat -c '%a %h %Y' hard; readlink soft; ls -d src/empty`),
		"first\nlater\nhome\n750 2 1000000000\nsrc/a b\nsrc/empty")
	res, err := w.ExecShell(t.Context(), container.Shell(`echo $PWD $ROLE $MODE ${LANG-unset}`))
	check(t, err)
	wantText(t, "its shell", string(res.Stdout), "/workspace/src builder debug unset\n")

	wantText(t, "a workspace of another image", wsh(t, takeWorkspace(t, m, "small"), "cat f; test -e /bin/busybox"), "small")
	w, err = m.Workspace(t.Context(), "new", pool.WorkspaceOptions{From: "base"})
	check(t, err)
	wantText(t, "the snapshot", wsh(t, w, "ls"), "hard\nsoft\nsrc")
}

// agedEngine is a real engine on which one container's guest claims protocol 1.
type agedEngine struct {
	driver.Driver
	aged string
}

func (e agedEngine) Open(ctx context.Context) (_ driver.Driver, err error) {
	e.Driver, err = docker.Engine{}.Open(ctx)
	return e, err
}

func (e agedEngine) Dial(ctx context.Context, id, user string) (io.ReadWriteCloser, error) {
	conn, err := e.Driver.Dial(ctx, id, user)
	if err != nil || id != e.aged {
		return conn, err
	}
	return &agedGreeting{ReadWriteCloser: conn}, nil
}

type agedGreeting struct {
	io.ReadWriteCloser
	greeted bool
}

func (c *agedGreeting) Read(p []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(p)
	if !c.greeted {
		c.greeted = true
		copy(p, bytes.Replace(p[:n], fmt.Append(nil, wire.Version), []byte("1"), 1))
	}
	return n, err
}

func TestGuestOfProtocol1IsSavedAndReplaced(t *testing.T) {
	notOnCluster(t, "a wrapper of Docker's driver")
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{})
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	_, err := w.Start(t.Context(), container.Shell(`until [ -e /tmp/go ]; do sleep 0.05; done; echo unsaved > f`))
	check(t, err)
	_, err = w.ExecShell(t.Context(), container.Shell("mkdir app; cd app; export MODE=debug"))
	check(t, err)
	check(t, m.Close())
	old := w.Info().ContainerID
	execOutside(t, old, "touch /tmp/go; until [ -s /workspace/f ]; do sleep 0.05; done")

	p := config.Pools[pool.DefaultPool]
	p.Engine = agedEngine{aged: old}
	config.Pools[pool.DefaultPool] = p
	w = takeWorkspace(t, openManager(t, config), "w")
	wantText(t, "a file that only the old container had", wsh(t, w, "cat f"), "unsaved")
	wantText(t, "its shell", workspaceShell(t, w, "sh").must(t, "echo $PWD $MODE"), "/workspace/app debug")
	if w.Info().ContainerID == old {
		t.Error("the old guest is still in use")
	}
}

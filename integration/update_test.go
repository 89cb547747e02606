package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

func TestManagerShutdownLetsACommandFinishAndSavesItsFiles(t *testing.T) {
	t.Parallel()
	ctx, config := t.Context(), managerConfig(t, pool.ManagerConfig{})
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	writer := spawnUntilUp(ctx, t, w, "printf half > f; echo up; read rest; printf $rest >> f", 0)
	server := startProcess(t, w, hang)
	go func() { _, _ = w.Wait(ctx, server) }() // which holds up nothing
	lease := acquire(t, defaultPool(t, m))

	closed := make(chan error)
	go func() { closed <- m.Shutdown(ctx) }()
	eventually(t, "new calls are refused", func() bool { _, err := w.Stat(ctx, "f"); return err != nil })
	_, err := w.Exec(ctx, container.Command("true"))
	wantError(t, "a new command", err, pool.ErrClosed)
	wantError(t, "a new command", err, container.ErrNotRun)
	_, err = io.WriteString(writer.Stdin, "way\n")
	check(t, err)
	_, err = writer.Wait()
	check(t, err)
	sh(t, lease, "true")
	lease.Release()
	check(t, <-closed)

	m = openManager(t, config)
	w = lookupWorkspace(t, m, "w")
	wantText(t, "the file", wsh(t, w, "cat f"), "halfway")
	sleeper := spawnUntilUp(ctx, t, w, hang, 0)
	soon, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	wantError(t, "a shutdown that cannot wait", m.Shutdown(soon), context.DeadlineExceeded)
	_, err = sleeper.Wait()
	wantError(t, "its command", err, pool.ErrStopped)
	openManager(t, config) // to remove the workspace
}

// gatedReader is empty. It says when it is read, and ends when it is let go.
type gatedReader struct{ reached, open chan struct{} }

func (g gatedReader) Read([]byte) (int, error) {
	close(g.reached)
	<-g.open
	return 0, io.EOF
}

func TestManagerShutdownLetsAnImportGetItsContainerAndAnExportEnd(t *testing.T) {
	t.Parallel()
	ctx, config := t.Context(), managerConfig(t, pool.ManagerConfig{})
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	wsh(t, w, "printf text > f")
	var archive bytes.Buffer
	check(t, w.Export(ctx, &archive))

	gate, ended := gatedReader{make(chan struct{}), make(chan struct{})}, make(chan error, 3)
	go func() {
		_, err := m.Workspace(ctx, "copy", pool.WorkspaceOptions{Import: io.MultiReader(gate, &archive)})
		ended <- err
	}()
	exported, to := io.Pipe()
	go func() { ended <- errors.Join(w.Export(ctx, to), to.Close()) }()
	_, err := exported.Read(make([]byte, 1))
	check(t, err)
	<-gate.reached
	go func() { ended <- m.Shutdown(ctx) }()
	eventually(t, "leases are refused", func() bool { return errors.Is(defaultPool(t, m).Ping(ctx), pool.ErrClosed) })
	wantError(t, "a new checkpoint", w.Checkpoint(ctx), pool.ErrClosed)
	close(gate.open)
	check(t, <-ended)
	if _, err = io.Copy(io.Discard, io.LimitReader(exported, 1)); len(ended) > 0 {
		t.Error("the export or the shutdown has ended too soon")
	}
	check(t, err)
	_, err = io.Copy(io.Discard, exported)
	check(t, errors.Join(err, <-ended, <-ended))
	wantText(t, "the copy", wsh(t, lookupWorkspace(t, openManager(t, config), "copy"), "cat f"), "text")
}

func TestAManagerUpdateKeepsWarmContainersAndThePoolOfAWorkspace(t *testing.T) {
	t.Parallel()
	notOnCluster(t, "every update replaces the pods")
	ctx, config := t.Context(), managerConfig(t, pool.ManagerConfig{})
	config.Pools["other"] = config.Pools[pool.DefaultPool]
	m := openManager(t, config)
	p := defaultPool(t, m)
	edited := p.Config()
	edited.CommandTimeout = time.Hour
	check(t, p.Update(ctx, edited))
	wantText(t, "the denied mounts", fmt.Sprint(p.Config().Policy.DenyMounts), fmt.Sprint(edited.Policy.DenyMounts))

	w, err := m.Workspace(ctx, "w", pool.WorkspaceOptions{Pool: "other"})
	check(t, err)
	delete(config.Pools, "other")
	wantError(t, "without its pool", m.Update(ctx, config), pool.ErrInvalid)
	check(t, w.Delete(ctx))
	check(t, m.Update(ctx, config))
	if n := p.Stats().Destroyed[pool.CauseUpdated]; n > 0 {
		t.Errorf("%d containers were replaced", n)
	}
}

func TestServerReloadsOnSIGHUP(t *testing.T) {
	t.Parallel()
	file, token := filepath.Join(t.TempDir(), "config.yaml"), filepath.Join(t.TempDir(), "token")
	writeHostFile(t, file, "env: {VERSION: one}", 0o600)
	writeHostFile(t, token, testToken, 0o600)
	s := startServer(t, "--config", file, "--token-file", token, "--max-size", "4")
	reloads := map[string]int{}
	reload := func(config, secret, outcome string) {
		t.Helper()
		writeHostFile(t, file, config, 0o600)
		writeHostFile(t, token, secret, 0o600)
		check(t, s.process.Process.Signal(syscall.SIGHUP))
		reloads[outcome]++
		s.process.stderr.await(t, outcome, reloads[outcome])
	}
	version := func(poolName string) string {
		t.Helper()
		res, err := s.Run(t.Context(), api.Job{Command: shell("printf $VERSION"), Pool: poolName}, api.Streams{})
		check(t, err)
		return res.Stdout
	}
	s.create("w")
	s.sh("w", "echo kept > f")

	reload("env: {VERSION: two}\npools: {added: {env: {VERSION: three}}}", "another", "INF reloaded")
	s.fetch(401, "GET", "/v1/status", "")
	s.fetch(200, "GET", "/v1/status", "", "Authorization", "Bearer another")
	reload("env: {VERSION: two}\npools: {added: {env: {VERSION: three}}}", testToken, "INF reloaded")
	wantText(t, "the versions", version("")+" "+version("added")+" "+s.sh("w", "echo $VERSION"), "two three one")
	s.cli("stop", "w")
	wantText(t, "the workspace", s.sh("w", "echo $VERSION $(cat f)"), "two kept")

	reload("memroy: 1g", "another", "unknown key")
	reload("listen: 127.0.0.1:0", "another", "listen cannot change without a restart")
	reload("env: {VERSION: four}\npools: {later: {image: warmpool-test/missing:1}}", "another", "pool later")
	reload("", "", "holds no token")
	wantText(t, "after those", version(""), "two")
	check(t, os.WriteFile(token, []byte(testToken), 0o600))
}

func TestServerReadsRangesAndLinksAndRenames(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.create("w")
	s.sh("w", "printf 0123456789 > f; ln -s f link")
	const at = "/v1/workspaces/w/"
	for _, c := range []struct {
		asked        string
		status       int
		covers, body string
	}{
		{"bytes=2-4", 206, "bytes 2-4/10", "234"},
		{"bytes=8-", 206, "bytes 8-9/10", "89"},
		{"bytes=-3", 206, "bytes 7-9/10", "789"},
		{"bytes=9-99", 206, "bytes 9-9/10", "9"},
		{"bytes=10-", 416, "bytes */10", `{"status":416`},
		{"bytes=0-1,4-5", 200, "", "0123456789"},
		{"bytes=4-2", 200, "", "0123456789"},
	} {
		header, body := s.fetch(c.status, "GET", at+"file?path=link", "", "Range", c.asked)
		if header.Get("Content-Range") != c.covers || body != c.body && (c.status != 416 || !strings.HasPrefix(body, c.body)) {
			t.Errorf("%s: got %s as %q", c.asked, body, header.Get("Content-Range"))
		}
	}
	_, part := s.fetch(200, "GET", at+"file?path=f&offset=7&length=2", "")
	_, link := s.fetch(200, "GET", at+"link?path=link", "")
	_, info := s.fetch(200, "GET", at+"lstat?path=link", "")
	wantCLIText(t, part+link+info, `78{"target":"f"}`, `"type":"symlink"`)
	s.fetch(204, "POST", at+"rename?path=f&to=g", "")
	s.fetch(404, "GET", at+"file?path=f", "", "Range", "bytes=0-")
	_, problem := s.fetch(409, "POST", at+"rename?path=g&to=/tmp/g", "")
	wantCLIText(t, problem, "cross_device")
}

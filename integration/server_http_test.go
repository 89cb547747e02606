package integration

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

func TestHTTPRunsJobsAndDescribesItself(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	_, text := s.fetch(200, "POST", "/v1/jobs", `{"id": 7, "cmd": "cat in; echo err >&2; exit 3", "files": {"in": "text"}}`)
	wantCLIText(t, text, `"id":7`, `"status":"failed"`, `"exit_code":3`, `"stdout":"text"`, `"stderr":"err\n"`)

	_, text = s.fetch(200, "POST", "/v1/jobs", `{"cmd": "printf 'a\\377'"}`, "Accept", api.MediaEvents)
	wantCLIText(t, text, `{"type":"stdout","data":{"base64":"Yf8="}}`+"\n", `{"type":"result"`)

	s.fetch(200, "GET", "/healthz", "", "Authorization", "")
	_, text = s.fetch(200, "GET", "/metrics", "")
	wantCLIText(t, text, `route="runJob"`, `pool="default"`)

	_, text = s.fetch(200, "GET", "/openapi.json", "")
	var document struct{ Paths map[string]map[string]any }
	check(t, json.Unmarshal([]byte(text), &document))
	manual := readHostFile(t, "../docs/reference/http.md")
	for path := range document.Paths {
		if short := strings.NewReplacer("/v1/workspaces/{name}/", "…/", "/v1/leases/{name}/", "…/").Replace(path); !strings.Contains(manual, short) {
			t.Errorf("docs/reference/http.md lacks %s", short)
		}
	}
	for _, class := range api.Classes {
		wantCLIText(t, manual, "`"+class.Code+"`")
	}
	if document.Paths["/v1/workspaces/{name}/exec"]["post"] == nil {
		t.Errorf("the document lacks exec: %.300s", text)
	}
}

func TestHTTPRefusesBadRequestsByName(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--listen", "127.0.0.1:0", "--max-workspaces", "1", "--deny-escapes")
	s.create("w")
	for _, tt := range []struct {
		status                    int
		method, path, body, cause string
		header                    []string
	}{
		{401, "GET", "/v1/workspaces", "", "unauthorized", []string{"Authorization", ""}},
		{401, "GET", "/metrics", "", "unauthorized", []string{"Authorization", "Bearer wrong"}},
		{403, "POST", "/v1/jobs", `{"cmd": "true"}`, "cross_origin", []string{"Origin", "http://example.test"}},
		{400, "POST", "/v1/jobs", `{"cmd": "true", "privileged": true}`, "privileged", nil},
		{400, "PUT", "/v1/workspaces/x", `{"mounts": ["/:/host"]}`, "mounts", nil},
		{400, "POST", "/v1/jobs", `{"cmd": `, "bad_request", nil},
		{400, "POST", "/v1/jobs", `{"cmd": "true", "max_output": "none"}`, "max_output", nil},
		{403, "POST", "/v1/jobs", `{"cmd": "true", "image": "` + busybox + `"}`, "refused", nil},
		{403, "POST", "/v1/workspaces/w/exec", `{"cmd": "nsenter -h"}`, "refused", nil},
		{404, "POST", "/v1/jobs", `{"cmd": "true", "pool": "absent"}`, "absent", nil},
		{404, "POST", "/v1/workspaces/absent/exec", `{"cmd": "true"}`, "not_found", nil},
		{404, "GET", "/v1/workspaces/w/file?path=absent", "", "file_not_found", nil},
		{404, "GET", "/v1/workspaces/a/../w", "", "no_route", nil},
		{404, "GET", "/v1/workspaces/w/processes/9/output", "", "no_process", nil},
		{405, "GET", "/v1/jobs", "", "POST", nil},
		{400, "PUT", "/v1/workspaces/..%2Fx", "{}", "name", nil},
		{400, "PUT", "/v1/workspaces/" + strings.Repeat("n", 200), "{}", "name", nil},
		{400, "GET", "/v1/workspaces/w/file?pth=f", "", "pth", nil},
		{409, "PUT", "/v1/workspaces/second", "{}", "over_limit", nil},
		{413, "PUT", "/v1/workspaces/w", strings.Repeat(" ", 1<<20+1), "1MiB", nil},
	} {
		_, text := s.fetch(tt.status, tt.method, tt.path, tt.body, tt.header...)
		wantCLIText(t, text, tt.cause)
	}
	s.process.stderr.await(t, "request refused", 8)
}

func TestDefaultSocketIsPrivateAndFoundByClients(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	info, err := os.Stat(strings.TrimPrefix(s.host, "unix://"))
	check(t, err)
	if info.Mode().Perm()&0o077 != 0 {
		t.Errorf("the socket's mode is %v", info.Mode())
	}
	cmd := s.command("ls", "--json")
	cmd.Env = append(cmd.Env, "WARMPOOL_HOST=", "WARMPOOL_STATE_DIR="+s.state)
	stdout, _ := cliOutput(t, cmd, "", 0)
	wantText(t, "the list", stdout, "[]\n")

	cmd = s.command("serve")
	cmd.Env = append(cmd.Env, "WARMPOOL_STATE_DIR="+s.state)
	_, stderr := cliOutput(t, cmd, "", 125)
	wantCLIText(t, stderr, "already listening")
}

func TestFullServerSaysWhenToRetryAndDropsAClientThatWent(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--max-size", "1", "--acquire-timeout", "2s")
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	holder, err := s.request(ctx, "POST", "/v1/jobs", `{"cmd": "echo held; sleep 300", "timeout": "none"}`, "Accept", api.MediaEvents)
	check(t, err)
	defer holder.Body.Close()
	_, err = bufio.NewReader(holder.Body).ReadString('\n')
	check(t, err)

	header, text := s.fetch(http.StatusServiceUnavailable, "POST", "/v1/jobs", `{"cmd": "true"}`)
	wantText(t, "Retry-After", header.Get("Retry-After"), "1")
	wantCLIText(t, text, `"code":"exhausted"`, `"error_kind":"not_run"`)

	// This one is refused at least once, and must not have lost its input by then.
	waiting := startLiveCLI(t, s.command("run", "-i", "--", "cat"))
	_, err = io.WriteString(waiting.stdin, "kept")
	check(t, err)
	s.process.stderr.await(t, "exhausted", 2)
	leave()
	waiting.finish(t, 0)
	wantText(t, "the output", waiting.stdout.String(), "kept")
}

func TestClientKeepsBytesAndClassesOfErrors(t *testing.T) {
	t.Parallel()
	s, ctx := startServer(t), t.Context()
	s.create("w")
	data := make([]byte, 5<<20)
	rand.Read(data)

	var echoed, downloaded bytes.Buffer
	res, err := s.Sandbox("w").Exec(ctx, api.Exec{Command: shell("cat; echo done >&2")}, api.Streams{Stdin: bytes.NewReader(data), Stdout: &echoed})
	check(t, err)
	const odd = "a b/ü?#%&=.bin"
	check(t, api.OpWriteFile.Call(ctx, s.Sandbox("w"), api.WriteFileArgs{Path: odd, From: bytes.NewReader(data), Mode: 0o600}))
	check(t, api.OpReadFile.Call(ctx, s.Sandbox("w"), api.ReadFileArgs{Path: odd, To: &downloaded}))
	info, err := api.OpStat.Call(ctx, s.Sandbox("w"), odd)
	check(t, err)
	if !bytes.Equal(echoed.Bytes(), data) || !bytes.Equal(downloaded.Bytes(), data) || res.Stderr != "done\n" || info.Mode != "600" {
		t.Errorf("got %d and %d bytes, stderr %q and %+v", echoed.Len(), downloaded.Len(), res.Stderr, info)
	}

	p, err := api.OpStart.Call(ctx, s.Sandbox("w"), api.Exec{Command: shell("tr a-z A-Z")})
	check(t, err)
	check(t, api.OpWriteStdin.Call(ctx, s.Sandbox("w"), api.StdinArgs{ID: p.ID, Input: api.Input{Data: []byte("quiet"), End: true}}))
	p, err = api.OpWait.Call(ctx, s.Sandbox("w"), p.ID)
	check(t, err)
	out, err := api.OpOutput.Call(ctx, s.Sandbox("w"), api.OutputArgs{ID: p.ID, Offset: 1})
	if check(t, err); string(out.Data) != "UIET" || !out.Done || p.Status != container.StatusOK {
		t.Errorf("got %+v of %+v", out, p)
	}

	broken := errors.New("the source broke")
	wantError(t, "a missing file", api.OpReadFile.Call(ctx, s.Sandbox("w"), api.ReadFileArgs{Path: "absent", To: io.Discard}), fs.ErrNotExist)
	wantError(t, "a read-only root", api.OpWriteFile.Call(ctx, s.Sandbox("w"), api.WriteFileArgs{Path: "/etc/f", From: bytes.NewReader(data)}), syscall.EROFS)
	wantError(t, "a full folder", api.OpRemoveFile.Call(ctx, s.Sandbox("w"), api.RemoveArgs{Path: "a b"}), syscall.ENOTEMPTY)
	wantError(t, "a broken source", api.OpWriteFile.Call(ctx, s.Sandbox("w"), api.WriteFileArgs{Path: "f", From: iotest.ErrReader(broken)}), broken)
	wantError(t, "a closed port", s.Sandbox("w").Forward(ctx, 9, strings.NewReader(""), io.Discard), syscall.ECONNREFUSED)
	wantError(t, "a missing workspace", s.Delete(ctx, "absent"), pool.ErrNotFound)
	wantError(t, "a name that no URL holds", s.Delete(ctx, ".."), pool.ErrInvalid)
	_, err = s.Fork(ctx, "w", "w")
	wantError(t, "a name in use", err, pool.ErrExists)
	_, err = s.Create(ctx, "x", api.WorkspaceOptions{Image: busybox})
	wantError(t, "another image", err, security.ErrRefused)
	_, err = s.Sandbox("w").Exec(ctx, api.Exec{Command: shell("echo \xff")}, api.Streams{})
	wantText(t, "a command that is not UTF-8", string(api.KindOf(err)), "invalid")
}

func TestServerLogsEventsButNoSecrets(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "warmpool.yaml")
	writeHostFile(t, config, "log-format: json\npools:\n  small: {image: '"+busybox+"', reuse: never, min-idle: 0}\n", 0o600)
	s := startServer(t, "--config", config)
	const secret = "hunter2"
	s.fetch(200, "POST", "/v1/jobs", `{"pool": "small", "cmd": "cat f; echo $A", "env": {"A": "hunter2"}, "files": {"f": "hunter2"}}`)
	s.fetch(400, "POST", "/v1/jobs", `{"cmd": "true", "env": {"A": ["hunter2"]}}`)
	s.cli("create", "w", "-e", "A="+secret)
	s.cli("exec", "w", "-e", "B="+secret, "--", "env")
	s.fetch(204, "PUT", "/v1/workspaces/w/file?path=f", secret)
	s.cli("stop", "w")

	for _, event := range []string{"lease acquired", "command ended", "request refused", "container destroyed", "workspace stopped"} {
		s.process.stderr.await(t, `"message":"`+event+`"`, 1)
	}
	if log := s.process.stderr.String(); strings.Contains(log, secret) || strings.Contains(log, testToken) {
		t.Errorf("the log holds a secret:\n%s", log)
	}
}

package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSnapshotHoldsVariablesOnlyOnRequest(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--max-size", "4")
	s.fetch(200, "PUT", "/v1/workspaces/w", `{"env": {"TOKEN": "hunter2"}}`)
	s.fetch(200, "POST", "/v1/workspaces/w/exec", `{"cmd": "mkdir d; cd d; echo file > f; export KEY=hunter3", "keep_shell": true}`)
	wantIn := func(name, want string) {
		t.Helper()
		_, text := s.fetch(200, "POST", "/v1/workspaces/"+name+"/exec", `{"cmd": "echo $TOKEN,$KEY,$PWD,$(cat /workspace/d/f)", "keep_shell": true}`)
		wantCLIText(t, text, `"stdout":"`+want+`\n"`)
	}

	s.fetch(200, "POST", "/v1/workspaces/w/snapshot", `{"name": "files"}`)
	if record := readHostFile(t, onlyMatch(t, s.state, "snapshots/*/record.json")); strings.Contains(record, "hunter") {
		t.Errorf("the snapshot holds a secret: %s", record)
	}
	s.fetch(200, "PUT", "/v1/workspaces/plain", `{"from": "files"}`)
	wantIn("plain", ",,/workspace,file")

	s.fetch(200, "POST", "/v1/workspaces/w/snapshot", `{"name": "all", "with_env": true}`)
	s.fetch(200, "PUT", "/v1/workspaces/whole", `{"from": "all"}`)
	s.fetch(200, "POST", "/v1/workspaces/w/fork", `{"name": "fork"}`)
	for _, name := range []string{"whole", "fork", "w"} {
		wantIn(name, "hunter2,hunter3,/workspace/d,file")
	}
}

func TestStateFolderFaultsHaveOwnCodesAndNoHostPath(t *testing.T) {
	t.Parallel()
	s := startKillableServer(t)
	wantFault := func(status int, code, method, path, body string) {
		t.Helper()
		_, text := s.fetch(status, method, "/v1/workspaces/"+path, body)
		wantCLIText(t, text, code)
		if strings.Contains(text, s.state) || strings.Contains(text, "file_not_found") {
			t.Errorf("%s %s: %s", method, path, text)
		}
	}
	s.create("w")
	s.fetch(200, "POST", "/v1/workspaces/w/snapshot", `{"name": "s"}`)

	temp := filepath.Join(s.state, "tmp")
	check(t, os.Remove(temp))
	wantFault(500, `"code":"state_folder"`, "POST", "w/checkpoint", "")
	wantFault(500, `"code":"state_folder"`, "PUT", "other", "{}")
	wantFault(200, `"save_error"`, "GET", "w", "")
	wantFault(200, `"notice"`, "POST", "w/exec", `{"cmd": "true"}`)
	check(t, os.Mkdir(temp, 0o700))

	s.cli("stop", "w")
	save := onlyMatch(t, s.state, "workspaces/*/*.zst")
	writeHostFile(t, save, "not an archive", 0o600)
	wantFault(409, `"code":"save_damaged"`, "POST", "w/exec", `{"cmd": "true"}`)
	check(t, os.Remove(save))
	wantFault(409, `"code":"save_missing"`, "POST", "w/exec", `{"cmd": "true"}`)
	wantFault(409, `"code":"save_missing"`, "GET", "w/file?path=f", "")
	wantFault(409, `"code":"save_missing"`, "POST", "w/fork", `{"name": "copy"}`)
	check(t, os.Remove(onlyMatch(t, s.state, "snapshots/*/save.json")))
	wantFault(409, `"code":"save_missing"`, "PUT", "copy", `{"from": "s"}`)
	if !t.Failed() {
		s.process.stderr.await(t, save, 1) // the operator is told where
	}
}

func onlyMatch(t *testing.T, dir, pattern string) string {
	t.Helper()
	matches, err := filepath.Glob(filepath.Join(dir, pattern))
	if len(matches) != 1 {
		t.Fatalf("%s matches %q: %v", pattern, matches, err)
	}
	return matches[0]
}

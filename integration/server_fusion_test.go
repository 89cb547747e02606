package integration

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/internal/service/api"
)

func TestServerAnswersAsSandboxFusion(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--compat", "sandbox-fusion", "--preload", "python", "--max-size", "1", "--acquire-timeout", "1s")
	password := func(token string) []string {
		return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+token))}
	}
	runCode := func(status int, body string) string {
		t.Helper()
		_, answer := s.fetch(status, "POST", "/run_code", body, password(testToken)...)
		return regexp.MustCompile(`"execution_time":[0-9.e-]+,`).ReplaceAllString(strings.TrimSpace(answer), "")
	}

	// As verl sends it.
	wantText(t, "the answer", runCode(200, `{"compile_timeout": 10, "run_timeout": 10, "code": "print(input(), open('a').read()); open('b', 'w').write('é')",
		"stdin": "hi", "memory_limit_MB": 1024, "language": "python", "files": {"a": "b2s=\n", "c": null}, "fetch_files": ["b", "c"], "later": 1}`),
		`{"status":"Success","message":"","compile_result":null,"run_result":{"status":"Finished","return_code":0,"stdout":"hi ok\n","stderr":""},`+
			`"executor_pod_name":null,"files":{"b":"w6k="}}`)
	for body, parts := range map[string][]string{
		`{"language": "bash", "code": "exit 127", "stdin": null}`:                        {`"status":"Failed"`, `"return_code":127`},
		`{"language": "bash", "code": "kill -SEGV $$"}`:                                  {`"status":"Failed"`, `"return_code":-11`},
		`{"language": "perl", "code": "sleep 99", "run_timeout": 0.2}`:                   {`"status":"Failed"`, `"status":"TimeLimitExceeded","return_code":null`},
		`{"language": "python", "code": "b'x' * (99 << 20)", "memory_limit_MB": 64}`:     {`"status":"Failed"`, "memory"},
		`{"language": "rust", "code": ""}`:                                               {`"status":"SandboxError"`, "rustc: command not found"},
		`{"language": "python", "code": "", "memory_limit_MB": 99999, "run_timeout": 1}`: {`"status":"SandboxError"`, "raise --memory"},
	} {
		wantCLIText(t, runCode(200, body), parts...)
	}

	var large struct {
		Run   struct{ Stdout string } `json:"run_result"`
		Files map[string][]byte
	}
	check(t, json.Unmarshal([]byte(runCode(200, `{"language": "nodejs", "fetch_files": ["f"],
		"code": "const x = 'x'.repeat(3e6); fs = require('fs'); fs.writeFileSync('f', x); console.log(x); process.exit(0)"}`)), &large))
	if want := strings.Repeat("x", 3e6); large.Run.Stdout != want+"\n" || string(large.Files["f"]) != want {
		t.Errorf("got %d bytes of output and a file of %d", len(large.Run.Stdout), len(large.Files["f"]))
	}

	wantCLIText(t, runCode(400, `{"language": "cobol", "code": ""}`), "want one of")
	wantCLIText(t, runCode(400, `{"language": "python"}`), "code: missing")
	s.fetch(401, "POST", "/run_code", "{}", password("wrong")...)
	s.fetch(401, "GET", "/v1/status", "", password(testToken)...)

	_, lease := s.fetch(200, "POST", "/v1/leases", "{}")
	wantCLIText(t, runCode(504, `{"language": "python", "code": ""}`), "SandboxError")
	var held api.Lease
	check(t, json.Unmarshal([]byte(lease), &held))
	s.fetch(204, "DELETE", "/v1/leases/"+held.ID, "")
}

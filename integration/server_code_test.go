package integration

import (
	"path/filepath"
	"syscall"
	"testing"
)

func TestCodeThroughHTTPAndTheCommandLine(t *testing.T) {
	t.Parallel()
	s := startKillableServer(t)
	s.create("w")
	s.cli("code", "w", "-c", "x = 21")
	_, answer := s.fetch(200, "POST", "/v1/workspaces/w/code", `{"code": "x * 2", "interpreter": "default", "timeout": 30}`)
	wantCLIText(t, answer, `{"status":"ok","stdout":"","stderr":"","results":[{"text/plain":"42"}],"exception":null,`)
	for _, bad := range []string{`{}`, `{"code": 1}`, `{"code": "", "interpreter": "a/b"}`, `{"code": "", "language": "r"}`} {
		s.wantProblem(400, "POST", "/v1/workspaces/w/code", bad, "bad_request")
	}
	s.wantProblem(404, "DELETE", "/v1/workspaces/w/interpreters/absent", "", "no_interpreter")

	s.end(syscall.SIGKILL, -1)
	s.start()
	stdout, stderr := cliOutput(t, s.command("code", "w"), "print('out'); display(x); 1 / 0", 1)
	wantText(t, "after a kill of the server", stdout, "out\n21\n")
	wantCLIText(t, stderr, "1 / 0", "ZeroDivisionError")
	_, stderr = cliOutput(t, s.command("code", "w", "--timeout", "0.2", "-c", "while True: pass"), "", 124)
	wantCLIText(t, stderr, "timed out")

	dir := t.TempDir()
	writeHostFile(t, filepath.Join(dir, "cell.py"), "display({'image/png': b'\\x89PNG', 'application/json': [x]}, raw=True)", 0o644)
	wantCLIText(t, s.cli("code", "w", "--json", "--images", dir, filepath.Join(dir, "cell.py")), `"results":[{"application/json":[21],"image/png":"iVBORw=="}]`)
	wantText(t, "the image", readHostFile(t, onlyMatch(t, dir, "image-1.png")), "\x89PNG")

	s.cli("code", "w", "--interrupt") // with no cell, it does nothing
	wantText(t, "after that", s.cli("code", "w", "-c", "x"), "21")

	s.cli("stop", "w")
	s.end(syscall.SIGTERM, 0)
	s.start()
	stdout, _ = cliOutput(t, s.command("code", "w", "--json", "-c", "y = 1; x"), "", 1)
	wantCLIText(t, stdout, `"state_lost":"before"`, "variables and imports are gone")
	wantText(t, "after a restart", s.cli("code", "w", "--restart", "-c", "'y' in dir()"), "False")
	wantCLIText(t, s.cli("interpreters", "w"), "default  idle")
	s.cli("rm-interpreter", "w", "default")
	wantText(t, "after a removal", s.cli("interpreters", "w", "--json"), "[]")
}

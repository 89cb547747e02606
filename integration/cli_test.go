package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// cliCommand prepares a subcommand on the Debian image. The test fails if it
// leaves a container.
func cliCommand(t *testing.T, subcommand string, args ...string) *exec.Cmd {
	t.Helper()
	common := []string{subcommand, "--pull", "never", "--label", testLabel + "=" + newMark(t)}
	cmd := exec.CommandContext(t.Context(), cliBinary(t), slices.Concat(common, clusterFlags(), args)...)
	cmd.Env = append(os.Environ(), "WARMPOOL_IMAGE="+debian)
	return cmd
}

// cliOutput runs cmd, which must exit with code.
func cliOutput(t *testing.T, cmd *exec.Cmd, stdin string, code int) (stdout, stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errOut
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		t.Fatalf("%v, want exit code %d\nstdout: %s\nstderr: %s", err, code, &out, &errOut)
	}
	return out.String(), errOut.String()
}

func wantCLIText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %q", part, text)
		}
	}
}

func TestCLIRunGivesOutputAndExitCode(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		args           []string
		code           int
		stdout, stderr string
	}{
		"its own code":     {[]string{"--", "sh", "-c", "echo out; echo err >&2; exit 7"}, 7, "out\n", "err\n"},
		"timeout":          {[]string{"--timeout", "1s", "--", "sh", "-c", "echo so far; sleep 300"}, 124, "so far\n", "timed out after 1s"},
		"not found":        {[]string{"--", "no-such-program"}, 127, "", "no-such-program"},
		"stdin with -i":    {[]string{"-i", "--", "cat"}, 0, "in\x00\xff", ""},
		"no stdin without": {[]string{"--", "cat"}, 0, "", ""},
		"no command":       {nil, 125, "", "name a command"},
		"unknown flag":     {[]string{"--memroy", "1g", "--", "true"}, 125, "", "--memroy"},
		"bad size":         {[]string{"--memory", "lots", "--", "true"}, 125, "", "--memory"},
		"bad timeout":      {[]string{"--timeout", "soon", "--", "true"}, 125, "", "--timeout"},
		"bad choice":       {[]string{"--network", "host", "--", "true"}, 125, "", "none or full"},
		"missing image":    {[]string{"--image", "warmpool-test/absent:1", "--", "true"}, 125, "", "warmpool-test/absent:1"},
		"missing mount":    {[]string{"-v", "no-such-folder:/data", "--", "true"}, 125, "", "no-such-folder"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stdout, stderr := cliOutput(t, cliCommand(t, "run", tt.args...), "in\x00\xff", tt.code)
			if stdout != tt.stdout || tt.stderr == "" && stderr != "" {
				t.Errorf("got stdout %q and stderr %q, want %q and %q", stdout, stderr, tt.stdout, tt.stderr)
			}
			wantCLIText(t, stderr, tt.stderr)
		})
	}
}

func TestCLIRunPrintsOneJSONResult(t *testing.T) {
	t.Parallel()
	stdout, _ := cliOutput(t, cliCommand(t, "run", "--json", "--", "sh", "-c", "echo out; echo err >&2; exit 3"), "", 3)
	if r := parseResultLines(t, stdout, 1)[0]; r.Status != "failed" || r.ExitCode != 3 || r.Stdout != "out\n" || r.Stderr != "err\n" {
		t.Errorf("got %s", stdout)
	}
}

func TestCLIDoctorReportsTheMeasuredBoundary(t *testing.T) {
	notOnCluster(t, "a pids limit of one's own")
	t.Parallel()
	stdout, _ := cliOutput(t, cliCommand(t, "doctor", "--memory", "128m", "--user", "1234:99"), "", 0)
	wantCLIText(t, stdout, os.Getenv("DOCKER_HOST"), debian, "128MiB", "1234:99", "No gaps")

	stdout, _ = cliOutput(t, cliCommand(t, "doctor", "--root-access"), "", 0)
	wantCLIText(t, stdout, "--root-access gives up the unprivileged user")

	stdout, _ = cliOutput(t, cliCommand(t, "doctor", "--json", "--pids-limit", "77"), "", 0)
	var report struct {
		OK       bool
		Boundary struct{ Pids int }
	}
	check(t, json.Unmarshal([]byte(stdout), &report))
	if !report.OK || report.Boundary.Pids != 77 {
		t.Errorf("got %s", stdout)
	}
}

func TestCLIWithNoEngineSaysWhereItLooked(t *testing.T) {
	notOnCluster(t, "the search for Docker")
	t.Parallel()
	socket, witness := filepath.Join(scratch, "absent.sock"), filepath.Join(t.TempDir(), "ran")
	job := jobLines(t, map[string]any{"cmd": []string{"touch", witness}})
	for subcommand, args := range map[string][]string{"run": {"--", "touch", witness}, "batch": {"-"}, "doctor": nil} {
		cmd := cliCommand(t, subcommand, args...)
		cmd.Env = append(cmd.Env, "DOCKER_HOST=unix://"+socket)
		_, stderr := cliOutput(t, cmd, job, 125)
		wantCLIText(t, stderr, socket)
		if _, err := os.Stat(witness); err == nil {
			t.Fatalf("%s ran its command on the host", subcommand)
		}
	}
}

func TestAFailedStartIsToldOnce(t *testing.T) {
	t.Parallel()
	_, stderr := cliOutput(t, cliCommand(t, "run", "--image", busybox, "--preload", "python", "--", "true"), "", 125)
	if strings.Count(stderr, "no python3") != 1 {
		t.Error(stderr)
	}
}

package cli

import (
	"bytes"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/security"
)

type environment map[string]string

func (e environment) get(name string) string { return e[name] }

func execute(t *testing.T, line string) (stdout, stderr string, code int) {
	var out, errOut bytes.Buffer
	a := &app{stdin: strings.NewReader(""), stdout: &out, stderr: &console{w: &errOut}, getenv: func(string) string { return "" }}
	code = a.execute(t.Context(), strings.Fields(line))
	return out.String(), errOut.String(), code
}

func TestBadUsageNamesItsCauseAndExits125(t *testing.T) {
	for line, want := range map[string]string{
		"rnu":                            "run",
		"run":                            "name a command",
		"run --memory lots x":            `"-m, --memory" flag: want a size`,
		"run --memory 0 x":               `or "none"`,
		"run --cpus NaN x":               "want a number of cores",
		"run --network host x":           "want none or full",
		"run --engine lxc x":             "want docker",
		"run -e =1 x":                    "want KEY=VALUE or KEY",
		"run -v data x":                  "want SRC:DST",
		"run -v a:/b:q x":                `option "q"`,
		"run --keep tail x":              "need --json",
		"run --deny-command ( x":         "(",
		"run --deny-escapes nsenter":     "nsenter",
		"run --pool p x":                 "set WARMPOOL_HOST",
		"exec":                           "name a workspace",
		"exec w":                         "name a command",
		"exec w -dt x":                   "neither -i nor -t",
		"exec w -d --json --keep=tail x": "neither --max-output nor --keep",
		"batch --force -":                "needs --resume",
		"exec w --nope x":                "--nope",
		"fork w":                         "warmpool fork NAME NEW",
		"diff w":                         "warmpool diff NAME SNAPSHOT",
		"export w -o .":                  "is a folder",
		"export w -o absent/w.tar":       "write absent/w.tar: cannot create",
		"check --state-dir=":             "is empty",
		"status a b":                     "got 2 arguments",
		"serve --shared-state":           "needs --private",
		"prune --state-dir=":             "is empty",
		"prune --engine kubernetes --state-dir x": "does not work on Kubernetes",
		"janitor":                     "own use",
		"batch":                       "want one job file",
		"batch -j 0 -":                "1 or more",
		"batch --resume -":            "needs --output",
		"batch absent.jsonl":          "absent.jsonl",
		"batch .":                     "is a folder",
		"batch -o cli.go -":           "cli.go exists",
		"batch -o cli.go ./cli.go":    "the job file itself",
		"batch --timeout=-1s x.jsonl": "want a duration",
	} {
		if stdout, stderr, code := execute(t, line); code != 125 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d, stdout %q, stderr %q; want %q", line, code, stdout, stderr, want)
		}
	}
}

func TestHelpVersionAndCompletionGoToStdout(t *testing.T) {
	for line, want := range map[string]string{
		"--version":                 "warmpool version ",
		"batch --help":              "\nPool flags:\n",
		"__complete run --pull=":    "missing\nalways\nnever\n",
		"__complete batch --reuse=": "reset\nnever\n",
	} {
		if stdout, _, code := execute(t, line); code != 0 || !strings.Contains(stdout, want) {
			t.Errorf("%s: exit %d, stdout %q", line, code, stdout)
		}
	}
}

func TestEveryCommandWithEnvHasEnvFileAndRefusesAnUnsetKey(t *testing.T) {
	var commands []string
	for _, cmd := range new(app).rootCommand().Commands() {
		if cmd.Flags().Lookup("env") == nil {
			continue
		}
		commands = append(commands, cmd.Name())
		for flag, want := range map[string]string{"-e WARMPOOL_TEST_UNSET": "not set", "--env-file absent.env": "open absent.env"} {
			if _, stderr, code := execute(t, cmd.Name()+" "+flag); code != 125 || !strings.Contains(stderr, want) {
				t.Errorf("%s %s: exit %d, %s", cmd.Name(), flag, code, stderr)
			}
		}
	}
	if got := strings.Join(commands, " "); got != "batch create doctor exec mcp run script serve" {
		t.Errorf("the commands with -e are %s", got)
	}
}

func TestJobsFollowTheCPUsWithinThePool(t *testing.T) {
	for _, c := range []struct {
		jobs, maxSize int
		cpus          float64
		want          int
	}{{0, 0, 1, 8}, {0, 0, 4, 2}, {0, 0, 16, 1}, {0, 0, -1, 8}, {20, -1, 1, 20}, {20, 3, 1, 3}} {
		if got := concurrency(c.jobs, c.maxSize, container.Info{CPUs: 8, Spec: container.Spec{CPUs: c.cpus}}); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
	if got := concurrency(0, 20, container.Info{Cluster: true}); got != 20 {
		t.Errorf("on a cluster: got %d", got)
	}
}

func TestDoctorShowsEveryGapWithItsRemedy(t *testing.T) {
	gaps := security.Boundary{UID: 0, Capabilities: []string{"CHOWN"}, Network: true, Swap: true, ForeignMounts: []string{"/run/x"}}.Gaps(
		security.Boundary{UID: 1, NoNewPrivileges: true, Seccomp: true, ReadOnlyRoot: true, Memory: 1, CPUs: 1, Pids: 1, CanKill: true})
	r := report{Engine: new(engineReport), Image: new(imageReport), Boundary: &security.Boundary{Isolated: true}}
	for _, gap := range gaps {
		r.Gaps = append(r.Gaps, gapReport{Gap: gap})
		if !strings.Contains(r.String(), gap.Remedy) {
			t.Errorf("no remedy for %s in\n%s", gap.Name, r)
		}
	}
	if names := security.GapNames(); len(gaps) != len(names) {
		t.Errorf("%d gaps for the names %v", len(gaps), names)
	}
}

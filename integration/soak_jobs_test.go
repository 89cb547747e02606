package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

// soakProbe starts every job. It prints a line for each trace of another job,
// and uses only the shell's builtins, so that a short job stays short.
const soakProbe = `
for f in ./* /tmp/* "$HOME"/* /dev/shm/* /dev/mqueue/*; do [ -e "$f" ] && echo "saw file $f"; done
for p in /proc/[0-9]*; do [ $p != /proc/1 ] && [ $p != /proc/$$ ] && [ -O $p ] && echo "saw process $p"; done
for k in msg sem shm; do { read -r _; read -r _ && echo "saw ipc $k"; } < /proc/sysvipc/$k; done
read -r n; echo "$n" > mine; echo "job $n"
`

const (
	soakLitter = `mkdir -p a/b && touch a/b/$n /tmp/$n ~/$n /dev/shm/$n /dev/mqueue/$n && chmod 0 a
ipcmk -Q -S 1 > /dev/null
(setsid sleep 300 &) > /dev/null 2>&1`
	soakMaxOutput = 4096
)

// soakJob is a job with the answer that it must get.
type soakJob struct {
	spec   map[string]any
	status container.Status
	code   int
	stdout string
}

// newSoakJob depends on its arguments alone, so no list of jobs is held in memory.
func newSoakJob(seed uint64, n int) soakJob {
	j := soakJob{
		spec:   map[string]any{"id": n, "stdin": fmt.Sprintln(n), "max_output": soakMaxOutput},
		status: container.StatusOK, stdout: fmt.Sprintln("job", n),
	}
	work := ""
	switch roll := rand.New(rand.NewPCG(seed, uint64(n))).IntN(1000); {
	case roll < 4:
		work, j.status, j.code = `exec dd if=/dev/zero of=/dev/null bs=200M count=1`, container.StatusOOM, 137
	case roll < 14: // in a step, since a busy machine may need longer than this for the probe
		j.spec["steps"] = []any{map[string]any{"cmd": "(setsid sleep 300 &); sleep 300", "timeout": "30ms"}}
		j.status = container.StatusTimeout
	case roll < 24:
		work = `yes $n | head -c 2000000`
		j.stdout = (j.stdout + strings.Repeat(fmt.Sprintln(n), soakMaxOutput))[:soakMaxOutput]
	case roll < 54:
		work = soakLitter
	case roll < 150:
		work, j.status, j.code = `exit $((n % 100 + 1))`, container.StatusFailed, n%100+1
	}
	j.spec["cmd"] = soakProbe + work
	return j
}

func (j soakJob) answeredBy(r api.Outcome) bool {
	return r.Status == j.status && r.Exit != nil && r.ExitCode == j.code && r.Stdout == j.stdout && r.Stderr == "" &&
		r.StdoutTruncated == (len(j.stdout) == soakMaxOutput)
}

func writeSoakJob(w io.Writer, seed uint64, n int) error {
	return json.NewEncoder(w).Encode(newSoakJob(seed, n).spec)
}

// soakTally sorts the lines of a result file. All but unknown and notRun are failures.
type soakTally struct {
	lost, duplicated, wrong, sawState int
	unknown, notRun                   int
}

func tallySoak(t *testing.T, path string, seed uint64, jobs int) (tally soakTally) {
	t.Helper()
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	seen := map[int]bool{}
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		var r struct {
			ID int `json:"id"`
			api.Outcome
		}
		check(t, json.Unmarshal(lines.Bytes(), &r))
		var count *int
		switch {
		case r.ID < 0 || r.ID >= jobs:
			count = &tally.wrong
		case seen[r.ID]:
			count = &tally.duplicated
		case r.Exit != nil && strings.Contains(r.Stdout, "saw "):
			count = &tally.sawState
		case r.ErrorKind == api.KindUnknown:
			count = &tally.unknown
		case r.ErrorKind == api.KindNotRun:
			count = &tally.notRun
		case !newSoakJob(seed, r.ID).answeredBy(r.Outcome):
			count = &tally.wrong
		}
		seen[r.ID] = true
		if count != nil {
			if *count++; *count <= 3 {
				t.Logf("%.500s", lines.Bytes())
			}
		}
	}
	check(t, lines.Err())
	for n := range jobs {
		if !seen[n] {
			tally.lost++
		}
	}
	return tally
}

// Without this, a probe that is blind would pass the soak.
func TestSoakProbeSeesLitter(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	sh(t, lease, "n=7\n"+soakLitter)
	got := sh(t, lease, soakProbe)
	for _, want := range []string{"file ./a", "file /tmp/7", "file /dev/shm/7", "file /dev/mqueue/7", "process", "ipc msg", "ipc sem"} {
		if !strings.Contains(got, "saw "+want) {
			t.Errorf("the probe missed %q:\n%s", want, got)
		}
	}
}

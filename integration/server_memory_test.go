package integration

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/service/api"
)

// wantPeakUnder checks the most memory that the server has ever had, in MiB.
func (s *testServer) wantPeakUnder(limit int) {
	s.t.Helper()
	_, status, _ := strings.Cut(readHostFile(s.t, fmt.Sprintf("/proc/%d/status", s.process.Process.Pid)), "VmHWM:")
	var kib int
	_, err := fmt.Sscan(status, &kib)
	check(s.t, err)
	if s.t.Logf("the server peaked at %d MiB", kib>>10); kib>>10 >= limit {
		s.t.Errorf("that is not under %d MiB", limit)
	}
}

func TestLargestOutputLeavesTheServerSmall(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	response, err := s.request(t.Context(), "POST", "/v1/jobs",
		`{"cmd": "head -c 64M /dev/zero; head -c 64M /dev/zero >&2", "max_output": "64m", "timeout": "10m"}`)
	check(t, err)
	defer response.Body.Close()
	ends := demux.NewCapture(1000, demux.Both)
	size, err := io.Copy(ends, response.Body)
	check(t, err)
	wantCLIText(t, string(ends.Bytes()), `"status":"ok"`, `"stdout":"\u0000`, `\u0000","stdout_truncated":false,"stderr_truncated":false`)
	if escaped := int64(len(`\u0000`)) * 2 * 64 << 20; size < escaped || size > escaped+1000 {
		t.Errorf("the result has %d bytes", size)
	}
	s.wantPeakUnder(400)
}

func TestMillionsOfStepsLeaveTheServerSmall(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	_, text := s.fetch(400, "POST", "/v1/jobs", `{"cmd": "true", "steps": [`+strings.Repeat("{},", 8_000_000)+`{}]}`)
	wantCLIText(t, text, "steps", "limit of 10000", `"error_kind":"invalid"`)
	s.wantPeakUnder(400)
}

func TestManyLargeRequestsShareOneBudget(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "warmpool.yaml")
	writeHostFile(t, config, "max-buffered: 32m\n", 0o600)
	s := startServer(t, "--config", config, "--max-size", "1", "--acquire-timeout", "none")
	stdin := strings.Repeat("12345678", 1<<20)
	job := `{"cmd": "sha256sum", "stdin": "` + stdin + `"}`
	var clients sync.WaitGroup
	for range 24 {
		clients.Go(func() {
			_, text := s.fetch(200, "POST", "/v1/jobs", job)
			wantCLIText(t, text, fmt.Sprintf("%x", sha256.Sum256([]byte(stdin))))
		})
	}
	clients.Wait()
	s.wantPeakUnder(24 * 8)
	eventually(t, "nothing spilled is left", func() bool {
		left, err := os.ReadDir(filepath.Join(s.state, "tmp"))
		return err == nil && len(left) == 0
	})
}

func TestSpentBudgetHoldsUpNothingThatRunningWorkAwaits(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--max-buffered", "1", "--max-size", "4")
	ctx, cancel := context.WithTimeout(t.Context(), 3*waitTimeout)
	defer cancel()
	large := bytes.Repeat([]byte("é\xff\x00"), 100_000)
	wantLarge := func(what string, got []byte) {
		t.Helper()
		if !bytes.Equal(got, large) {
			t.Errorf("%s: got %d bytes, want %d others", what, len(got), len(large))
		}
	}

	// A large script's tool runs a large job.
	job := api.Job{Command: shell("cat"), Files: map[string]api.File{"f": {Data: large, Mode: 0o644}}, Collect: []api.Collect{{Path: "f"}}}
	job.Stdin.Data, job.Steps = large, []api.Step{{Command: api.Command{Cmd: api.Argv{"cat", "f", "f"}, Options: api.Options{MaxOutput: 3 << 20}}}}
	padding := strings.Repeat("x", 200_000)
	script := api.Script{Language: "python", Source: "def main(_): return len(call_tool('t', 0)) #" + padding, Tools: []string{"t"}}
	result, err := s.RunScript(ctx, script, api.Streams{}, func(ctx context.Context, _ api.Call) (jsontext.Value, error) {
		nested, err := s.Run(ctx, job, api.Streams{})
		if err != nil {
			return nil, err
		}
		wantLarge("stdout", nested.StdoutBase64)
		wantLarge("the file", nested.Files["f"].Data)
		wantLarge("the step", nested.Steps[0].StdoutBase64[len(large):])
		return jsontext.Value(`"` + padding + `"`), nil
	})
	check(t, err)
	wantText(t, "the script's value", string(result.Value), "200000")

	// A command whose arguments keep all the budget waits for a process, which waits for its input.
	s.create("w")
	process, err := api.OpStart.Call(ctx, s.Sandbox("w"), api.Exec{Command: shell("cat > part; mv part whole")})
	check(t, err)
	waiter := shell("touch started; until [ -e whole ]; do sleep 0.1; done; cat whole")
	waiter.Cmd = append(waiter.Cmd, padding[:100_000], padding[:100_000])
	var waiting sync.WaitGroup
	defer waiting.Wait()
	waiting.Go(func() {
		res, err := s.Sandbox("w").Exec(ctx, api.Exec{Command: waiter}, api.Streams{Stderr: io.Discard}) // on a WebSocket
		if err != nil || res.Status != container.StatusOK {
			t.Errorf("the command ended %s: %v", res.Status, err)
			return
		}
		wantLarge("the process's input", res.StdoutBase64)
	})
	s.sh("w", "until [ -e started ]; do sleep 0.1; done")
	check(t, api.OpWriteStdin.Call(ctx, s.Sandbox("w"), api.StdinArgs{ID: process.ID, Input: api.Input{Data: large, End: true}}))
}

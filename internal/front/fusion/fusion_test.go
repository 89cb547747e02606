package fusion

import (
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

func TestACompiledLanguageRunsInAStepWithItsOwnLimits(t *testing.T) {
	var r Request
	if err := api.Parse([]byte(`{"language": "cpp", "code": "x", "stdin": "in", "run_timeout": 2, "memory_limit_MB": 256}`), &r); err != nil {
		t.Fatal(err)
	}
	compile, run := r.Job.ToCmd(api.Streams{}), r.Job.Steps[0].Inherit(r.Job.Command).ToCmd(api.Streams{})
	if compile.Args[0] != "g++" || compile.Timeout != 10e9 || compile.Memory != 0 || compile.Stdin != nil ||
		run.Timeout != 2e9 || run.Memory != 256<<20 || run.Stack != run.Memory || run.Stdin == nil || !run.RegularFiles {
		t.Errorf("got %+v\nand %+v", compile, run)
	}

	result := api.NewResult(r.Job, api.Verdict(container.Result{Status: "failed", ExitCode: 1, Stderr: []byte("no"), MaxRSS: 1}))
	if got := r.Answer(result, nil); got.Status != "Failed" || got.CompileResult.Stderr != "no" || got.RunResult != nil {
		t.Errorf("a compile error: got %+v", got)
	}
	result = api.NewResult(r.Job, api.Verdict(container.Result{Status: "ok"}))
	result.AddStep(api.Verdict(container.Result{Status: "ok", Stdout: []byte("out")}))
	if got := r.Answer(result, nil); got.Status != "Success" || *got.CompileResult.ReturnCode != 0 || got.RunResult.Stdout != "out" {
		t.Errorf("a success: got %+v", got)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(`{"language": "php", "code": "echo 1;", "files": {"a": "YQ==", "b": null}, "fetch_files": ["a"], "memory_limit_MB": 1e30}`)
	f.Fuzz(func(t *testing.T, text string) {
		var r Request
		if err := api.Parse([]byte(text), &r); err == nil && (r.Job.Validate() != nil || r.Job.Memory < 0 || len(r.Job.Files) == 0) {
			t.Errorf("%s gives %+v", strings.TrimSpace(text), r.Job)
		}
	})
}

package fusion

import (
	"strings"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/spool"
)

// Response is the answer of /run_code.
type Response struct {
	Status          string            `json:"status"`
	Message         string            `json:"message"`
	CompileResult   *commandResult    `json:"compile_result"`
	RunResult       *commandResult    `json:"run_result"`
	ExecutorPodName *string           `json:"executor_pod_name"`
	Files           map[string][]byte `json:"files"`
}

type commandResult struct {
	Status        string  `json:"status"`
	ExecutionTime float64 `json:"execution_time"` // seconds
	ReturnCode    *int    `json:"return_code"`
	Stdout        string  `json:"stdout"`
	Stderr        string  `json:"stderr"`
}

// Failure is the answer for code that has no verdict.
func Failure(message string) Response { return Response{Status: "SandboxError", Message: message} }

// Answer describes the result of r's job, whose stand-ins are of s.
func (r *Request) Answer(result api.Result, s *spool.Spool) Response {
	if result.Status == api.StatusError {
		return Failure(result.Error)
	}
	answer := Response{Status: "Success", Files: map[string][]byte{}}
	last := result.Outcome
	if len(r.Job.Steps) == 0 {
		answer.RunResult = describe(last)
	} else if answer.CompileResult = describe(last); len(result.Steps) > 0 {
		last = result.Steps[0]
		answer.RunResult = describe(last)
	}
	switch {
	case last.ExitCode == 127 && last.MaxRSSBytes == 0 && last.DurationMS == 0: // no process has started
		return Failure("the image lacks a tool of this language: " + strings.TrimSpace(strings.TrimPrefix(last.Stderr, "warmpool:")))
	case last.Status == container.StatusOOM:
		answer.Status, answer.Message = "Failed", "it ran out of memory"
	case last.Status != container.StatusOK:
		answer.Status = "Failed"
	case last.StdoutTruncated:
		answer.Status, answer.Message = "Failed", "it printed more than a server keeps"
	}
	for name, file := range result.Files {
		if file.Error == "" {
			answer.Files[name] = s.ForBase64(file.Data)
		}
	}
	return answer
}

func describe(outcome api.Outcome) *commandResult {
	const signalled, killed = 128, -9
	described := &commandResult{"Finished", outcome.DurationMS / 1000, &outcome.ExitCode, outcome.Stdout, outcome.Stderr}
	switch {
	case outcome.Status == container.StatusTimeout:
		described.Status, described.ReturnCode = "TimeLimitExceeded", nil
	case outcome.Signal != "":
		described.ReturnCode = new(signalled - outcome.ExitCode)
	case outcome.Status == container.StatusOOM && outcome.ExitCode == 0:
		described.ReturnCode = new(killed)
	}
	return described
}

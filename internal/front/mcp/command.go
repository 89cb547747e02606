package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/service/api"
)

// maxWait bounds any time that a model may ask for.
const maxWait = time.Hour

type runArgs struct {
	Command        string  `json:"command" jsonschema:"the shell command; it may have many lines"`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" jsonschema:"end the command after this long, even in the background; at most 3600, and by default no limit"`
}

func (w *workspace) runCommand(ctx context.Context, in runArgs) (sdk.Content, error) {
	timeout, err := seconds("timeout_seconds", in.TimeoutSeconds)
	if err != nil {
		return nil, err
	}
	cmd, err := w.shell(ctx, in.Command)
	if err != nil {
		return nil, err
	}
	cmd.DetachAfter = api.Duration(timeLeft(ctx))
	cmd.Timeout, cmd.MaxOutput, cmd.Keep, cmd.MergeStderr = api.Duration(timeout), maxOutput, new(demux.Both), true
	res, err := w.sandbox.Exec(ctx, cmd, api.Streams{})
	if err != nil {
		return nil, err
	}
	output := w.printed(res, "They were not kept. To see them, run the command with > FILE 2>&1, then use read_file or grep.")
	switch p := res.Process; {
	case p != nil:
		w.markRead(p.ID, p.OutputBytes)
		return withFooter(output, "still running, as background process %d: read_process with wait_seconds gets the rest, and stop_process ends it. "+
			"Its cd and exports will not carry over", p.ID), nil
	case res.Status == container.StatusTimeout && (timeout == 0 || timeout > time.Duration(cmd.DetachAfter)):
		return withFooter(output, "it was ended, since it ran long and no more processes can go on in the background: end some with stop_process"), nil
	case res.Status == container.StatusTimeout:
		return withFooter(output, "timed out after %v, and was ended; raise timeout_seconds, or leave it out%s", timeout, limits[res.Limit]), nil
	}
	return withFooter(output, "%s%s", ending(res.Status, res.ExitCode, res.Signal), limits[res.Limit]), nil
}

// limits continue a footer. A limit can come with any status, even with exit code 0.
var limits = map[container.Limit]string{
	container.LimitProcesses: "; the sandbox reached its limit on processes",
	container.LimitScratch:   "; the sandbox ran out of space for files",
	container.LimitDisk:      "; the sandbox's files passed their limit on disk, so a command that adds to them is killed: delete some",
	container.LimitMemory:    "; a process was killed because the sandbox ran out of memory",
}

// printed shows what a command wrote, and queues its notice.
func (w *workspace) printed(res api.ExecResult, advice string) string {
	w.notify(res.Notice)
	kept := res.StdoutBase64
	if kept == nil {
		kept = []byte(res.Stdout)
	}
	return show(kept, res.StdoutDropped, advice)
}

// shell prefers bash, since that is what models write.
func (w *workspace) shell(ctx context.Context, script string) (api.Exec, error) {
	if strings.TrimSpace(script) == "" {
		return api.Exec{}, errors.New("command is empty")
	}
	program := "/bin/bash"
	if _, err := api.OpStat.Call(ctx, w.sandbox, program); err != nil {
		program = "/bin/sh"
	}
	cmd := api.Command{Cmd: api.Argv{program, "-c", script}, Options: api.Options{Env: unbuffered()}}
	return api.Exec{Command: cmd, KeepShell: true}, nil
}

// unbuffered is the environment that keeps Python from holding its output back,
// which a model would miss while it waits, and lose to a timeout.
func unbuffered() map[string]string { return map[string]string{"PYTHONUNBUFFERED": "1"} }

func ending(status container.Status, code int, signal string) string {
	end := fmt.Sprint("exit code ", code)
	if signal != "" {
		end += ", from " + signal
	}
	if status == container.StatusOOM {
		end += "; the sandbox ran out of memory"
	}
	return end
}

func seconds(name string, n float64) (time.Duration, error) {
	if n < 0 || n > maxWait.Seconds() {
		return 0, fmt.Errorf("%s is %v: want 0 to %v", name, n, maxWait.Seconds())
	}
	return time.Duration(n * float64(time.Second)), nil
}

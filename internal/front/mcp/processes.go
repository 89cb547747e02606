package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

const (
	// stopGrace is how long a process gets to act on SIGTERM.
	stopGrace = 3 * time.Second
	// inputTimeout bounds the wait for a process to take its input.
	inputTimeout = 10 * time.Second
)

type startArgs struct {
	Command string `json:"command" jsonschema:"the shell command"`
}

func (w *workspace) startProcess(ctx context.Context, in startArgs) (sdk.Content, error) {
	cmd, err := w.shell(ctx, in.Command)
	if err != nil {
		return nil, err
	}
	p, err := api.OpStart.Call(ctx, w.sandbox, cmd)
	if err != nil {
		return nil, err
	}
	w.notify(p.Notice)
	w.markRead(p.ID, 0) // ids start again if the workspace was removed
	return text("Started process %d.", p.ID), nil
}

func (w *workspace) listProcesses(ctx context.Context, _ struct{}) (sdk.Content, error) {
	list, err := api.OpProcesses.Call(ctx, w.sandbox, struct{}{})
	if err != nil || len(list.Processes) == 0 {
		return text("There are no background processes."), err
	}
	var b strings.Builder
	for _, p := range list.Processes {
		command := p.Cmd
		if len(command) == 3 && command[1] == "-c" {
			command = command[2:]
		}
		fmt.Fprintf(&b, "%s; %d bytes of output; command %.200q\n", state(p), p.OutputBytes, strings.Join(command, " "))
	}
	return text("%s", b.String()), nil
}

func state(p api.Process) string {
	why := ""
	if p.EndedBy != "" {
		why = "; " + cmp.Or(endedBy[p.EndedBy], "it ended with its container")
	}
	switch {
	case p.Status == container.StatusRunning:
		return fmt.Sprintf("process %d is running", p.ID)
	case p.Status == container.StatusTimeout:
		return fmt.Sprintf("process %d has timed out, and was ended%s", p.ID, limits[p.Limit])
	case p.ExitCode == nil:
		return fmt.Sprintf("process %d has ended, and its exit code and output are gone%s", p.ID, why)
	}
	return fmt.Sprintf("process %d has ended with %s%s%s", p.ID, ending(p.Status, *p.ExitCode, p.Signal), limits[p.Limit], why)
}

// endedBy puts [api.Process.EndedBy] into words.
var endedBy = map[string]string{
	"stop":           "the sandbox was stopped",
	"idle":           "the sandbox was stopped because it was idle",
	"lifetime":       "the sandbox was stopped at the end of its lifetime",
	"shutdown":       "the sandbox was stopped when its server shut down",
	"upgrade":        "the sandbox was restarted for an upgrade",
	"restore":        "the sandbox was put back to a snapshot",
	"resume":         "its container was given up by a resume",
	"container_lost": "its container died",
}

type processArgs struct {
	ID int `json:"id" jsonschema:"the id from start_process or run_command"`
}

type readProcessArgs struct {
	processArgs
	WaitSeconds float64 `json:"wait_seconds,omitempty" jsonschema:"if there is no new output, wait up to this long for some, or for the process to end; default 0, and one call waits about 45 at most"`
	Offset      *int64  `json:"offset,omitempty" jsonschema:"read from this byte of the output instead; 0 is its start"`
}

func (w *workspace) readProcess(ctx context.Context, in readProcessArgs) (sdk.Content, error) {
	wait, err := seconds("wait_seconds", in.WaitSeconds)
	if err != nil {
		return nil, err
	}
	from := w.readUpTo(in.ID)
	if in.Offset != nil {
		from = *in.Offset
	}
	out, err := w.output(ctx, in.ID, from, min(wait, timeLeft(ctx)))
	if err != nil {
		return nil, err
	}
	list, err := api.OpProcesses.Call(ctx, w.sandbox, struct{}{})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(list.Processes, func(p api.Process) bool { return p.ID == in.ID })
	if i < 0 {
		return nil, container.ErrNoProcess
	}
	p := list.Processes[i]
	if !out.Done && p.Status != container.StatusRunning { // it ended in between, perhaps with more output
		if out, err = w.output(ctx, in.ID, from, 0); err != nil {
			return nil, err
		}
	}
	w.markRead(in.ID, out.Offset+int64(len(out.Data)))

	shown := clip(out.Data, fmt.Sprintf("To see them, call read_process with offset %d.", out.Offset+headSize))
	if out.Offset > from {
		shown = fmt.Sprintf("[%d earlier bytes are no longer kept]\n%s", out.Offset-from, shown)
	}
	if shown == "" {
		return withFooter("", "no new output; %s", state(p)), nil
	}
	return withFooter(shown, "%s", state(p)), nil
}

// output takes a wait that runs out for an answer, not a failure.
func (w *workspace) output(ctx context.Context, id int, from int64, wait time.Duration) (api.Output, error) {
	if wait > 0 {
		waiting, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		if out, err := api.OpOutput.Call(waiting, w.sandbox, api.OutputArgs{ID: id, Offset: from, Wait: true}); waiting.Err() == nil {
			return out, err
		}
	}
	return api.OpOutput.Call(ctx, w.sandbox, api.OutputArgs{ID: id, Offset: from})
}

func (w *workspace) readUpTo(id int) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.unread[id]
}

func (w *workspace) markRead(id int, offset int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unread[id] = offset
}

type writeProcessArgs struct {
	processArgs
	Input      string `json:"input,omitempty" jsonschema:"the exact text; end it with a newline to send a line"`
	CloseStdin bool   `json:"close_stdin,omitempty" jsonschema:"signal the end of input afterwards"`
}

func (w *workspace) writeProcess(ctx context.Context, in writeProcessArgs) (sdk.Content, error) {
	ctx, cancel := context.WithTimeout(ctx, inputTimeout)
	defer cancel()
	err := api.OpWriteStdin.Call(ctx, w.sandbox, api.StdinArgs{ID: in.ID, Input: api.Input{Data: []byte(in.Input), End: in.CloseStdin}})
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("process %d has not read all of its input in %v; it may have got a part", in.ID, inputTimeout)
	}
	return text("Sent %d bytes to process %d.", len(in.Input), in.ID), err
}

func (w *workspace) stopProcess(ctx context.Context, in processArgs) (sdk.Content, error) {
	if err := api.OpSignal.Call(ctx, w.sandbox, api.SignalArgs{ID: in.ID, Signal: api.Signal{Signal: "TERM"}}); err != nil {
		return nil, err
	}
	grace, cancel := context.WithTimeout(ctx, stopGrace)
	defer cancel()
	_, _ = api.OpWait.Call(grace, w.sandbox, in.ID) // ended or not, what it started may need the SIGKILL
	if err := api.OpSignal.Call(ctx, w.sandbox, api.SignalArgs{ID: in.ID, Signal: api.Signal{Signal: "KILL"}}); err != nil {
		return nil, err
	}
	p, err := api.OpWait.Call(ctx, w.sandbox, in.ID)
	return withFooter("", "%s", state(p)), err
}

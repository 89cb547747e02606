package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/internal/service/api"
)

func (a *app) processCommands() []*cobra.Command {
	var follow bool
	logs := a.processCommand("logs", "Print a background process's output", func(ctx context.Context, s api.Sandbox, id int) error {
		return a.logs(ctx, s, id, follow)
	})
	logs.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the process ends")

	var signal string
	kill := a.processCommand("kill", "Signal a background process and all that it started", func(ctx context.Context, s api.Sandbox, id int) error {
		return api.OpSignal.Call(ctx, s, api.SignalArgs{ID: id, Signal: api.Signal{Signal: signal}})
	})
	kill.Flags().StringVarP(&signal, "signal", "s", "TERM", "the `SIGNAL` to send")
	wait := a.processCommand("wait", "Wait for a background process, and print its exit code", a.wait)
	return []*cobra.Command{logs, kill, wait}
}

func (a *app) wait(ctx context.Context, s api.Sandbox, id int) error {
	p, err := api.OpWait.Call(ctx, s, id)
	if err != nil {
		return err
	}
	if p.ExitCode == nil {
		return fmt.Errorf("process %d has no exit code: its container went first (%s)", id, p.EndedBy)
	}
	_, err = fmt.Fprintln(pipeWriter{a.stdout}, *p.ExitCode)
	return err
}

func (a *app) processCommand(verb, short string, do func(context.Context, api.Sandbox, int) error) *cobra.Command {
	return a.serverCommand(verb+" NAME ID", short, func(ctx context.Context, s api.Workspaces, args []string) error {
		id, err := strconv.Atoi(args[1])
		if err != nil || id < 1 {
			return fmt.Errorf("%.40q is not a process's ID: `warmpool ps` lists them", args[1])
		}
		return do(ctx, s.Sandbox(args[0]), id)
	})
}

func (a *app) logs(ctx context.Context, s api.Sandbox, id int, follow bool) error {
	// Without follow, it ends where the output did when it was asked, or a talkative process would keep it for ever.
	var end int64
	list, err := api.OpProcesses.Call(ctx, s, struct{}{})
	for _, p := range list.Processes {
		if p.ID == id {
			end = p.OutputBytes
		}
	}
	for offset := int64(0); err == nil; {
		var out api.Output
		if out, err = api.OpOutput.Call(ctx, s, api.OutputArgs{ID: id, Offset: offset, Wait: follow}); err != nil {
			break
		}
		if out.Offset > offset {
			a.say("%s of output is no longer kept", size(out.Offset-offset))
		}
		_, err = pipeWriter{a.stdout}.Write(out.Data)
		if offset = out.Offset + int64(len(out.Data)); out.Done || (!follow && offset >= end) {
			break
		}
	}
	return err
}

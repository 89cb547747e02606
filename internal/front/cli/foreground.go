package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/service/api"
)

// foreground holds the flags of a command whose streams and exit code become ours.
type foreground struct {
	command     api.Command
	interactive bool
	json        bool
}

func (g *foreground) define(f *pflag.FlagSet) {
	f.BoolVarP(&g.interactive, "interactive", "i", false, "pass stdin to the command")
	f.BoolVar(&g.json, "json", false, "print one JSON result, as batch does, instead of streaming")
	config.DefineCommandFlags(f, &g.command)
}

func (g *foreground) check(cmd *cobra.Command) error {
	if !g.json && (g.command.MaxOutput != 0 || g.command.Keep != nil) {
		return usageError(cmd, errors.New("--max-output and --keep need --json: streamed output is never cut"))
	}
	return nil
}

func (a *app) streams(g *foreground) (streams api.Streams) {
	if g.interactive {
		streams.Stdin = a.stdin
	}
	if !g.json {
		streams.Stdout, streams.Stderr = pipeWriter{a.stdout}, pipeWriter{a.stderr}
	}
	return streams
}

// conclude prints result if JSON was asked for, and gives the exit code.
func (a *app) conclude(ctx context.Context, g *foreground, result any, outcome api.Outcome, err error) error {
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	if g.json {
		err = errors.Join(err, a.printJSON(result))
	}
	switch {
	case err != nil:
		return err
	case outcome.Status == container.StatusTimeout:
		return exitError(exitTimeout)
	}
	if outcome.Status == container.StatusOOM && outcome.ExitCode == 0 { // it passed --max-rss, and ended before a check
		return exitError(exitKilled)
	}
	return exitError(outcome.ExitCode)
}

func (a *app) printJSON(value any) error {
	line, err := api.Line(value)
	if err == nil {
		_, err = pipeWriter{a.stdout}.Write(line)
	}
	return err
}

// errReaderGone means that whoever read our output has stopped, as head does.
var errReaderGone = errors.New("the output's reader is gone")

// pipeWriter tells a closed pipe of ours from a broken stream to the engine.
type pipeWriter struct{ w io.Writer }

func (p pipeWriter) Write(data []byte) (int, error) {
	n, err := p.w.Write(data)
	if errors.Is(err, syscall.EPIPE) {
		err = errReaderGone
	}
	return n, err
}

// explain tells of an ending that the command's own output may not. spec is
// zero for a server's container.
func (a *app) explain(outcome api.Outcome, spec container.Spec, command api.Command) {
	switch {
	case outcome.Limit == container.LimitCPUTime:
		a.say("the command used up its processor time (see --cpu-time)")
		return
	case outcome.Limit == container.LimitMemory && outcome.Status == container.StatusOOM:
		a.say("a process of the command had %s resident (see --max-rss)", units.BytesSize(float64(outcome.MaxRSSBytes)))
		return
	}
	timeout := command.Timeout
	after, memory, processes := "", "memory", "processes"
	if spec.Image != "" && timeout == 0 && command.CPUTime <= 0 {
		timeout = api.Duration(container.DefaultTimeout)
	}
	if timeout > 0 {
		after = fmt.Sprint(" after ", time.Duration(timeout))
	}
	if spec.Memory > 0 {
		memory = "its " + units.BytesSize(float64(spec.Memory)) + " of memory"
	}
	if spec.PidsLimit > 0 {
		processes = fmt.Sprint(spec.PidsLimit, " processes")
	}
	if outcome.Status == container.StatusTimeout {
		a.say("the command timed out%s (see --timeout)", after)
	}
	if outcome.Status == container.StatusOOM || outcome.Limit == container.LimitMemory {
		a.say("a process was killed because the container ran out of %s (see --memory)", memory)
	}
	switch outcome.Limit {
	case container.LimitProcesses:
		a.say("the command reached the limit of %s (see --pids-limit)", processes)
	case container.LimitScratch:
		a.say("the command ran out of space in %s (see %s)", escape(outcome.LimitPath, ""), scratchFlags(outcome.LimitPath, spec))
	case container.LimitDisk:
		a.say("the workdir and HOME passed their limit on disk, so a command that adds to them is killed: delete files (see --workdir-size and --max-saved-size)")
	}
}

// scratchFlags names what sizes a folder. With a server, spec is empty.
func scratchFlags(dir string, spec container.Spec) string {
	switch {
	case dir == spec.Workdir:
		return "--workdir-size and --storage"
	case dir == "/tmp":
		return "--tmp-size"
	case dir == "/dev/shm":
		return "--shm-size"
	case dir == spec.Home, dir == container.DefaultHome:
		return "--memory and --storage"
	case spec.Workdir == "":
		return "the server's --workdir-size, --memory and --storage"
	}
	return "--memory"
}

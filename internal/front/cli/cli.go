// Package cli is the warmpool command: its flags, and what it prints.
// Data goes to stdout; logs, progress and summaries go to stderr.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/service/api"
)

// The exit codes that are not a command's own.
const (
	exitIncomplete = 1 // a job has no verdict, the boundary has a gap, or a save is damaged
	exitTimeout    = 124
	exitFailure    = 125 // warmpool itself failed
	exitKilled     = 137
)

// exitError ends the program with this code and nothing more to say.
type exitError int

func (c exitError) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// app is the command's surroundings.
type app struct {
	stdin  io.Reader
	stdout io.Writer
	stderr *console
	getenv func(string) string
	// executable is this program, if it can be started again.
	executable string
	args       []string // its command line

	logLevel string
}

// Main runs the command line of this process, and returns its exit code.
func Main() int {
	ctx, stop := signalContext()
	defer stop()
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: newConsole(os.Stderr), getenv: os.Getenv}
	a.executable, _ = os.Executable() // only the janitor needs it
	return a.execute(ctx, os.Args[1:])
}

func (a *app) execute(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	a.args = slices.Clone(args)
	cmd, err := root.ExecuteContextC(ctx)
	if sig, ok := errors.AsType[signalError](context.Cause(ctx)); ok && errors.Is(err, context.Canceled) {
		return sig.exitCode()
	}
	if errors.Is(err, errReaderGone) {
		return signalError{syscall.SIGPIPE}.exitCode()
	}
	if code, ok := errors.AsType[exitError](err); ok || err == nil {
		return int(code)
	}
	a.say("%v", err)
	if slices.Contains([]string{"run", "exec", "script", "code"}, cmd.Name()) && outcomeUnknown(err) {
		a.say("the command may have run, in whole or in part: check before you run it again")
	}
	return exitFailure
}

// outcomeUnknown is stricter than [api.KindOf], for which bad usage is unknown too.
func outcomeUnknown(err error) bool {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e.Kind == api.KindUnknown
	}
	return errors.Is(err, container.ErrUnknownOutcome) || errors.Is(err, api.ErrStalled)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "warmpool",
		Short: "Run commands in warm, hardened containers",
		Long: `warmpool keeps hardened containers warm and runs commands in them. Each job finds
its container clean, with no network, no privileges and a read-only root.`,
		Example: `  warmpool doctor
  warmpool run -- python3 -c 'print(6 * 7)'
  warmpool batch jobs.jsonl --output results.jsonl`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(usageError)
	root.SetUsageFunc(printUsage)

	a.logLevel = "warn"
	root.PersistentFlags().Var(config.OneOf(&a.logLevel, "debug", "info", "warn", "error", "disabled"), "log-level", "what to log on stderr")
	root.Flags().Bool("version", false, "print the version") // cobra's own would take -v
	root.AddCommand(a.runCommand(), a.batchCommand(), a.scriptCommand(), a.buildCommand(), a.doctorCommand(), a.pruneCommand())
	root.AddCommand(a.serveCommand(), a.mcpCommand(), a.janitorCommand())
	root.AddGroup(&cobra.Group{ID: workspaceGroup, Title: "Workspace commands"})
	for _, cmd := range slices.Concat(a.workspaceCommands(), a.listCommands(), a.processCommands(), a.codeCommands(),
		[]*cobra.Command{a.execCommand(), a.cpCommand(), a.forwardCommand()}) {
		cmd.GroupID = workspaceGroup
		root.AddCommand(cmd)
	}
	completeFlags(root)
	return root
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nSee '%s --help'.", err, cmd.CommandPath()) //nolint:staticcheck // It is printed as it is.
}

func (a *app) logger() zerolog.Logger {
	level, _ := zerolog.ParseLevel(a.logLevel) // the flag takes no other
	w := zerolog.ConsoleWriter{Out: a.stderr, NoColor: !a.stderr.terminal || a.getenv("NO_COLOR") != "", TimeFormat: "15:04:05"}
	// The writer quotes a field that needs it, but not the message.
	w.FormatPrepare = func(event map[string]any) error {
		if message, ok := event[zerolog.MessageFieldName].(string); ok {
			event[zerolog.MessageFieldName] = escape(message, "")
		}
		return nil
	}
	return zerolog.New(w).Level(level).With().Timestamp().Logger()
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

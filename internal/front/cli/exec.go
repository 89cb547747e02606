package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/service/api"
)

type execFlags struct {
	foreground
	tty, detach, shell bool
}

func (a *app) execCommand() *cobra.Command {
	var flags execFlags
	cmd := &cobra.Command{
		Use:   "exec [flags] NAME -- COMMAND [ARG...]",
		Short: "Run a command in a workspace",
		Long: `Run a command in a workspace, and stream its output.

The exit code is the command's, 124 after a timeout, or 125 if warmpool itself failed.`,
		Example: `  warmpool exec demo -- ls -l
  warmpool exec -it demo -- bash
  warmpool exec --shell demo -- 'cd app && . .venv/bin/activate'
  warmpool exec -d demo -- python3 -m http.server 8000`,
		ValidArgsFunction: a.completeWorkspace,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := flags.finishParsing(cmd, args)
			if err != nil {
				return usageError(cmd, err)
			}
			if help, _ := cmd.Flags().GetBool("help"); help {
				return cmd.Help()
			}
			if err := flags.check(cmd); err != nil {
				return err
			}
			server, err := a.connect()
			if err != nil {
				return err
			}
			if flags.detach {
				return a.detach(cmd.Context(), server.Sandbox(name), &flags)
			}
			result, err := a.exec(cmd.Context(), server.Sandbox(name), &flags)
			if err != nil {
				result.Outcome = api.NoVerdict(err)
			} else {
				a.notice(result.Notice)
				a.explain(result.Outcome, container.Spec{}, flags.command)
			}
			return a.conclude(cmd.Context(), &flags.foreground, result, result.Outcome, err)
		},
	}
	cmd.Flags().SetInterspersed(false) // what follows the program is its own
	config.AddGroup(cmd, "Command", func(f *pflag.FlagSet) {
		flags.define(f)
		f.BoolVarP(&flags.tty, "tty", "t", false, "give the command a terminal, and no timeout by default")
		f.BoolVarP(&flags.detach, "detach", "d", false, "run it in the background, with no timeout by default, and print its ID")
		f.BoolVar(&flags.shell, "shell", false, "start with the directory and exports that the last --shell command ended with")
		config.DefineEnvFlags(f, &flags.command.Env, "for this command")
		f.StringVar((*string)(&flags.command.Cwd), "cwd", "", "the `DIR` where it starts")
	})
	return cmd
}

// finishParsing reads the flags that stand between the name and the command.
func (e *execFlags) finishParsing(cmd *cobra.Command, args []string) (name string, err error) {
	if len(args) == 0 {
		return "", errors.New("name a workspace, and then a command")
	}
	if err := cmd.Flags().Parse(args[1:]); err != nil {
		return "", err
	}
	words := cmd.Flags().Args()
	e.command.Cwd = api.Dir(api.EscapeName(api.UnescapeName(string(e.command.Cwd)))) // JSON holds no raw bytes
	switch {
	case cmd.Flags().Changed("help"):
	case len(words) == 0:
		return "", errors.New("name a command to run, after the workspace and --")
	case e.detach && (e.interactive || e.tty):
		return "", errors.New("--detach takes neither -i nor -t")
	case e.detach && (e.command.MaxOutput != 0 || e.command.Keep != nil):
		return "", errors.New("--detach takes neither --max-output nor --keep: `warmpool logs` has the last MiB")
	case e.tty && e.json:
		return "", errors.New("a terminal's output is streamed: drop --json or -t")
	case !e.shell:
		e.command.Cmd = words
	case len(words) == 1:
		e.command.Cmd = container.Shell(words[0]).Args
	case len(words) == 3 && words[1] == "-c":
		e.command.Cmd = words // a shell of the user's choice
	default:
		e.command.Cmd = append([]string{"/bin/sh", "-c", `"$@"`, "sh"}, words...)
	}
	return args[0], nil
}

func (a *app) exec(ctx context.Context, sandbox api.Sandbox, flags *execFlags) (api.ExecResult, error) {
	request, streams := api.Exec{Command: flags.command, KeepShell: flags.shell}, a.streams(&flags.foreground)
	if flags.tty {
		request.Timeout = cmp.Or(request.Timeout, -1)
		restore, err := a.attachTerminal(&request, &streams)
		if err != nil {
			return api.ExecResult{}, &api.Error{Kind: api.KindNotRun, Err: err}
		}
		defer restore()
	}
	return sandbox.Exec(ctx, request, streams)
}

func (a *app) detach(ctx context.Context, sandbox api.Sandbox, flags *execFlags) error {
	p, err := api.OpStart.Call(ctx, sandbox, api.Exec{Command: flags.command, KeepShell: flags.shell})
	if err != nil {
		return err
	}
	a.notice(p.Notice)
	if flags.json {
		return a.printJSON(p)
	}
	_, err = fmt.Fprintln(pipeWriter{a.stdout}, p.ID)
	return err
}

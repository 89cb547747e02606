package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/service/api"
)

type codeFlags struct {
	foreground
	code, interpreter, imageDir string
	restart, interrupt          bool
}

func (a *app) codeCommands() []*cobra.Command {
	remove := a.serverCommand("rm-interpreter NAME INTERPRETER", "End one of a workspace's interpreters",
		func(ctx context.Context, s api.Workspaces, args []string) error {
			if err := (api.Cell{Code: new(""), Interpreter: args[1]}).Validate(); err != nil {
				return err
			}
			return api.OpRemoveInterpreter.Call(ctx, s.Sandbox(args[0]), cmp.Or(args[1], container.DefaultInterpreter))
		})
	return []*cobra.Command{a.codeCommand(), a.listCommand("interpreters NAME", "List a workspace's interpreters", interpreterTable), remove}
}

func (a *app) codeCommand() *cobra.Command {
	var flags codeFlags
	cmd := &cobra.Command{
		Use:   "code [flags] NAME [-c CODE | FILE | -]",
		Short: "Run Python in a workspace, and keep its variables",
		Long: `Run Python in one of a workspace's interpreters, whose variables last until the next call. The code
comes from -c, a file or stdin. What it displays, and the value of its last line, follow its output.

The exit code is 0, 1 if the code failed, 124 after a timeout, or 125 if warmpool itself failed.`,
		Example: `  warmpool code demo -c 'x = 21'
  warmpool code demo -c 'x * 2'
  warmpool code demo --images . chart.py`,
		ValidArgsFunction: a.completeWorkspace,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 || len(args) > 2:
				return usageError(cmd, errors.New("name a workspace, and then -c CODE, a file, or nothing for stdin"))
			case len(args) == 2 && cmd.Flags().Changed("code"):
				return usageError(cmd, errors.New("give -c or a file, not both"))
			case flags.interrupt && (len(args) == 2 || cmd.Flags().Changed("code") || flags.restart):
				return usageError(cmd, errors.New("--interrupt takes no code, and no --restart"))
			}
			return flags.check(cmd)
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if noCode := flags.interrupt || flags.restart && len(args) == 1; !cmd.Flags().Changed("code") && !noCode {
				if flags.code, err = a.readText(append(args, "-")[1]); err != nil {
					return err
				}
			}
			server, err := a.connect()
			if err != nil {
				return err
			}
			return a.code(cmd.Context(), server.Sandbox(args[0]), &flags)
		},
	}
	config.AddGroup(cmd, "Code", func(f *pflag.FlagSet) {
		f.StringVarP(&flags.code, "code", "c", "", "the Python `CODE` to run")
		f.StringVar(&flags.interpreter, "interpreter", container.DefaultInterpreter, "the `NAME` of the interpreter, which starts with its first use")
		f.BoolVar(&flags.restart, "restart", false, "first restart the interpreter, with no variables; stdin is then read only for -")
		f.BoolVar(&flags.interrupt, "interrupt", false, "run no code, but interrupt the cell that another caller is running")
		f.StringVar(&flags.imageDir, "images", "", "save each image that the code displays as a new file in `DIR`")
		f.BoolVar(&flags.json, "json", false, "print one JSON result, with every form of each value, instead of streaming")
		config.DefineScriptFlags(f, &flags.command)
	})
	return cmd
}

func (a *app) code(ctx context.Context, sandbox api.Sandbox, flags *codeFlags) error {
	options := flags.command.Options
	cell := api.Cell{Code: &flags.code, Interpreter: flags.interpreter, Timeout: options.Timeout, MaxOutput: options.MaxOutput, Keep: options.Keep}
	name, err := cmp.Or(flags.interpreter, container.DefaultInterpreter), cell.Validate()
	if err == nil && flags.interrupt {
		return api.OpInterruptCell.Call(ctx, sandbox, name)
	}
	if err == nil && flags.imageDir != "" {
		err = os.MkdirAll(flags.imageDir, 0o755)
	}
	if err == nil && flags.restart {
		err = api.OpRestartInterpreter.Call(ctx, sandbox, name)
	}
	if err != nil {
		return err
	}
	result, err := sandbox.RunCode(ctx, cell, a.streams(&flags.foreground))
	if err != nil {
		return a.conclude(ctx, &flags.foreground, api.NoVerdict(err), api.Outcome{}, err)
	}
	for _, display := range result.Results {
		if !flags.json {
			_, err = fmt.Fprintf(pipeWriter{a.stdout}, "%s\n", cmp.Or(string(display["text/plain"]), fmt.Sprint(slices.Sorted(maps.Keys(display)))))
		}
		if err = cmp.Or(err, a.saveImage(display, flags)); err != nil {
			return err
		}
	}
	if result.Exception != nil && !flags.json {
		fmt.Fprint(a.stderr, result.Exception.Traceback)
	}
	if result.ResultsTruncated {
		a.say("the results were cut: display less, or write to a file")
	}
	a.notice(result.Notice)
	outcome := api.Outcome{Status: result.Status, Exit: &api.Exit{Limit: result.Limit, LimitPath: result.LimitPath}}
	if a.explain(outcome, container.Spec{}, flags.command); result.Status != container.StatusOK {
		outcome.ExitCode = exitIncomplete
	}
	return a.conclude(ctx, &flags.foreground, result, outcome, nil)
}

// saveImage saves the first form of a display that is an image, if any is.
func (a *app) saveImage(display api.Display, flags *codeFlags) error {
	for _, mime := range []string{"image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml"} {
		data, ok := display[mime]
		if !ok {
			continue
		} else if flags.imageDir == "" {
			if !flags.json {
				a.say("that is an %s of %s: --images DIR saves such results", mime, size(int64(len(data))))
			}
			return nil
		}
		f, err := createImage(flags.imageDir, strings.TrimSuffix(strings.TrimPrefix(mime, "image/"), "+xml"))
		if err != nil {
			return err
		}
		_, err = f.Write(data)
		if err = cmp.Or(err, f.Close()); err == nil {
			a.say("saved %s", f.Name())
		}
		return err
	}
	return nil
}

// createImage takes the first free name of image-1.png, image-2.png and so on.
func createImage(dir, extension string) (*os.File, error) {
	for n := 1; ; n++ {
		f, err := os.OpenFile(filepath.Join(dir, fmt.Sprintf("image-%d.%s", n, extension)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if !errors.Is(err, fs.ErrExist) {
			return f, err
		}
	}
}

func interpreterTable(ctx context.Context, s api.Workspaces, args []string) (any, table, error) {
	list, err := api.OpInterpreters.Call(ctx, s.Sandbox(args[0]), struct{}{})
	rows := table{{"NAME", "STATE", "CELLS", "STARTED"}}
	for _, in := range list.Interpreters {
		rows = append(rows, []any{in.Name, either(in.Busy, "busy", "idle"), in.Cells, ago(in.StartedAt)})
	}
	return list.Interpreters, rows, err
}

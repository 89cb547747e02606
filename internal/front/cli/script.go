package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/front/textfile"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/local"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/script"
)

const maxScriptFile = 16 << 20

var languages = map[string]script.Language{
	".js": script.JavaScript, ".mjs": script.JavaScript, ".cjs": script.JavaScript,
	".ts": script.TypeScript, ".mts": script.TypeScript, ".py": script.Python,
}

type scriptFlags struct {
	config.Pool
	foreground
	language         script.Language
	input, workspace string
}

func (a *app) scriptCommand() *cobra.Command {
	var flags scriptFlags
	cmd := &cobra.Command{
		Use:   "script [flags] FILE|-",
		Short: "Call a script with JSON, and print the JSON that it returns",
		Long: `Call a script in a clean container: the default export of a JavaScript or TypeScript module, a bare
JavaScript function body that has a global input and returns a value, or main(input) in Python.

What it returns goes to stdout as JSON, and what it prints to stderr. The exit code is 0, 1 if the
script failed, 124 after a timeout, or 125 if warmpool itself failed.`,
		Example: `  warmpool script add.py --input '{"a": 1, "b": 2}'
  echo 'return input * 2' | warmpool script --image node:22-slim --language javascript --input 21 -`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError(cmd, fmt.Errorf("want one script, or - for stdin; got %d", len(args)))
			}
			return flags.check(cmd)
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.script(cmd, &flags, args[0]) },
	}
	config.AddGroup(cmd, "Script", func(f *pflag.FlagSet) {
		f.StringVar(&flags.input, "input", "null", "the script's argument, as `JSON`; @FILE reads it from a file, and @- from stdin")
		f.Var(config.OneOf(&flags.language, script.JavaScript, script.TypeScript, script.Python), "language", "what it is written in (default: by the file's extension)")
		f.StringVar(&flags.workspace, "workspace", "", "run it in the server's workspace of this `NAME`")
		f.BoolVar(&flags.json, "json", false, "print the whole result, with its output and the boundary")
		config.DefineScriptFlags(f, &flags.command)
	})
	flags.AddServerFlags(cmd)
	flags.AddContainerFlags(cmd)
	return cmd
}

func (a *app) script(cmd *cobra.Command, flags *scriptFlags, file string) error {
	request, err := a.readScript(flags, file)
	if err != nil {
		return err
	}
	service, done, err := a.scriptService(cmd, flags, &request)
	if err != nil {
		return err
	}
	defer done()
	var streams api.Streams
	if !flags.json {
		streams.Stdout, streams.Stderr = pipeWriter{a.stderr}, pipeWriter{a.stderr}
	}
	result, err := service.RunScript(cmd.Context(), request, streams, nil)
	if err != nil {
		return cmp.Or(cmd.Context().Err(), err)
	}
	a.notice(result.Process.Notice)
	if !flags.json { // a failure tells of the status itself
		a.explain(api.Outcome{Exit: &api.Exit{Limit: result.Process.Limit}}, container.Spec{}, api.Command{})
	}
	switch {
	case flags.json:
		err = a.printJSON(result)
	case result.Failure == nil:
		err = a.printJSON(result.Value)
	default:
		a.say("%s", result.Failure.Describe())
	}
	switch {
	case err != nil || result.Failure == nil:
		return err
	case result.Process.Status == container.StatusTimeout:
		return exitError(exitTimeout)
	}
	return exitError(exitIncomplete)
}

// scriptService also completes request, if it goes to a server.
func (a *app) scriptService(cmd *cobra.Command, flags *scriptFlags, request *api.Script) (_ api.Scripts, done func(), err error) {
	choose := a.chosenServer
	if flags.workspace != "" {
		choose = a.server
	}
	server, err := choose(cmd, &flags.Pool)
	if err != nil {
		return nil, nil, err
	}
	if server != nil {
		request.Pool, request.Image, request.Env = server.pool, server.image, server.env
		if flags.workspace != "" {
			request.Image = flags.Spec.Image // WARMPOOL_IMAGE is for new containers
			return server.Sandbox(flags.workspace), server.Close, nil
		}
		return server, server.Close, nil
	}
	m, err := a.openOneContainer(cmd.Context(), &flags.Pool)
	if err != nil {
		return nil, nil, err
	}
	return local.NewWorkspaces(m), func() { a.closePool(m) }, nil
}

func (a *app) openOneContainer(ctx context.Context, s *config.Pool) (*pool.Manager, error) {
	cfg, err := s.Resolve(a.getenv)
	if err != nil {
		return nil, err
	}
	cfg.MaxSize, cfg.Reuse = 1, pool.ReuseNever
	managerCfg := pool.ManagerConfig{Pools: map[string]pool.Config{pool.DefaultPool: a.observed(cfg)}, Logger: a.logger()}
	return start(ctx, a, func() (*pool.Manager, error) { return pool.NewManager(ctx, managerCfg) })
}

func (a *app) readScript(flags *scriptFlags, file string) (request api.Script, err error) {
	request = api.Script{
		Language: cmp.Or(flags.language, languages[strings.ToLower(filepath.Ext(file))]),
		Options:  flags.command.Options, MergeStderr: !flags.json,
	}
	switch {
	case request.Language == "":
		return request, fmt.Errorf("the name %s does not tell the language: give --language", file)
	case file == "-" && flags.input == "@-":
		return request, errors.New("the script and its input cannot both come from stdin")
	case file != "-":
		request.Name = strings.ToValidUTF8(filepath.Base(file), "?")
	}
	if request.Source, err = a.readText(file); err != nil {
		return request, err
	}
	input := flags.input
	if name, ok := strings.CutPrefix(input, "@"); ok {
		if input, err = a.readText(name); err != nil {
			return request, fmt.Errorf("--input: %w", err)
		}
	}
	request.Input = jsontext.Value(input)
	if err := request.Input.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false)); err != nil {
		return request, fmt.Errorf(`--input is not JSON (a text needs its own quotes, as in '"text"'): %w`, err)
	}
	return request, nil
}

// readText reads a file, or stdin for "-", in any encoding that a batch takes.
func (a *app) readText(name string) (string, error) {
	source := a.stdin
	if name != "-" {
		f, err := os.Open(name)
		if err != nil {
			return "", err
		}
		defer f.Close()
		source = f
	}
	var text []byte
	decoded, err := textfile.AsUTF8(source)
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(decoded, maxScriptFile+1))
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("read %s: %w", name, err)
	case len(text) > maxScriptFile:
		return "", fmt.Errorf("%s is above the limit of %d MiB", name, maxScriptFile>>20)
	case !utf8.Valid(text):
		return "", fmt.Errorf("%s is neither UTF-8 nor UTF-16: save it as UTF-8", name)
	}
	return string(text), nil
}

package mcp

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/warmpool/warmpool/internal/service/api"
)

type pathArgs struct {
	Path string `json:"path" jsonschema:"absolute, or relative to run_command's current directory; ~ is HOME"`
}

var (
	ownHome   = regexp.MustCompile(`^(~|\$HOME|\$\{HOME\})(/|$)`)
	otherHome = regexp.MustCompile(`^~[a-z_][a-z0-9_-]*/`)
	// escapedByte is how [printable] shows a byte that is not UTF-8, as in the output of ls.
	escapedByte = regexp.MustCompile(`\\x[89a-f][0-9a-f]`)
)

// resolve turns a path that a model has written into one of the service.
func (w *workspace) resolve(ctx context.Context, path string) (string, error) {
	if otherHome.MatchString(path) {
		return "", fmt.Errorf("%s: only ~/ stands for a home folder; give an absolute path, or ./%[1]s for a folder of that name", path)
	}
	prefix := ownHome.FindString(path)
	path = unquotePath(path[len(prefix):])
	if prefix != "" {
		home, err := w.home(ctx)
		if err != nil {
			return "", fmt.Errorf("find HOME: %w", err)
		}
		path = strings.TrimSuffix(home, "/") + "/" + path
	}
	switch cwd, path := w.shellDir(), api.EscapeName(path); {
	case cwd == "" || path == "" || path[0] == '/':
		return path, nil
	case path == ".":
		return cwd, nil
	default:
		return strings.TrimSuffix(cwd, "/") + "/" + strings.TrimPrefix(path, "./"), nil
	}
}

// shellDir returns run_command's folder as last seen. It is empty until a command has run.
func (w *workspace) shellDir() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.cwd
}

// shownPath spells what resolve has returned, so that the model sees which file it has reached.
func shownPath(path string) string {
	names := strings.Split(api.UnescapeName(path), "/")
	for i := range names {
		names[i] = listed(names[i])
	}
	return strings.Join(names, "/")
}

// home leaves the shell's state alone, so that it is the model's own next command
// that learns of a folder that is gone.
func (w *workspace) home(ctx context.Context) (string, error) {
	res, err := w.sandbox.Exec(ctx, api.Exec{Command: api.Command{Cmd: api.Argv{"/bin/sh", "-c", `printf %s "$HOME"`}}}, api.Streams{})
	if err != nil {
		return "", err
	}
	w.notify(res.Notice)
	if res.ExitCode != 0 || !strings.HasPrefix(res.Stdout, "/") {
		return "", fmt.Errorf("the shell gave %.200q, and %s; give an absolute path", res.Stdout+res.Stderr, ending(res.Status, res.ExitCode, res.Signal))
	}
	return res.Stdout, nil
}

// listed quotes a name that could pose as two entries, or would be read as another.
func listed(name string) string {
	quoted := strconv.Quote(name)
	if quoted != `"`+name+`"` || name != strings.TrimSpace(name) || ownHome.MatchString(name) || otherHome.MatchString(name+"/") {
		return quoted
	}
	return name
}

// unquotePath undoes [listed], for each name in a path or for all of it.
func unquotePath(path string) string {
	if whole, ok := unquote(path); ok {
		return whole
	}
	names := strings.Split(path, "/")
	for i, name := range names {
		var quoted bool
		if names[i], quoted = unquote(name); !quoted {
			names[i] = escapedByte.ReplaceAllStringFunc(name, func(escape string) string {
				b, _ := unquote(`"` + escape + `"`)
				return b
			})
		}
	}
	return strings.Join(names, "/")
}

func unquote(text string) (string, bool) {
	plain, err := strconv.Unquote(text)
	return plain, err == nil && text[0] == '"' && plain != ""
}

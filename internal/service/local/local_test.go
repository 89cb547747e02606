package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

// fakeLease fails at exact moments, which a real container cannot be made to.
// A command's program names its status.
type fakeLease struct {
	writeErr, execErr  error
	readErr            error
	files              map[string]string
	ran                []container.Cmd
	acquired, released int
}

func (f *fakeLease) Exec(_ context.Context, cmd container.Cmd) (container.Result, error) {
	if len(cmd.Files) > 0 && f.writeErr != nil {
		return container.Result{}, errors.Join(container.ErrNotRun, f.writeErr)
	}
	f.ran = append(f.ran, cmd)
	if cmd.Args[0] == "lost" {
		return container.Result{}, errors.Join(container.ErrLost, container.ErrUnknownOutcome)
	}
	return container.Result{Status: container.Status(cmd.Args[0])}, f.execErr
}

func (f *fakeLease) WriteFrom(context.Context, string, io.Reader, fs.FileMode) error {
	return f.writeErr
}
func (f *fakeLease) ReadDir(context.Context, string) ([]fs.DirEntry, error) { return nil, f.readErr }
func (f *fakeLease) Stat(context.Context, string) (fs.FileInfo, error)      { return nil, f.readErr }
func (f *fakeLease) KillAll(context.Context) error                          { return nil }
func (f *fakeLease) imageID() string                                        { return "" }
func (f *fakeLease) Release()                                               { f.released++ }

func (f *fakeLease) ReadTo(_ context.Context, name string, w io.Writer) error {
	_, err := io.WriteString(w, f.files[name])
	return errors.Join(err, f.readErr)
}

func (f *fakeLease) run(t *testing.T, text string) (api.Result, error) {
	t.Helper()
	job, err := api.ParseJob([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	s := Service{acquire: func(context.Context, api.Job) (lease, error) { f.acquired++; return f, nil }}
	result, err := s.Run(t.Context(), job, api.Streams{})
	if f.released != f.acquired {
		t.Errorf("acquired %d, released %d", f.acquired, f.released)
	}
	return result, err
}

func TestOnlyAJobThatCertainlyDidNotRunIsTriedAgain(t *testing.T) {
	for name, c := range map[string]struct {
		lease fakeLease
		tries int
		kind  api.ErrorKind
	}{
		"lost while writing": {fakeLease{writeErr: container.ErrLost}, attempts, api.KindNotRun},
		"lost before start":  {fakeLease{execErr: errors.Join(container.ErrLost, container.ErrNotRun)}, attempts, api.KindNotRun},
		"lost after start":   {fakeLease{execErr: errors.Join(container.ErrLost, container.ErrUnknownOutcome)}, 1, api.KindUnknown},
		"lost at collection": {fakeLease{readErr: container.ErrLost}, 1, api.KindUnknown},
		"unwritable file":    {fakeLease{writeErr: fs.ErrPermission}, 1, api.KindNotRun},
	} {
		_, err := c.lease.run(t, `{"cmd": ["ok"], "files": {"f": ""}, "collect": ["f"]}`)
		if err == nil || api.KindOf(err) != c.kind || c.lease.acquired != c.tries {
			t.Errorf("%s: %d tries, %s: %v", name, c.lease.acquired, api.KindOf(err), err)
		}
	}
}

func TestAJobIsOKOnlyIfAllItsStepsAre(t *testing.T) {
	for _, c := range []struct {
		commands string
		status   container.Status
		steps    int
	}{
		{"ok ok ok", "ok", 2},
		{"ok timeout failed ok", "timeout", 3},
		{"ok failed lost", "error", 2},
		{"failed ok", "failed", 0},
	} {
		first, rest, _ := strings.Cut(c.commands, " ")
		var l fakeLease
		result, err := l.run(t, `{"cmd":["`+first+`"],"steps":[{"cmd":["`+strings.ReplaceAll(rest, " ", `"]},{"cmd":["`)+`"]}]}`)
		if err != nil || result.Status != c.status || len(result.Steps) != c.steps || l.acquired != 1 {
			t.Errorf("%s: %s with %d steps in %d tries: %v", c.commands, result.Status, len(result.Steps), l.acquired, err)
		}
	}
}

func TestAStepInheritsAllButStdin(t *testing.T) {
	var l fakeLease
	_, err := l.run(t, `{"cmd":["ok"],"stdin":"x","cwd":"d","timeout":3,"keep":"tail","env":{"A":"1","B":"1"},
		"steps":[{"cmd":["ok"],"keep":"head","env":{"B":"2"}}]}`)
	if err != nil {
		t.Fatal(err)
	}
	step := l.ran[1]
	if step.Stdin != nil || step.Dir != "d" || step.Timeout != 3*time.Second || step.Keep.String() != "head" ||
		!maps.Equal(step.Env, map[string]string{"A": "1", "B": "2"}) {
		t.Errorf("got %+v", step)
	}
}

func TestAFileThatDoesNotFitLeavesTheLimitToOthers(t *testing.T) {
	l := &fakeLease{files: map[string]string{"a": "123", "b": "456", "c": "78"}}
	got, err := collect(t.Context(), l, []api.Collect{{Path: "a"}, {Path: "a"}, {Path: "b"}, {Path: "c"}}, 5, nil)
	if err != nil || string(got["a"].Data) != "123" || !strings.Contains(got["b"].Error, "too large") || string(got["c"].Data) != "78" {
		t.Errorf("got %+v", got)
	}
}

func TestAGlobOfCountlessAlternativesEnds(t *testing.T) {
	for _, glob := range []string{"*" + strings.Repeat("{,}", 1000) + "x", strings.Repeat("{a,b}", 800) + "/*"} {
		got, err := collect(t.Context(), &fakeLease{readErr: fs.ErrNotExist}, []api.Collect{{Path: glob, IsGlob: true}}, 5, nil)
		if err != nil || got[glob].Error != errTooManyEntries.Error() {
			t.Errorf("%.20s: got %.200q and %v", glob, got[glob].Error, err)
		}
	}
}

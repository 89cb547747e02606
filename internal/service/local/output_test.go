package local

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/spool"
)

func FuzzResultIsTheSameThroughASpool(f *testing.F) {
	for _, unit := range []string{"", "a", "\x00\"\\<", "é€😀", "\u2028\uFFFD", "\xff", "a\xe2\x82", "\xf0\x9f\x98\uFFFD\x80\x80"} {
		f.Add(unit, uint32(1), true)
		f.Add(unit, uint32(70_001), false)
	}
	f.Fuzz(func(t *testing.T, unit string, size uint32, diverted bool) {
		data := strings.Repeat(unit, int(size%100_000)/max(len(unit), 1)+1)
		line := func(s *spool.Spool) []byte {
			cmd, res := container.Cmd{}, container.Result{Stdout: []byte(data), Stderr: []byte("x" + data)}
			if diverted {
				cmd.MaxOutput = api.MaxCaptureBytes
			}
			out := newOutput(s, &cmd)
			if cmd.Stdout != nil {
				_, _ = cmd.Stdout.Write(res.Stdout)
				_, _ = cmd.Stderr.Write(res.Stderr)
				res = container.Result{}
			}
			ended, describeErr := out.describe(res, nil)
			files, collectErr := collect(t.Context(), &fakeLease{files: map[string]string{"f": data}}, []api.Collect{{Path: "f"}}, 1<<30, s)
			text, err := api.Line(api.Result{Outcome: ended.Outcome, Files: files})
			if err := errors.Join(describeErr, collectErr, err); err != nil {
				t.Fatal(err)
			}
			return text
		}
		s := spool.NewBudget(1<<20, t.TempDir()).New()
		defer s.Close()
		var got bytes.Buffer
		if err := s.Expand(&got, line(s)); err != nil || !bytes.Equal(got.Bytes(), line(nil)) {
			t.Errorf("got %.200q, want %.200q: %v", got.Bytes(), line(nil), err)
		}
	})
}

package batch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// resultFile is a path for --output.
type resultFile struct {
	*testing.T
	path string
}

func newResultFile(t *testing.T) resultFile {
	return resultFile{t, filepath.Join(t.TempDir(), "results")}
}

func (r resultFile) read(suffix string) []byte {
	r.Helper()
	data, err := os.ReadFile(r.path + suffix)
	if err != nil {
		r.Fatal(err)
	}
	return data
}

func (r resultFile) write(data []byte) {
	r.Helper()
	if err := os.WriteFile(r.path, data, 0o600); err != nil {
		r.Fatal(err)
	}
}

// resume returns the scripts that ran. The script named by broken gets an error.
func (r resultFile) resume(input io.Reader, keepOrder bool, broken string) (ran []string) {
	r.Helper()
	f, err := OpenFile(r.path, true, keepOrder)
	if err != nil {
		r.Fatal(err)
	}
	_, err = Run(r.Context(), service(func(_ context.Context, script string) error {
		if ran = append(ran, script); script == broken {
			return errors.New("broken")
		}
		return nil
	}), input, f, Options{})
	if err = errors.Join(err, f.Close()); err != nil {
		r.Fatal(err)
	}
	return ran
}

func TestAResumeFromAnyCutGivesEachJobOneResult(t *testing.T) {
	r := newResultFile(t)
	r.resume(jobs("a", "a", "b"), false, "")
	lines := slices.Collect(bytes.Lines(r.read("")))
	finished := slices.Concat(lines[1], lines[2], lines[0]) // the second twin came first
	for size := range len(finished) + 1 {
		if size%29 != 0 && size < len(finished)-2 {
			continue
		}
		r.write(finished[:size])
		ran := r.resume(jobs("a", "a", "b"), true, "")
		expect(t, brief(t, r.read("")), "1=a", "2=a", "3=b")
		if whole := bytes.Count(finished[:min(size+1, len(finished))], []byte("\n")); len(ran) != 3-whole {
			t.Errorf("cut at %d with %d whole results: ran %q", size, whole, ran)
		}
	}
}

func TestAResumeReplacesErrors(t *testing.T) {
	r := newResultFile(t)
	r.resume(jobs("a", "b", "c"), false, "b")
	expect(t, r.resume(jobs("a", "b", "c"), false, ""), "b")
	expect(t, brief(t, r.read("")), "1=a", "3=c", "2=b")
}

func TestAResumeFollowsAnEditedInput(t *testing.T) {
	r := newResultFile(t)
	r.resume(jobs("a", "b", "c"), false, "")
	expect(t, r.resume(jobs("c", "new", "a", "a"), false, ""), "new", "a")
	expect(t, brief(t, r.read("")), "1=c", "2=new", "3=a", "4=a")
	expect(t, brief(t, r.read(StaleSuffix)), "2=b")
}

func TestAResumeMatchesByContent(t *testing.T) {
	r := newResultFile(t)
	r.resume(strings.NewReader(`{"id":"x","cmd":"a"}`), false, "")
	ran := r.resume(strings.NewReader(`[{"id":"x","cmd":"b"}, {"id":"y","cmd":"a"}, {"cmd": "\u0061", "id": "x"}]`), true, "")
	expect(t, ran, "b", "a")
	expect(t, brief(t, r.read("")), `"x"=b`, `"y"=a`, `"x"=a`)
}

func TestTheJobHashNeverChanges(t *testing.T) {
	r := newResultFile(t)
	r.write([]byte(`{"v":1,"id":1,"status":"ok","job_hash":"c1eec050311ea25e043cd23b1bbbc88d"}` + "\n"))
	expect(t, r.resume(jobs("a"), false, ""))
}

func TestOtherFilesAreRefusedAndLeftAlone(t *testing.T) {
	r := newResultFile(t)
	for _, content := range []string{"notes", jobB, jobB + "\n", `{"v":2}` + "\n", "{\n}\n"} {
		r.write([]byte(content))
		for _, resume := range []bool{false, true} {
			if _, err := OpenFile(r.path, resume, false); err == nil || string(r.read("")) != content {
				t.Errorf("%q, resume %v: %v", content, resume, err)
			}
		}
	}
}

func TestASecondBatchIsRefusedAndNothingIsLeftBehind(t *testing.T) {
	r := newResultFile(t)
	first, err := OpenFile(r.path, false, false)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := OpenFile(r.path, true, false); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("got %v", err)
	}
	err = first.Close()
	if left, _ := filepath.Glob(r.path + "*"); err != nil || len(left) > 0 {
		t.Errorf("left %q: %v", left, err)
	}
}

func FuzzReadEarlier(f *testing.F) {
	f.Add([]byte(`{"v":1,"id":1,"status":"ok","job_hash":"c1eec050311ea25e043cd23b1bbbc88d"}` + "\n\n{\"v"))
	f.Add([]byte(`{"v":1,"id":1,"status":"ok","job_hash":"c1eec050311ea25e043cd23b1bbbc88d","settings":{"image":"a","flags":{"cpus":"2"}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		found, _ := readEarlier(bytes.NewReader(data))
		for _, e := range found.earlier {
			line, err := withID(data[e.at.Offset:][:e.at.Size], numberID(7))
			if again, _, _ := parseEarlier(line); err != nil || again.hash != e.hash || again.number != 7 {
				t.Fatalf("%q: %v", line, err)
			}
		}
	})
}

package batch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/service/api"
)

// pools is a service with settings. A job's own image has the id in ids.
type pools struct {
	service
	api.PoolSettings
	ids map[string]string
	ran []string
}

func newPools() *pools {
	p := &pools{
		PoolSettings: api.PoolSettings{Image: "py", ImageID: "sha256:1", Flags: map[string]string{"memory": "536870912", "timeout": "1m0s"}},
		ids:          map[string]string{"node": "sha256:2"},
	}
	p.service = func(_ context.Context, script string) error { p.ran = append(p.ran, script); return nil }
	return p
}

func (p *pools) Settings(_ context.Context, of api.LeaseOptions) (api.PoolSettings, error) {
	s := p.PoolSettings
	if of.Image != "" {
		if s.Image, s.ImageID = of.Image, p.ids[of.Image]; s.ImageID == "" {
			return s, errors.New("no such image")
		}
	}
	return s, nil
}

func (p *pools) Run(ctx context.Context, job api.Job, streams api.Streams) (api.Result, error) {
	s, _ := p.Settings(ctx, api.LeaseOptions{Image: job.Image})
	result, err := p.service.Run(ctx, job, streams)
	result.ImageID = s.ImageID
	return result, err
}

func (r resultFile) resumeOn(p *pools, opts Options, input string) error {
	f, err := OpenFile(r.path, true, true)
	if err != nil {
		r.Fatal(err)
	}
	opts.Settings = p.Settings
	_, err = Run(r.Context(), p, strings.NewReader(input), f, opts)
	return errors.Join(err, f.Close())
}

func wantChanged(t *testing.T, err error, want string) {
	t.Helper()
	if _, ok := errors.AsType[*ChangedError](err); !ok || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

const (
	earlierJobs = `{"cmd":"a"}` + "\n" + `{"cmd":"b","image":"node"}` + "\n"
	allJobs     = earlierJobs + `{"cmd":"c"}`
)

func TestAResumeWithOtherSettingsIsRefusedUnlessForced(t *testing.T) {
	for want, change := range map[string]func(*pools, *api.Command){
		"the image was py (sha256:1), and is py (sha256:9)":     func(p *pools, _ *api.Command) { p.ImageID = "sha256:9" },
		"the image was node (sha256:2), and is node (sha256:9)": func(p *pools, _ *api.Command) { p.ids["node"] = "sha256:9" },
		"the image was py (sha256:1), and is other":             func(p *pools, _ *api.Command) { p.Image, p.ImageID = "other", "" },
		"node (sha256:2), which cannot be had":                  func(p *pools, _ *api.Command) { clear(p.ids) },
		"--memory was 536870912, and is none":                   func(p *pools, _ *api.Command) { p.Flags["memory"] = "none" },
		"--user was unset, and is root":                         func(p *pools, _ *api.Command) { p.Flags["user"] = "root" },
		"--timeout was 1m0s, and is 5s":                         func(p *pools, _ *api.Command) { p.Flags["timeout"] = "5s" },
		"--timeout was 1m0s, and is none":                       func(_ *pools, c *api.Command) { c.Timeout = -1 },
		"--keep was head, and is tail; --max-output was":        func(_ *pools, c *api.Command) { c.Keep, c.MaxOutput = new(demux.Tail), 9 },
	} {
		r := newResultFile(t)
		if err := r.resumeOn(newPools(), Options{}, earlierJobs+"bad line"); err != nil {
			t.Fatal(err)
		}
		before, p, opts := r.read(""), newPools(), Options{}
		change(p, &opts.Defaults)
		wantChanged(t, r.resumeOn(p, opts, allJobs), want)
		if len(p.ran) > 0 || !bytes.Equal(r.read(""), before) {
			t.Errorf("%s: ran %q, and left %s", want, p.ran, r.read(""))
		}

		opts.Force = true
		if err := r.resumeOn(p, opts, allJobs); err != nil {
			t.Fatal(err)
		}
		expect(t, p.ran, "c")
		opts.Force = false
		wantChanged(t, r.resumeOn(p, opts, allJobs), want) // the old verdicts are still there
	}
}

func TestWhatCannotChangeAVerdictIsFree(t *testing.T) {
	r, p := newResultFile(t), newPools()
	if err := r.resumeOn(newPools(), Options{}, earlierJobs); err != nil {
		t.Fatal(err)
	}
	p.Image = "another name for it"
	spelledOut := api.Command{Options: api.Options{Timeout: api.Duration(time.Minute), MaxOutput: 1 << 20, Keep: new(demux.Head)}}
	if err := r.resumeOn(p, Options{Jobs: 3, EngineWait: time.Hour, Defaults: spelledOut}, allJobs); err != nil {
		t.Fatal(err)
	}
	expect(t, p.ran, "c")
}

func TestVariablesAreComparedAndNotRevealed(t *testing.T) {
	with := func(env map[string]string) *pools {
		p := newPools()
		p.PoolSettings = p.WithEnv(env)
		return p
	}
	env := map[string]string{"KEY": "hunter2"}
	r, twin := newResultFile(t), newResultFile(t)
	if err := errors.Join(r.resumeOn(with(env), Options{}, earlierJobs), twin.resumeOn(with(env), Options{}, earlierJobs)); err != nil {
		t.Fatal(err)
	}
	found, _ := readEarlier(bytes.NewReader(r.read("")))
	for _, revealing := range []string{"hunter2", with(env).Env["KEY"][:16], found.settings[0].EnvHash} {
		if bytes.Contains(twin.read(""), []byte(revealing)) {
			t.Errorf("%q is in %s", revealing, twin.read(""))
		}
	}
	wantChanged(t, r.resumeOn(with(map[string]string{"KEY": "hunter3"}), Options{}, allJobs), "another value for KEY")
	wantChanged(t, r.resumeOn(newPools(), Options{}, allJobs), "-e (--env) was KEY, and is unset")
	if err := r.resumeOn(with(env), Options{}, allJobs); err != nil {
		t.Error(err)
	}
}

func TestTheHashOfVariablesNeverChanges(t *testing.T) {
	got, err := new(envHasher).hash(api.PoolSettings{}.WithEnv(map[string]string{"B": "2", "A": "1"}).Env, "salt")
	if err != nil || got != "0dcd27e04bd1f748" {
		t.Errorf("%s, %v", got, err)
	}
}

func TestABatchEndsWhenItsServerComesBackWithOtherSettings(t *testing.T) {
	for want, restart := range map[string]func(*pools) error{
		"--memory": func(p *pools) error {
			p.Flags["memory"] = "none"
			return &api.Error{Kind: api.KindNotRun, Err: api.ErrUnavailable}
		},
		"the image": func(p *pools) error { p.ImageID = "sha256:9"; return nil },
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newPools()
			p.service = func(_ context.Context, script string) error {
				if script == "b" {
					return restart(p)
				}
				return nil
			}
			var out bytes.Buffer
			_, err := Run(t.Context(), p, jobs("a", "b", "c"), NewStream(&out, false), Options{EngineWait: time.Minute, Settings: p.Settings})
			wantChanged(t, err, want)
			if got := brief(t, out.Bytes()); len(got) == 0 || len(got) == 3 {
				t.Errorf("%s: got %q", want, got)
			}
		})
	}
}

func TestABatchNoticesARestartBetweenTwoJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, asked := newPools(), 0
		input, feed := io.Pipe()
		go func() {
			defer feed.Close()
			_, _ = io.Copy(feed, jobs("a", "b"))
			time.Sleep(time.Second)
			_, _ = io.Copy(feed, jobs("c"))
		}()
		restart := time.Now().Add(time.Second)
		_, err := Run(t.Context(), p, input, NewStream(io.Discard, false), Options{
			Settings: func(ctx context.Context, of api.LeaseOptions) (api.PoolSettings, error) {
				if asked++; !time.Now().Before(restart) {
					p.Flags["memory"] = "none"
				}
				return p.Settings(ctx, of)
			},
		})
		wantChanged(t, err, "--memory")
		expect(t, p.ran, "a", "b")
		if asked != 2 {
			t.Errorf("asked %d times, want once for each server", asked)
		}
	})
}

func TestResultsWithNoSettingsResume(t *testing.T) {
	input, inputErr := os.ReadFile("testdata/released-jobs.jsonl")
	released, err := os.ReadFile("testdata/released-results.jsonl")
	if err := errors.Join(inputErr, err); err != nil {
		t.Fatal(err)
	}
	r, p := newResultFile(t), newPools()
	r.write(released)
	if err := r.resumeOn(p, Options{}, string(input)); err != nil {
		t.Fatal(err)
	}
	expect(t, p.ran, "echo e")
	if verdicts, _, _ := bytes.Cut(released, []byte(`{"v":1,"id":5,`)); !bytes.HasPrefix(r.read(""), verdicts) {
		t.Errorf("got %s", r.read(""))
	}
}

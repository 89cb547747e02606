package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/capacity"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// scene is a test on a fake clock, with a server of two slots and a workspace "w" whose file "f" is unsaved.
type scene struct {
	*testing.T
	*server
	engine *fakeEngine
	config Config
	w      *Workspace
}

const onDisk, inMemory = true, false

func play(t *testing.T, durable bool, test func(context.Context, *scene), edits ...func(*Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &scene{T: t, engine: newFakeEngine(durable), config: testConfig(filepath.Join(t.TempDir(), "state"))}
		for _, edit := range edits {
			edit(&s.config)
		}
		s.server = s.serve(s.config, "image")
		s.w = s.get("w", Options{})
		s.must(write(t.Context(), s.w, "f", "newest"))
		test(t.Context(), s)
	})
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) fails(err, class error) {
	s.Helper()
	if !errors.Is(err, class) {
		s.Fatalf("got the error %v, want %q", err, class)
	}
}

func (s *scene) serve(config Config, image string) *server {
	s.Helper()
	server, err := s.engine.serve(config, 2, image)
	s.must(err)
	s.Cleanup(server.crash)
	return server
}

// restart follows a close or a crash.
func (s *scene) restart(image string) {
	s.Helper()
	s.server = s.serve(s.config, image)
	var err error
	s.w, err = s.Lookup("w")
	s.must(err)
}

func (s *scene) get(name string, o Options) *Workspace {
	s.Helper()
	w, err := s.Get(s.Context(), name, o)
	s.must(err)
	return w
}

func (s *scene) wantFile(w *Workspace, want string) {
	s.Helper()
	if got, err := read(s.Context(), w, "f"); got != want || err != nil {
		s.Errorf("the file of %s has %q, %v; want %q", w.name, got, err, want)
	}
}

func (s *scene) wantState(want state, slots int) {
	s.Helper()
	synctest.Wait()
	if got, _, _ := s.w.current(); got != want || s.host.queue.Used() != slots {
		s.Fatalf("it is %s with %d slots taken, want %s with %d", got, s.host.queue.Used(), want, slots)
	}
}

func (s *scene) wantNotice(parts ...string) {
	s.Helper()
	notice := s.w.Notice()
	for _, part := range parts {
		if !strings.Contains(notice, part) {
			s.Errorf("the notice %q lacks %q", notice, part)
		}
	}
}

func (s *scene) wantProcesses(want string) {
	s.Helper()
	list, err := s.w.Processes(s.Context())
	s.must(err)
	var got []string
	for _, p := range list {
		got = append(got, strings.Join(strings.Fields(fmt.Sprint(p.ID, " ", p.Status, " ", p.Signal, " ", p.EndedBy)), " "))
	}
	if strings.Join(got, ", ") != want {
		s.Errorf("the processes are %q, want %q", got, want)
	}
}

func (s *scene) start(working bool) {
	s.Helper()
	_, err := startProcess(s.Context(), s.w, working)
	s.must(err)
}

func (s *scene) id() string { return s.w.Record().Container }

func TestFilesOutliveTheirContainer(t *testing.T) {
	play(t, onDisk, func(_ context.Context, s *scene) {
		s.start(false)
		s.engine.kill(s.id())
		s.wantFile(s.w, "newest")
		s.wantNotice("new container", "intact")
		s.wantProcesses("1 unknown container_lost")
	})
}

func TestFilesThatOutlivedTheirContainerAreSavedUnasked(t *testing.T) {
	play(t, onDisk, func(_ context.Context, s *scene) {
		s.engine.kill(s.id())
		time.Sleep(time.Second)
		s.wantState(onVolumes, 0)
		time.Sleep(quietTime)
		s.wantState(stopped, 0)
		if left := s.engine.inventory(); len(left) > 0 {
			s.Errorf("the engine still has %v", left)
		}
		s.wantFile(s.w, "newest")
	})
}

func TestFilesThatAreReallyGoneAreLostUntilResumed(t *testing.T) {
	for _, durable := range []bool{inMemory, onDisk} {
		play(t, durable, func(ctx context.Context, s *scene) {
			s.must(errors.Join(s.w.Checkpoint(ctx), write(ctx, s.w, "f", "unsaved")))
			s.engine.locked(func() { clear(s.engine.claims) })
			s.engine.kill(s.id())
			if _, ok := errors.AsType[*LostError](s.w.KeepAlive(ctx)); !ok {
				s.Fatal("the loss is not reported")
			}
			others := []*capacity.Slot{s.host.queue.Adopt(), s.host.queue.Adopt()}
			s.fails(s.w.Resume(ctx, false), capacity.ErrTimeout)
			others[0].Release()
			others[1].Release()
			s.wantState(lost, 0)
			s.must(s.w.Resume(ctx, false))
			s.wantNotice("restored")
			s.wantFile(s.w, "newest")
		})
	}
}

func TestAContainerThatSeemedGoneIsFoundAgain(t *testing.T) {
	for _, durable := range []bool{inMemory, onDisk} {
		play(t, durable, func(ctx context.Context, s *scene) {
			containers, volumes := map[string]*fakeContainer{}, map[string]files{}
			swapEngines := func() {
				s.engine.setDown(true)
				s.engine.locked(func() {
					s.engine.containers, s.engine.volumes, containers, volumes = containers, volumes, s.engine.containers, s.engine.volumes
				})
				s.engine.setDown(false)
			}
			swapEngines()
			time.Sleep(time.Minute)
			s.wantState(lost, 0)
			swapEngines()
			s.must(s.w.Resume(ctx, false))
			s.wantFile(s.w, "newest")
		})
	}
}

func TestACallNeverEntersAContainerThatIsNotReady(t *testing.T) {
	for delay := time.Duration(0); delay < 15*time.Millisecond; delay += time.Millisecond {
		play(t, onDisk, func(ctx context.Context, s *scene) {
			s.start(false)
			s.crash()
			s.engine.kill(s.id())
			s.restart("newer")
			time.Sleep(quietTime + delay + time.Millisecond/2) // into the rescue
			s.start(false)
			s.wantNotice("did not survive")
			s.wantProcesses("1 unknown container_lost, 2 running")
			s.must(call(ctx, s.w, func(c *fakeContainer) {
				if c.image != "image" {
					s.Errorf("after %v, it runs in %s", delay, c.image)
				}
			}))
		})
	}
}

func TestTheRescueComesSoonAfterASlotIsFree(t *testing.T) {
	play(t, onDisk, func(_ context.Context, s *scene) {
		s.engine.kill(s.id())
		first, second := s.host.queue.Adopt(), s.host.queue.Adopt()
		time.Sleep(time.Hour)
		first.Release()
		second.Release()
		time.Sleep(rescueWait + time.Second)
		s.wantState(stopped, 0)
	})
}

func TestResumeRecoversAPausedContainer(t *testing.T) {
	play(t, inMemory, func(ctx context.Context, s *scene) {
		s.engine.with(s.id(), func(c *fakeContainer) { c.paused = true })
		s.must(s.w.Resume(ctx, false)) // before anything has noticed
		s.engine.with(s.id(), func(c *fakeContainer) { c.paused = true })
		s.fails(write(ctx, s.w, "f", "never"), ErrUnreachable)
		time.Sleep(time.Hour)
		s.wantState(unreachable, 1)
		s.must(s.w.Resume(ctx, false))
		s.wantFile(s.w, "newest")
	})
}

func TestOnlyForceGivesUpASilentContainer(t *testing.T) {
	for durable, want := range map[bool]string{inMemory: "", onDisk: "newest"} {
		play(t, durable, func(ctx context.Context, s *scene) {
			s.engine.with(s.id(), func(c *fakeContainer) { c.silent = true })
			s.fails(s.w.Resume(ctx, false), ErrUnreachable)
			s.must(s.w.Resume(ctx, true))
			s.wantFile(s.w, want)
			s.wantState(running, 1)
		})
	}
}

func TestAnOutageCostsNothingAndNeedsNoCall(t *testing.T) {
	play(t, inMemory, func(ctx context.Context, s *scene) {
		s.engine.setDown(true)
		s.fails(s.w.Delete(ctx), driver.ErrUnavailable)
		s.fails(s.w.Resume(ctx, true), driver.ErrUnavailable)
		s.wantState(unreachable, 1)
		s.engine.setDown(false)
		time.Sleep(maxReconnectWait + quietTime + time.Second)
		if s.wantState(running, 1); s.w.Info().SavedAt.IsZero() {
			s.Error("it was not saved")
		}
		time.Sleep(idleTimeout)
		s.wantState(stopped, 0)
		s.wantFile(s.w, "newest")
	})
}

func TestAProcessThatWorksIsNotIdleButOneThatWaitsIs(t *testing.T) {
	play(t, onDisk, func(ctx context.Context, s *scene) {
		s.start(true)
		time.Sleep(3 * idleTimeout)
		s.wantState(running, 1)
		s.engine.with(s.id(), func(c *fakeContainer) { c.working = false })
		time.Sleep(idleTimeout + time.Second)
		s.wantState(stopped, 0)

		s.must(s.close())
		s.restart("image")
		s.wantProcesses("1 failed SIGTERM idle")
		ended, err := s.w.Ended(ctx, 1)
		s.must(err)
		if out, err := s.w.EndedOutput(ended, 3); string(out.Data) != fakeOutput[3:] || out.Offset != 3 || !out.Done {
			s.Errorf("its output is %+v, %v", out, err)
		}
		_, err = s.w.Ended(ctx, 2)
		s.fails(err, container.ErrNoProcess)
		s.wantState(stopped, 0)
		s.start(false)
		s.wantProcesses("1 failed SIGTERM idle, 2 running")
	})
}

func TestAWorkspaceComesBackInItsOwnImage(t *testing.T) {
	play(t, onDisk, func(ctx context.Context, s *scene) {
		runsIn := func(want string) {
			s.Helper()
			s.must(call(ctx, s.w, func(c *fakeContainer) {
				if c.image != want {
					s.Errorf("it runs in %s, want %s", c.image, want)
				}
			}))
			if listed := s.w.Info().Image; listed != want {
				s.Errorf("it is listed with %s, want %s", listed, want)
			}
			s.must(s.w.Stop(ctx))
		}
		s.must(errors.Join(s.w.Stop(ctx), s.close()))
		s.restart("newer")
		runsIn("image")
		s.engine.locked(func() { s.engine.goneImages = []string{"image"} })
		runsIn("newer")
		s.wantNotice("runs in newer", "no such image")
		s.engine.locked(func() { s.engine.goneImages = nil })
		runsIn("image")
	})
}

func TestGetMergesOptionsAndRefusesAnotherSnapshot(t *testing.T) {
	play(t, onDisk, func(ctx context.Context, s *scene) {
		for _, name := range []string{"one", "two"} {
			_, err := s.w.Snapshot(ctx, name, false)
			s.must(err)
		}
		w := s.get("new", Options{From: "one", Env: map[string]string{"A": "1", "B": "1", "C": "1"}})
		w.SetShell(func(shell *store.Shell) { shell.Env = map[string]string{"B": "shell", "C": "shell"} })
		s.get("new", Options{From: "one", Env: map[string]string{"B": "2", "C": "1"}, IdleTimeout: time.Hour})
		r := w.Record()
		if got := fmt.Sprint(r.Env, r.Shell.Env, r.IdleTimeout, r.MaxLifetime); got != "map[A:1 B:2 C:1] map[C:shell] 1h0m0s 10m0s" {
			s.Errorf("got %s", got)
		}

		s.must(s.DeleteSnapshot("one"))
		_, err := s.w.Snapshot(ctx, "one", false)
		s.must(err)
		for name, from := range map[string]string{"new": "one", "w": "two"} {
			_, err := s.Get(ctx, name, Options{From: from})
			s.fails(err, ErrExists)
		}
	})
}

func TestACopyOfTheFolderLeavesTheOriginalAlone(t *testing.T) {
	for _, original := range []string{"live", "closed", "live but out of sight", "moved and closed"} {
		play(t, onDisk, func(ctx context.Context, s *scene) {
			s.must(errors.Join(s.w.Checkpoint(ctx), write(ctx, s.w, "f", "unsaved")))
			config := testConfig(s.config.StateDir + "-copy")
			s.must(os.CopyFS(config.StateDir, os.DirFS(s.config.StateDir)))
			home := s.config.StateDir
			switch original {
			case "closed":
				s.crash()
			case "live but out of sight":
				s.must(os.Rename(home, home+"-hidden"))
			case "moved and closed":
				s.crash()
				s.config.StateDir += "-moved"
				s.must(os.Rename(home, s.config.StateDir))
				s.restart("image")
				s.crash()
			}

			twin, err := s.serve(config, "image").Lookup("w")
			s.must(err)
			s.wantFile(twin, "newest")
			s.must(errors.Join(write(ctx, twin, "f", "the copy's"), twin.Delete(ctx)))
			if strings.Contains(original, "closed") {
				s.restart("image")
			}
			s.wantFile(s.w, "unsaved")
		})
	}
}

func TestForksAndSnapshotsPutOffTheRetention(t *testing.T) {
	const day = 24 * time.Hour
	play(t, onDisk, func(ctx context.Context, s *scene) {
		s.must(s.w.Stop(ctx))
		for i := range 4 {
			time.Sleep(day)
			var err error
			if i%2 == 0 {
				_, err = s.w.Fork(ctx, fmt.Sprint("fork", i), false)
			} else {
				_, err = s.w.Snapshot(ctx, fmt.Sprint("snapshot", i), false)
			}
			s.must(errors.Join(err, s.close()))
			s.restart("image")
		}
		time.Sleep(2 * day)
		s.wantState(removed, 0)
	}, func(c *Config) { c.Retention = day + time.Hour })
}

func TestACancelledCheckpointLeavesTheAutosaveDue(t *testing.T) {
	play(t, onDisk, func(ctx context.Context, s *scene) {
		s.engine.locked(func() { s.engine.slowSaves = true })
		brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		s.fails(s.w.Checkpoint(brief), context.DeadlineExceeded)
		time.Sleep(quietTime + 2*time.Second)
		if info := s.w.Info(); info.SavedAt.IsZero() || info.SaveErr != nil {
			s.Errorf("got %+v", info)
		}
	})
}

func TestTheLifetimeEndsProcessesEvenIfTheSaveFails(t *testing.T) {
	for durable, want := range map[bool]struct {
		state state
		slots int
	}{onDisk: {onVolumes, 0}, inMemory: {running, 1}} {
		play(t, durable, func(ctx context.Context, s *scene) {
			s.must(write(ctx, s.w, "big", tooLarge))
			s.start(false)
			time.Sleep(lifetime - time.Second)
			s.wantProcesses("1 running")
			time.Sleep(time.Minute)
			s.wantState(want.state, want.slots)
			s.wantProcesses("1 failed SIGTERM lifetime")
			s.wantNotice("only copy")
			s.must(errors.Join(write(ctx, s.w, "big", ""), s.w.Stop(ctx)))
			s.wantFile(s.w, "newest")
		})
	}
}

func TestACallThatOutlastsAStopIsNeverAcknowledged(t *testing.T) {
	play(t, onDisk, func(ctx context.Context, s *scene) {
		ended := make(chan error, 1)
		go func() {
			ended <- s.w.Use(ctx, func(context.Context, Container) error { time.Sleep(time.Minute); return nil })
		}()
		time.Sleep(time.Second)
		s.must(s.w.Stop(ctx))
		s.fails(<-ended, ErrStopped)
	})
}

func TestAWorkspaceThatCannotStartIsNotMade(t *testing.T) {
	play(t, onDisk, func(ctx context.Context, s *scene) {
		s.start(false)
		defer s.host.queue.Adopt().Release()
		_, createErr := s.Get(ctx, "new", Options{})
		_, forkErr := s.w.Fork(ctx, "fork", false)
		s.fails(createErr, capacity.ErrTimeout)
		s.fails(forkErr, capacity.ErrTimeout)
		s.must(s.close())
		if s.restart("image"); len(s.Workspaces()) != 1 {
			s.Errorf("there are %d workspaces", len(s.Workspaces()))
		}
	})
}

func TestAWorkspaceIsNotEvictedOnItsWayToItsFirstCommand(t *testing.T) {
	play(t, onDisk, func(ctx context.Context, s *scene) {
		time.Sleep(betweenCalls / 2)
		if s.Evict(ctx) {
			s.Error("it was evicted at once")
		}
		time.Sleep(betweenCalls)
		s.Evict(ctx)
		s.wantState(stopped, 0)
	})
}

func TestARemovalThatTheEngineMissesIsFinishedLater(t *testing.T) {
	play(t, onDisk, func(ctx context.Context, s *scene) {
		time.AfterFunc(1500*time.Microsecond, func() { s.engine.setDown(true) }) // just after it has answered
		s.must(s.w.Delete(ctx))
		s.wantState(removed, 1)
		s.crash()
		s.engine.setDown(false)
		s.server = s.serve(s.config, "image")
		time.Sleep(time.Second)
		if left := s.engine.inventory(); len(left) > 0 || len(s.Workspaces()) > 0 {
			s.Errorf("the engine still has %v, and the folder %v", left, s.Workspaces())
		}
	})
}

func TestAGuestOfAnotherReleaseIsReplaced(t *testing.T) {
	for _, big := range []string{"", tooLarge} {
		play(t, onDisk, func(ctx context.Context, s *scene) {
			s.must(write(ctx, s.w, "big", big))
			s.start(false)
			old := s.id()
			s.crash()
			s.engine.with(old, func(c *fakeContainer) { c.outdated = true })
			s.restart("image")
			if s.wantFile(s.w, "newest"); s.id() == old {
				s.Error("the old guest is still in use")
			}
			s.start(false)
			if last := s.w.Record().LastProcess; last != 2 {
				s.Errorf("the next process got the id %d", last)
			}
		})
	}
}

func TestProcessesShareAFolderButNoWorkspace(t *testing.T) {
	play(t, onDisk, func(ctx context.Context, s *scene) {
		other := s.serve(s.config, "image")
		_, err := other.Get(ctx, "w", Options{})
		s.fails(err, store.ErrInUse)
		_, err = s.w.Snapshot(ctx, "base", false)
		s.must(err)
		mine, err := other.Get(ctx, "temporary", Options{From: "base", Temporary: true})
		s.must(err)
		s.wantFile(mine, "newest")
		if n := len(s.serve(s.config, "image").Workspaces()); n != 2 {
			s.Errorf("a third process sees %d workspaces", n)
		}

		s.must(errors.Join(write(ctx, s.w, "f", "last"), s.close()))
		w, err := other.Get(ctx, "w", Options{})
		s.must(err)
		s.wantFile(w, "last")
		s.must(other.close())
		if s.restart("image"); len(s.Workspaces()) != 1 || len(s.engine.inventory()) > 0 {
			s.Errorf("the folder has %v, and the engine %v", s.Workspaces(), s.engine.inventory())
		}
	}, func(c *Config) { c.Shared = true })
}

func TestEveryStateCanBeReachedAndLeft(t *testing.T) {
	reached := map[state]bool{unopened: true}
	for _, events := range transitions {
		for _, next := range events {
			reached[next] = true
		}
	}
	for s := range reached {
		if (len(transitions[s]) == 0) != (s == removed) {
			t.Errorf("%s has the transitions %v", s, transitions[s])
		}
	}
	if len(reached) != len(transitions)+1 {
		t.Errorf("of %d states, %d are reached", len(transitions)+1, len(reached))
	}
}

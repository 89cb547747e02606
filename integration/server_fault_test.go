package integration

import (
	"cmp"
	"flag"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmpool/warmpool/internal/service/api"
)

var serverGap = flag.Duration("server.gap", 2*time.Second, "how long a killed server stays away")

func TestProcessesOutliveAKilledServer(t *testing.T) {
	t.Parallel()
	s := startKillableServer(t)
	s.create("w")
	s.sh("w", "echo unsaved > f")
	s.cli("exec", "-d", "w", "--", "sh", "-c", "i=0; while echo $((i += 1)); do sleep 0.1; done")
	count := func() int {
		lines := strings.Fields(s.cli("logs", "w", "1"))
		for i, line := range lines {
			wantText(t, "a line", line, strconv.Itoa(i+1))
		}
		return len(lines)
	}
	eventually(t, "it counts", func() bool { return count() > 0 })

	s.end(syscall.SIGKILL, -1)
	time.Sleep(*serverGap) // the absence is what is tested
	s.start()
	wantText(t, "the file", s.sh("w", "cat f"), "unsaved")
	wantCLIText(t, s.cli("ps", "w"), "running")
	before := count()
	t.Logf("%d lines after %v", before, *serverGap)
	eventually(t, "it counts on", func() bool { return count() > before })
}

func TestShutdownTellsTheCallsThatItEnds(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--shutdown-grace", "100ms")
	s.create("w")
	streamed := startLiveCLI(t, s.command("exec", "w", "--", "sh", "-c", "echo begun; sleep 300"))
	plain := startLiveCLI(t, s.command("exec", "--json", "w", "--", "sh", "-c", "touch begun; sleep 300"))
	streamed.stdout.await(t, "begun", 1)
	eventually(t, "both run", func() bool { return s.sh("w", "ls") == "begun" })
	s.end(syscall.SIGTERM, 0)
	for _, call := range []*liveCLI{streamed, plain} {
		call.finish(t, 125)
		wantCLIText(t, call.stderr.String(), "the server has shut down")
	}
}

func TestKillDuringASaveLosesNoEarlierSave(t *testing.T) {
	t.Parallel()
	s := startKillableServer(t, "--storage", "memory", "--workdir-size", "1g") // so that only the save is left
	s.create("w")
	s.sh("w", "echo first > f")
	s.cli("checkpoint", "w")
	s.sh("w", "echo second > f; head -c 400M /dev/urandom > large")
	w, err := s.Get(t.Context(), "w")
	check(t, err)

	saving := startLiveCLI(t, s.command("checkpoint", "w"))
	eventually(t, "a save is under way", func() bool { return folderSize(s.state) > 1<<20 })
	s.end(syscall.SIGKILL, -1)
	saving.finish(t, 125)
	check(t, removeOutside(t.Context(), w.Container))

	s.start()
	s.cliFails("warmpool resume w", "exec", "w", "--", "true")
	s.cli("resume", "w")
	wantText(t, "the files", s.sh("w", "ls; cat f"), "f\nfirst")
	if size := folderSize(s.state); size > 1<<20 {
		t.Errorf("the half-written save is still there: %d bytes", size)
	}
}

func folderSize(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil { // files come and go meanwhile
			size += info.Size()
		}
		return nil
	})
	return size
}

var turns = flag.Int("server.workspaces", 30, "how many workspaces take turns, on a tenth as many containers")

func TestManyWorkspacesTakeTurns(t *testing.T) {
	t.Parallel()
	limit := *turns / 10
	s := startServer(t, "--max-size", strconv.Itoa(limit), "--acquire-timeout", "none", "--image", busybox)
	for round := range 3 {
		var group errgroup.Group
		group.SetLimit(limit + 4)
		for i := range *turns {
			group.Go(func() error {
				name := fmt.Sprint("w", i)
				_, err := s.Create(t.Context(), name, api.WorkspaceOptions{Env: map[string]string{"NAME": name}})
				res, execErr := s.Sandbox(name).Exec(t.Context(), api.Exec{Command: shell(
					`echo $NAME | tee -a $NAME ~/$NAME > /tmp/$NAME; cat * ~/* /tmp/*`)}, api.Streams{})
				status, statusErr := s.Status(t.Context())
				if err := cmp.Or(err, execErr, statusErr); err != nil {
					return err
				}
				if want := strings.Repeat(name+"\n", 2*(round+1)+1); res.Stdout != want || status.Containers > limit {
					return fmt.Errorf("%s saw %q, among %d containers", name, res.Stdout, status.Containers)
				}
				return nil
			})
		}
		check(t, group.Wait())
	}
}

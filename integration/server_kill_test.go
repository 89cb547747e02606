package integration

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

var serverKills = flag.Int("saves.kills", killsOnAFolder, "how often TestAcknowledgedSavesSurviveSIGKILL kills its server")

// killsOnAFolder is how many a folder of version 1 meets, before the next takes its place.
const killsOnAFolder = 5

// counter writes the next number to two files, and to a third that soon makes a merge due.
// At any one moment, "first" has what "last" has or one more.
const counter = `put() { echo $n > /tmp/n; cp /tmp/n .n; mv .n $1; }
n=$(cat first 2>/dev/null); echo up
while n=$((n+1)); do put first; head -c 1000000 /dev/urandom > large; put last; sleep 0.01; done`

// killScene is a server on a copy of state-v1, and what it has acknowledged.
type killScene struct {
	*testServer
	random    *rand.Rand
	saved     int            // the least that the last save of "agent" has
	snapshots map[string]int // the same
}

func TestAcknowledgedSavesSurviveSIGKILL(t *testing.T) {
	notOnCluster(t, "a long test that no engine can affect")
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	for done := 0; done < *serverKills; done += killsOnAFolder {
		t.Run(fmt.Sprint(done), func(t *testing.T) {
			s := &killScene{random: random, snapshots: map[string]int{}, testServer: newTestServer(t, []string{
				"--image", busybox, "--allow-image", "*", "--min-idle", "0", "--max-size", "4", "--checkpoint-quiet", "none",
			})}
			s.state = copyOfState(t, "state-v1")
			s.killWhileStarting()
			for kill := range killsOnAFolder - 1 {
				s.start()
				s.killWhileSaving(kill)
				s.checkFolder()
			}
			s.start()
			s.checkRestores()
			s.finish()
		})
	}
}

// copyOfState returns a copy of a folder in testdata, with a path short enough for a socket.
func copyOfState(t *testing.T, name string) string {
	state, err := os.MkdirTemp(scratch, "s")
	check(t, err)
	check(t, os.CopyFS(state, os.DirFS(filepath.Join("testdata", name))))
	return state
}

// killWhileStarting aims at the migration, which follows the lock at once.
func (s *killScene) killWhileStarting() {
	cmd := exec.Command(cliBinary(s.t), append(s.args, "--state-dir", s.state)...)
	check(s.t, cmd.Start())
	for deadline := time.Now().Add(waitTimeout); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
		if _, err := os.Stat(filepath.Join(s.state, "lock")); err == nil {
			break
		}
	}
	time.Sleep(time.Duration(s.random.Int64N(int64(4 * time.Millisecond))))
	check(s.t, cmd.Process.Kill())
	_ = cmd.Wait() // it was killed
	s.checkFolder()
}

func (s *killScene) killWhileSaving(kill int) {
	ctx, t := s.t.Context(), s.t
	longest := 1500 * time.Millisecond
	if kill == 0 {
		longest /= 50 // the first save builds on one of version 1
		s.cli("exec", "-d", "agent", "--", "sh", "-c", counter)
	}
	// The counter must go on by itself, though it may have been paused at the last kill.
	before := s.sh("agent", "cat last 2>/dev/null || :")
	eventually(t, "the counter goes on", func() bool { return s.sh("agent", "cat last 2>/dev/null || :") != before })

	ended := make(chan error)
	go func() { ended <- s.saveForEver(ctx, kill) }()
	select {
	case err := <-ended:
		t.Fatalf("before the kill: %v", err)
	case <-time.After(time.Duration(s.random.Int64N(int64(longest)))):
	}
	s.end(syscall.SIGKILL, -1)
	t.Logf("the call that the kill met: %.80v", <-ended)
}

func (s *killScene) saveForEver(ctx context.Context, kill int) error {
	for i := 0; ; i++ {
		res, err := s.Sandbox("agent").Exec(ctx, api.Exec{Command: shell("cat last")}, api.Streams{})
		if err != nil {
			return err
		}
		n, _ := strconv.Atoi(strings.TrimSpace(res.Stdout))
		if name := fmt.Sprint(kill, "-", i); i%4 != 3 {
			_, err = s.Checkpoint(ctx, "agent")
		} else if _, err = s.Snapshot(ctx, "agent", api.SnapshotOptions{Name: name}); err == nil {
			s.snapshots[name] = n
		}
		if err != nil {
			return err
		}
		s.saved = n
	}
}

// checkFolder reads it as the kill has left it.
func (s *killScene) checkFolder() {
	ctx, t := s.t.Context(), s.t
	folder, err := pool.OpenStateFolder(s.state)
	check(t, err)
	if report, err := folder.Check(ctx); err != nil || len(report.Damaged) > 0 || report.Workspaces != 2 || report.Snapshots <= len(s.snapshots) {
		t.Fatalf("the check: %+v, %v", report, err)
	}
	var archive strings.Builder
	check(t, folder.Export(ctx, "agent", &archive))
	file := func(name string) string { return fileInArchive(t, archive.String(), name) }
	wantText(t, "the files of version 1", file("workdir/later")+file("home/.profile"), "later\nhome\n")
	if s.saved > 0 {
		s.wantCount("the last save", file("workdir/first")+file("workdir/last"), s.saved)
	}
}

func (s *killScene) wantCount(what, firstAndLast string, least int) {
	var first, last int
	if _, err := fmt.Sscan(firstAndLast, &first, &last); err != nil || last < least || first != last && first != last+1 {
		s.t.Fatalf("%s has %q, want one moment at %d or later", what, firstAndLast, least)
	}
}

// checkRestores reads every snapshot, and restores one.
func (s *killScene) checkRestores() {
	newest := "base"
	for name, least := range s.snapshots {
		var archive strings.Builder
		check(s.t, s.ExportSnapshot(s.t.Context(), name, &archive))
		s.wantCount(name, fileInArchive(s.t, archive.String(), "workdir/first")+fileInArchive(s.t, archive.String(), "workdir/last"), least)
		if least > s.snapshots[newest] {
			newest = name
		}
	}
	s.cli("restore", "agent", newest)
	if wantText(s.t, "a file of version 1", s.sh("agent", "cat hard"), "first"); newest != "base" {
		s.wantCount(newest, s.sh("agent", "cat first last"), s.snapshots[newest])
	}
	s.t.Logf("%d snapshots, and the counter at %d", len(s.snapshots), s.saved)
}

func (s *killScene) finish() {
	s.cli("rm", "agent", "small")
	s.end(syscall.SIGTERM, 0)
	// A kill can find a container half made, and a prune waits five minutes for that.
	eventually(s.t, "the engine is empty", func() bool {
		left := marked(s.t, s.mark)
		for _, c := range left {
			_ = removeOutside(s.t.Context(), c.ID) // the engine may be removing it
		}
		return len(left) == 0
	})
}

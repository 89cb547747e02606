package integration

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

var writerRounds = flag.Int("saves.rounds", 2, "how many forks, and as many stops, meet a writer of databases")

// databaseWriter moves money in two SQLite databases, one with a journal and one with
// a mapped log, and commits to git. Only SIGKILL ends it. A transaction is larger than
// the cache, so it reaches the file before its commit.
const databaseWriter = `trap '' TERM
rm -f repo/.git/*.lock repo/.git/refs/heads/*.lock
for mode in delete wal; do python3 -c '
import random, sqlite3, sys
db = sqlite3.connect(sys.argv[1] + ".db", isolation_level=None)
db.executescript("pragma synchronous = off; pragma cache_size = 10; pragma journal_mode = " + sys.argv[1])
while True:
    db.execute("begin")
    for amount in [1, -1] * 20:
        db.execute("update account set money = money + ?, note = randomblob(900) where id = ?", (amount, random.randrange(3000)))
    db.execute("update progress set commits = commits + 1")
    db.execute("commit")
    open("/tmp/" + sys.argv[1], "w").close()
' $mode & done
(cd repo; while :; do head -c 20000 /dev/urandom > $(shuf -i 1-20 -n 1); git add -A; git commit -qm step && touch /tmp/git; done) &
until [ -e /tmp/delete -a -e /tmp/wal -a -e /tmp/git ]; do sleep 0.02; done; echo up; wait`

const databaseSetup = `python3 -c '
import sqlite3
for name in "delete", "wal":
    db = sqlite3.connect(name + ".db")
    db.executescript("create table account (id integer primary key, money, note); create index by_money on account (money); create table progress as select 0 as commits")
    db.executemany("insert into account values (?, 0, randomblob(900))", [(i,) for i in range(3000)])
    db.commit()
'
git init -q repo; cd repo; git config user.name test; git config user.email test@example.com; git config gc.auto 0`

// databaseCheck prints how many commits there are in all.
const databaseCheck = `set -e; git -C repo fsck --full --strict --no-dangling >&2; git --no-optional-locks -C repo status >&2
python3 -c '
import sqlite3, sys
commits = int(sys.argv[1])
for name in "delete", "wal":
    db = sqlite3.connect(name + ".db")
    assert (found := db.execute("pragma integrity_check").fetchall()) == [("ok",)], (name, found)
    assert (found := db.execute("select sum(money), count(*) from account").fetchone()) == (0, 3000), (name, found)
    commits += db.execute("select commits from progress").fetchone()[0]
print(commits)
' $(git -C repo rev-list --count HEAD)`

func TestDatabasesStaySoundUnderAWriter(t *testing.T) {
	t.Parallel()
	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{MaxSize: 3}), "w")
	commits, total := 0, 0
	for round := range *writerRounds {
		if round%4 == 0 { // or the checks would get slower and slower
			wsh(t, w, "rm -rf ./*; "+databaseSetup)
			commits = 0
		}
		startProcess(t, w, databaseWriter)
		fork, err := w.Fork(t.Context(), "fork")
		check(t, err)
		forked, err := strconv.Atoi(wsh(t, fork, databaseCheck))
		check(t, err)
		check(t, fork.Delete(t.Context()))

		check(t, w.Stop(t.Context()))
		stopped, err := strconv.Atoi(wsh(t, w, databaseCheck))
		check(t, err)
		if forked <= commits || stopped < forked {
			t.Fatalf("round %d: %d commits before, %d in the fork and %d after the stop", round, commits, forked, stopped)
		}
		commits, total = stopped, total+stopped-commits
	}
	t.Logf("%d forks and as many stops, over %d commits", *writerRounds, total)
}

// savedNames returns the paths in a new save of w that end in suffix.
func savedNames(t *testing.T, w *pool.Workspace, suffix string) (names []string) {
	t.Helper()
	var archive strings.Builder
	check(t, w.Export(t.Context(), &archive))
	for header := range archiveEntries(t, archive.String()) {
		if strings.HasSuffix(header.Name, suffix) {
			names = append(names, header.Name)
		}
	}
	return names
}

func TestAFolderThatMovesIsSavedInOnePlace(t *testing.T) {
	t.Parallel()
	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{Pools: busyboxPool(pool.Config{})}), "w")
	wsh(t, w, "mkdir -p a/moved m z; touch a/moved/marker; cd m; seq 2000 | xargs touch")
	mover := startProcess(t, w, "echo up; while mv a/moved z && mv z/moved ~ && mv ~/moved a; do :; done")
	for range 8 {
		// Between two volumes, mv copies first.
		if names := savedNames(t, w, "/marker"); len(names) == 0 || len(names) > 1 && !strings.HasPrefix(names[1], "home/") {
			t.Fatalf("the save has the file at %q", names)
		}
	}
	if list, err := w.Processes(t.Context()); err != nil || list[0].ID != mover || list[0].Status != container.StatusRunning {
		t.Errorf("the mover has not gone on: %+v, %v", list, err)
	}
}

func TestChangesThatLeaveNoTraceAreSaved(t *testing.T) {
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{MaxSize: 4, Pools: map[string]pool.Config{
		pool.DefaultPool: {}, inMemory: {Spec: container.Spec{Storage: container.StorageMemory}},
	}})
	onEachStorage(t, func(t *testing.T, name string) {
		w := workspaceWith(t, m, name, pool.WorkspaceOptions{Pool: name})
		wsh(t, w, "printf 0 | tee mapped > backdated; touch -d @1000 backdated; mkfifo /tmp/next /tmp/done")
		startProcess(t, w, `python3 -c '
import mmap, os
fd = os.open("mapped", os.O_RDWR)
mapping = mmap.mmap(fd, 0)
os.close(fd)
print("up", flush=True)
while True:
    mapping[0] = open("/tmp/next", "rb").read()[0]
    open("/tmp/done", "w").close()
'`)
		for n := range 3 {
			// The pause outlasts the tick within which any file is read again.
			wsh(t, w, fmt.Sprintf("printf %d | tee backdated > /tmp/next; cat /tmp/done; touch -d @1000 backdated; sleep 0.1", n+1))
			var archive strings.Builder
			check(t, w.Export(t.Context(), &archive))
			for _, file := range []string{"mapped", "backdated"} {
				wantText(t, file, fileInArchive(t, archive.String(), "workdir/"+file), strconv.Itoa(n+1))
			}
		}
	})
}

func TestProcessesDoNotNoticeAPause(t *testing.T) {
	t.Parallel()
	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{}), "w")
	wsh(t, w, "mkdir many; cd many; seq 2000 | xargs touch")
	startProcess(t, w, `sleep 300 & kill -STOP $!; echo $! > /tmp/stopped; echo up; wait`)
	// With job control, a shell goes on as soon as its foreground job stops.
	shell := startProcess(t, w, `exec bash -c 'set -m; echo up; sh -c "until [ -e /tmp/enough ]; do echo >> log; done"; exit $?'`)
	for range 5 {
		check(t, w.Checkpoint(t.Context()))
	}
	wantText(t, "a process that the user stopped", wsh(t, w, "touch /tmp/enough; cut -d' ' -f3 /proc/$(cat /tmp/stopped)/stat"), "T")
	ended, err := w.Wait(t.Context(), shell)
	check(t, err)
	wantText(t, "the shell", fmt.Sprint(ended.Status, " ", ended.ExitCode), "ok 0")
}

func TestAnUploadIsSavedWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{Pools: busyboxPool(pool.Config{})}), "w")
	const size = 300_000
	upload := func(n int) error {
		return w.WriteFile(t.Context(), "f", []byte(strings.Repeat(strconv.Itoa(n%10), size)), 0)
	}
	check(t, upload(0))
	enough, ended := make(chan struct{}), make(chan error)
	go func() {
		var err error
		for n := 1; err == nil && !isClosed(enough); n++ {
			err = upload(n)
		}
		ended <- err
	}()
	for range 10 {
		var archive strings.Builder
		if err := w.Export(t.Context(), &archive); err != nil {
			t.Error(err)
		} else if text := fileInArchive(t, archive.String(), "workdir/f"); text == "" || text != strings.Repeat(text[:1], size) {
			t.Errorf("the save has %d bytes that are not one upload's", len(text))
		}
	}
	close(enough)
	check(t, <-ended)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

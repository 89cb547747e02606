package integration

import (
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

var (
	//go:embed testdata/seed_tree.py
	seedTree   string
	seedRounds = flag.Int("seed.rounds", 60, "the hostile jobs that each seeded folder gets")
)

// checkoutImage has a small tree that root built in /small, and one above 1 MiB in /large.
func checkoutImage(t *testing.T) string {
	return imageWith(t, debian, `RUN set -e; mkdir /small; cd /small; mkdir -p src/deep/er empty closed; for n in 1 2 3; do seq 2000 > src/f$n; echo $n > src/deep/er/g$n; done; `+
		`echo c > closed/f; chmod 555 closed; chmod 604 src/f1; chmod 755 src/f2; ln src/f3 hard; ln src/f3 src/deep/hard; ln -s src/f2 link; ln -s nowhere dangling; mkfifo fifo; `+
		`touch -d @1000000000 src/f1 src; cp -a /small /large; head -c 1100000 /dev/urandom > /large/big; `+
		`cp -a /large /repo; cd /repo; rm fifo; git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm first`)
}

func TestSeededFolder(t *testing.T) {
	t.Parallel()
	image := checkoutImage(t)
	for _, dir := range []string{"/small", "/large"} {
		t.Run("comes back from random changes in "+dir[1:], func(t *testing.T) { testHostileJobs(t, image, dir) })
	}

	t.Run("is the image's, and the user's", func(t *testing.T) {
		lease := newLease(t, container.Spec{Image: image, Workdir: "/repo"})
		wantPrinted(t, lease, `git status --short; git log --format=%s; find . ! -user $(id -u); stat -c '%a %Y' src/f1; stat -c %h hard; readlink dangling`,
			"first\n604 1000000000\n3\nnowhere")
	})

	t.Run("cannot have its blocks swapped", func(t *testing.T) {
		res := execute(t, newLease(t, container.Spec{Image: image, Workdir: "/large"}), pythonCmd("import fcntl; fcntl.ioctl(open('big', 'r+'), 0xC028660F, bytes(40))"))
		wantCLIText(t, string(res.Stderr), "Inappropriate ioctl")
	})

	t.Run("loses only what a job has changed", func(t *testing.T) {
		p := newPool(t, pool.Config{Spec: container.Spec{Image: image, Workdir: "/large"}, MaxSize: 1})
		const stamps = "stat -c '%i %z' big src/f1 src/deep/er"
		first := acquire(t, p)
		before := sh(t, first, stamps+"; echo edit >> src/f2; rm -r empty")
		first.Release()
		wantPrinted(t, acquire(t, p), stamps, before)
	})

	t.Run("never leads into a mount", func(t *testing.T) {
		host := t.TempDir()
		check(t, errors.Join(os.Chmod(host, 0o777), os.WriteFile(filepath.Join(host, "mine"), nil, 0o666)))
		p := newPool(t, pool.Config{MaxSize: 1, Spec: container.Spec{
			Image: image, Workdir: "/small", Mounts: []container.Mount{{Source: host, Target: "/small/up/deep", Writable: true}},
		}})
		for _, script := range []string{"rm -r src; mv up src", "mv up moved", "rm -r src"} {
			lease := acquire(t, p)
			sh(t, lease, "test -e src/deep/er/g1 -a -e up/deep/mine && "+script)
			lease.Release()
		}
		wantPrinted(t, acquire(t, p), "ls up/deep", "mine")
	})

	t.Run("is saved with its deletions", func(t *testing.T) {
		m := newManager(t, pool.ManagerConfig{Pools: map[string]pool.Config{pool.DefaultPool: {Spec: container.Spec{Image: image, Workdir: "/large"}}}})
		w := takeWorkspace(t, m, "w")
		wantChangesLast(t, w, "echo * src/*; cat src/f1", "rm -r big src/deep link fifo; echo mine > src/f1; ", "rm hard; ")
	})
}

// wantChangesLast wants list to print the same after a stop as after the first change, and
// after the loss of the container as after the second. Each change ends with its separator.
func wantChangesLast(t *testing.T, w *pool.Workspace, list, first, second string) {
	t.Helper()
	want := wsh(t, w, first+list)
	check(t, w.Stop(t.Context()))
	wantText(t, "after a stop", wsh(t, w, list), want)
	notOnCluster(t, "files that outlive their container")
	want = wsh(t, w, second+list)
	check(t, removeOutside(t.Context(), w.Info().ContainerID))
	check(t, w.Resume(t.Context()))
	wantText(t, "after the loss of its container", wsh(t, w, list), want)
}

func testHostileJobs(t *testing.T, image, dir string) {
	notOnCluster(t, sameOnEveryEngine)
	p := newPool(t, pool.Config{Spec: container.Spec{Image: image, Workdir: dir}, MaxSize: 1})
	run := func(lease *pool.Lease, args ...string) string {
		res := execute(t, lease, container.Command("python3", append([]string{"-ISc", seedTree}, args...)...))
		if res.Status != container.StatusOK {
			t.Fatalf("%v: %s", args, res.Stderr)
		}
		return string(res.Stdout)
	}
	var original string
	for round := range *seedRounds {
		lease := acquire(t, p)
		found := run(lease, "digest")
		if round == 0 {
			original = found
		} else if found != original {
			t.Fatalf("after round %d the folder is\n%s\nand not\n%s", round-1, found, original)
		}
		run(lease, "vandalize", fmt.Sprint(round))
		lease.Release()
	}
	if strings.Count(original, "\n") < 18 || p.Stats().Created > 1 {
		t.Errorf("it took %d containers, for\n%s", p.Stats().Created, original)
	}
}

// A job that follows a reset at once changes a file within the clock's tick of its repair.
func TestSeededFileThatEveryJobChangesComesBack(t *testing.T) {
	t.Parallel()
	image := busyboxWith(t, "WORKDIR /app", "RUN echo a > f && touch -r f twin")
	p := newPool(t, pool.Config{Spec: container.Spec{Image: image, Workdir: "/app", Storage: container.StorageDisk}, MaxSize: 1})
	for range 200 {
		res, err := p.Run(t.Context(), container.Shell("read word < f; echo b 1<> f; touch -r twin f; echo $word"))
		if err != nil || string(res.Stdout) != "a\n" {
			t.Fatalf("got %+v and %v", res, err)
		}
	}
}

func TestAWorkspaceKeepsItsUserAndFoldersWhenItsImageChanges(t *testing.T) {
	notOnCluster(t, "moving a tag")
	t.Parallel()
	tag, _ := tagBusybox(t)
	config := managerConfig(t, pool.ManagerConfig{Pools: map[string]pool.Config{pool.DefaultPool: {Spec: container.Spec{Image: tag}}}})
	m := openManager(t, config)
	const where = "echo $(whoami) $PWD ~ $(cat note ~/note)"
	for _, name := range []string{"stopped", "first-release", "running"} {
		w := takeWorkspace(t, m, name)
		if wsh(t, w, "echo w > note; echo h > ~/note"); name != "running" {
			check(t, w.Stop(t.Context()))
		}
	}
	check(t, m.Close())
	dropLayout(t, config.StateDir, "first-release")
	changed := busyboxWith(t, addDev, "WORKDIR /app", "USER dev")
	check(t, engine.ImageTag(t.Context(), changed, tag))

	m = openManager(t, config)
	for _, w := range m.Workspaces() {
		wantText(t, w.Name(), wsh(t, w, where), "warmpool /workspace /home/warmpool w h")
	}
	wantText(t, "a new one", wsh(t, takeWorkspace(t, m, "new"), "echo $(whoami) $PWD ~"), "dev /app /home/dev")
}

// dropLayout makes a record as the first release wrote it.
func dropLayout(t *testing.T, state, name string) {
	file := filepath.Join(state, "workspaces", fmt.Sprintf("%.16x", sha256.Sum256([]byte(name))), "record.json")
	data, err := os.ReadFile(file)
	check(t, err)
	var record map[string]json.RawMessage
	check(t, json.Unmarshal(data, &record))
	if record["layout"] == nil {
		t.Fatalf("no layout in %s", data)
	}
	delete(record, "layout")
	data, err = json.Marshal(record)
	check(t, errors.Join(err, os.WriteFile(file, data, 0o600)))
}

func TestAVolumeInsideTheWorkdirIsAPartOfIt(t *testing.T) {
	t.Parallel()
	image := busyboxWith(t, "RUN mkdir -p /app/var/data && echo old >/app/var/data/old && echo >/app/code", "VOLUME /app/var/data /app/cache", "WORKDIR /app")
	config := pool.Config{Spec: container.Spec{Image: image, Storage: container.StorageDisk}}
	const list, change = "echo $(find . -type f | sort)", "mkdir -p cache && rm var/data/old && touch var/data/new cache/new && "
	p := newPool(t, pool.Config{Spec: container.Spec{Image: image}, MaxSize: 1})
	for range 2 {
		lease := acquire(t, p)
		wantPrinted(t, lease, list+" && "+change+"true", "./code ./var/data/old")
		lease.Release()
	}
	if p.Stats().Created != 1 {
		t.Error("the container was not reused")
	}

	for dir, want := range map[string]string{"/app/var/data": "./mine ./old", "/app/cache/new": "./mine"} {
		wantPrinted(t, newLease(t, container.Spec{Image: image, Workdir: dir}), "touch mine && "+list, want)
	}

	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{Pools: map[string]pool.Config{pool.DefaultPool: config}}), "w")
	wantChangesLast(t, w, list, change, "mv var/data/new var/data/unsaved && ")
}

package integration

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

var (
	modelSteps = flag.Int("model.steps", 60, "how many steps TestWorkspacesMatchPlainFolders takes")
	modelSeed  = flag.Uint64("model.seed", 1, "chooses those steps")
)

// folderModel does to plain folders in a lease, with cp and rm, what it does to workspaces and snapshots.
type folderModel struct {
	t          *testing.T
	random     *rand.Rand
	manager    *pool.Manager
	plain      *pool.Lease
	workspaces []*pool.Workspace
	snapshots  []string
	step       int
}

func TestWorkspacesMatchPlainFolders(t *testing.T) {
	notOnCluster(t, "a long test that no engine can affect")
	t.Parallel()
	m := &folderModel{
		t: t, random: rand.New(rand.NewPCG(*modelSeed, 0)),
		manager: newManager(t, pool.ManagerConfig{MaxSize: 5}),
		plain:   newLease(t, container.Spec{Storage: container.StorageDisk}),
	}
	m.workspaces = append(m.workspaces, takeWorkspace(t, m.manager, "first"))
	sh(t, m.plain, "mkdir first")
	for m.step = range *modelSteps {
		w := pickFrom(m.random, m.workspaces)
		m.edit(w)
		if m.act(w); t.Failed() {
			t.Fatalf("at step %d of seed %d", m.step, *modelSeed)
		}
	}
	for _, name := range m.snapshots {
		m.restore(m.workspaces[0], name)
	}
	report, err := m.manager.Check(t.Context())
	if err != nil || len(report.Damaged) > 0 || report.Snapshots != len(m.snapshots) {
		t.Errorf("the check of %d snapshots: %+v, %v", len(m.snapshots), report, err)
	}
}

func pickFrom[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// edit runs the same commands on both sides. Many fail, and do so on both.
func (m *folderModel) edit(w *pool.Workspace) {
	path := func() string {
		return pickFrom(m.random, []string{"", "", "a/", "a/", "a/b/", "a.b/"}) + pickFrom(m.random, []string{"a", "b", "a.b", "é"})
	}
	script := "exec 2>/dev/null\n"
	for range 1 + m.random.IntN(8) {
		from, to, size := path(), path(), m.random.IntN(200_000)
		text := fmt.Sprintf("seq %d 999999 | head -c %d", m.random.IntN(1000), size)
		script += pickFrom(m.random, []string{
			text + " > " + to,
			text + " > " + to,
			text + " >> " + to,
			fmt.Sprintf("printf %d | dd of=%s bs=1 seek=%d conv=notrunc", m.step, to, size),
			fmt.Sprintf("truncate -s %d %s", size*10, to),
			fmt.Sprintf("fallocate --punch-hole -o %d -l 70000 %s", size, to),
			"mkdir -p " + to,
			"mkdir -p " + to,
			"rm -r " + to,
			"mv " + from + " " + to,
			"ln -f " + from + " " + to,
			"ln -sfT nowhere/" + from + " " + to,
			"chmod " + pickFrom(m.random, []string{"700", "755", "2775", "1777"}) + " " + to,
		}) + "\n"
	}
	// Few times are in use, so that some changes keep both size and time.
	script += fmt.Sprintf("find . -newermt @1000000 -exec touch -h -d @%d.5 {} +", m.random.IntN(3))
	wsh(m.t, w, script)
	sh(m.t, m.plain, "cd "+w.Name()+"\n"+script)
}

func (m *folderModel) act(w *pool.Workspace) {
	t, ctx, name := m.t, m.t.Context(), fmt.Sprint("n", m.step)
	switch n := m.random.IntN(20); {
	case n < 3:
		_, err := w.Snapshot(ctx, name)
		check(t, err)
		m.copy(w.Name(), name)
		m.snapshots = append(m.snapshots, name)
	case n < 5 && len(m.snapshots) > 0:
		m.restore(w, pickFrom(m.random, m.snapshots))
	case n < 8 && len(m.snapshots) > 0:
		m.diff(w, pickFrom(m.random, m.snapshots))
	case n == 8 && len(m.snapshots) > 0:
		i := m.random.IntN(len(m.snapshots))
		check(t, m.manager.DeleteSnapshot(m.snapshots[i]))
		m.snapshots = slices.Delete(m.snapshots, i, i+1)
	case n == 9 && len(m.workspaces) < 3:
		fork, err := w.Fork(ctx, name)
		check(t, err)
		m.copy(w.Name(), name)
		m.workspaces = append(m.workspaces, fork)
		m.compare(fork)
	case n == 10 && len(m.workspaces) > 1:
		check(t, w.Delete(ctx))
		m.workspaces = slices.DeleteFunc(m.workspaces, func(other *pool.Workspace) bool { return other == w })
	case n == 11:
		check(t, w.Stop(ctx))
		m.compare(w)
	default:
		check(t, w.Checkpoint(ctx))
	}
}

func (m *folderModel) copy(from, to string) {
	sh(m.t, m.plain, fmt.Sprintf("rm -rf %[2]s; cp -a %[1]s %[2]s", from, to))
}

func (m *folderModel) restore(w *pool.Workspace, snapshot string) {
	undo, err := w.Restore(m.t.Context(), snapshot)
	check(m.t, err)
	m.copy(w.Name(), undo.Name)
	m.copy(snapshot, w.Name())
	m.snapshots = append(m.snapshots, undo.Name)
	m.compare(w)
}

// listFolder prints a line for each path: the path, what Diff compares, a "|" and the rest.
const listFolder = `find . -mindepth 1 \( -type d -printf '%P/ %m|%T@\n' \) -o \( -type l -printf '%P -> %l|%T@\n' \) -o \
	-printf '%P %m ' -exec sh -c 'cksum < "$0" | tr -d "\n"' {} \; -printf '|%T@ %n\n' | sort`

func (m *folderModel) compare(w *pool.Workspace) {
	wantText(m.t, "the files of "+w.Name(), wsh(m.t, w, listFolder), sh(m.t, m.plain, "cd "+w.Name()+"; "+listFolder))
}

func (m *folderModel) diff(w *pool.Workspace, snapshot string) {
	list := func(folder string) map[string]string {
		paths := map[string]string{}
		for line := range strings.Lines(sh(m.t, m.plain, "cd "+folder+"; "+listFolder)) {
			path, rest, _ := strings.Cut(line, " ")
			paths[path], _, _ = strings.Cut(rest, "|")
		}
		return paths
	}
	before, after := list(snapshot), list(w.Name())
	want, got := map[string]pool.ChangeKind{}, map[string]pool.ChangeKind{}
	for path := range before {
		want[path] = pool.ChangeDeleted
	}
	for path, now := range after {
		switch was, found := before[path]; {
		case !found:
			want[path] = pool.ChangeAdded
		case was != now:
			want[path] = pool.ChangeModified
		default:
			delete(want, path)
		}
	}
	changes, err := w.Diff(m.t.Context(), snapshot)
	check(m.t, err)
	for _, change := range changes {
		got[change.Path] = change.Kind
	}
	if delete(got, "./"); !maps.Equal(got, want) {
		m.t.Errorf("%s since %s: got %v, want %v", w.Name(), snapshot, got, want)
	}
}

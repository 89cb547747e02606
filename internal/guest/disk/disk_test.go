//go:build linux

package disk

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAWalkCountsEachFileOnceAndStaysOutOfMounts(t *testing.T) {
	root := t.TempDir()
	in := func(name string) string { return filepath.Join(root, name) }
	target := strings.Repeat("x", 1000)
	err := errors.Join(
		os.WriteFile(in("file"), make([]byte, 100_000), 0o600), os.Link(in("file"), in("hard")),
		os.WriteFile(in("sparse"), nil, 0o600), os.Truncate(in("sparse"), 1<<30),
		os.Symlink(target, in("link")),
		os.Mkdir(in("mount"), 0o700), os.WriteFile(in("mount/file"), make([]byte, 100_000), 0o600),
	)
	want := int64(4*entryCost + len("workdir/link") + len(target))
	for _, name := range []string{".", "file", "sparse", "link"} {
		var stat unix.Stat_t
		err = errors.Join(err, unix.Lstat(in(name), &stat))
		want += stat.Blocks * blockSize
	}
	if err != nil {
		t.Fatal(err)
	}
	var w walker
	if w.walk(Folders{Roots: []string{root, in("missing")}, Mounts: []string{"/", in("mount")}}); w.bytes != want || w.partial {
		t.Errorf("got %d bytes, partial %v; want %d", w.bytes, w.partial, want)
	}
}

// idleGuest has no command that still runs.
type idleGuest struct{ Guest }

func (idleGuest) Running() bool            { return false }
func (idleGuest) CPUTime() time.Duration   { return 0 }
func (idleGuest) Commands() map[ID]Command { return nil }
func (idleGuest) Blocking(work func())     { work() }

func TestWhatANeighbourDeletesHidesNoCommandsWrites(t *testing.T) {
	const limit, each = 1 << 20, 400 << 10
	root := t.TempDir()
	b := New(idleGuest{}, Folders{Roots: []string{root}})
	b.Set(limit)
	b.mu.Lock()
	b.gauge = gauge{} // as when the neighbour frees just what the commands take
	b.mu.Unlock()
	for i, name := range []string{"a", "b", "c"} {
		begun := time.Now()
		b.Starting()
		if err := os.WriteFile(filepath.Join(root, name), bytes.Repeat([]byte(name), each), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, want := b.Ended(ID(i+1), begun, each), (i+1)*each > limit; got != want {
			t.Errorf("the command that wrote %s ran into the limit: %v, want %v", name, got, want)
		}
	}
}

func TestTheBlameGoesToTheWriter(t *testing.T) {
	const limit, writer, bystander = 100 << 20, ID(1), ID(2)
	held := func(allocated int64) map[inode]*openFile {
		return map[inode]*openFile{{}: {allocated: allocated, writers: []ID{writer, bystander}}}
	}
	// Each case gives the sample after the files have grown by n bytes beyond the limit.
	for name, c := range map[string]struct {
		after func(n int64) sample
		want  []ID
	}{
		"an open file that an idle command shares": {func(n int64) sample {
			return sample{commands: map[ID]work{writer: {sent: n}, bystander: {}}, files: held(n)}
		}, []ID{writer}},
		"closed files, beside a command that rewrites far more": {func(n int64) sample {
			return sample{commands: map[ID]work{writer: {written: n}, bystander: {written: 10 * n, system: time.Duration(n)}}}
		}, []ID{writer}},
		"empty files": {func(n int64) sample {
			return sample{commands: map[ID]work{writer: {system: time.Duration(n)}, bystander: {system: time.Duration(n / 10)}}}
		}, []ID{writer}},
		"a command that has ended": {func(n int64) sample {
			return sample{commands: map[ID]work{finished: {written: n}, bystander: {system: time.Duration(n)}}}
		}, []ID{finished}},
		"commands that come and go, beside one that rewrites": {func(n int64) sample {
			return sample{commands: map[ID]work{bystander: {written: n}}, turnover: int(n)}
		}, []ID{finished}},
		"no one at work": {func(int64) sample { return sample{commands: map[ID]work{bystander: {}}} }, nil},
	} {
		b := new(Bound)
		b.limit.Store(limit)
		var got []ID
		for n := int64(1); n < 10*margin && got == nil; n += margin / 4 {
			if got = b.judge(limit+n, c.after(n), c.after(n), finished); got != nil && n <= margin {
				t.Errorf("%s: blamed within the margin", name)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: blamed %v, want %v", name, got, c.want)
		}
	}
}

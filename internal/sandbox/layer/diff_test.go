package layer

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func changes(t *testing.T, before, after []item) (all []Change) {
	t.Helper()
	must(t, Diff(decode(encode(t, before)), decode(encode(t, after)), func(c Change) { all = append(all, c) }))
	return all
}

// withoutLinks gives each name of a file its own copy. It drops the links whose file is gone, as a guest would.
func (f files) withoutLinks() files {
	maps.DeleteFunc(f, func(_ string, it item) bool { return it.Kind == Link && f[it.Target].Kind != File })
	copies := files{}
	for path, it := range f {
		if it.Kind == Link {
			it = f[it.Target]
		}
		it.Path = path
		copies[path] = it
	}
	return copies
}

func TestDiffListsWhatTheModelHasChanged(t *testing.T) {
	forSeeds(t, 200, func(t *testing.T, r *rand.Rand) {
		_, before := randomHistory(t, r, 2)
		after := maps.Clone(before)
		must(t, after.apply(randomLayer(r, after)))
		old, now := before.withoutLinks(), after.withoutLinks()
		both := maps.Clone(old)
		maps.Copy(both, now)
		var want []Change
		for _, path := range slices.SortedFunc(maps.Keys(both), walkOrder) {
			a, b := old[path], now[path]
			if a.Kind != b.Kind || a.Mode != b.Mode || a.Target != b.Target || !bytes.Equal(contents(a.Runs), contents(b.Runs)) {
				want = append(want, Change{path, a.Kind, b.Kind})
			}
		}
		equal(t, changes(t, before.whole(), after.whole()), want)

		for path, it := range now {
			if it.ModTime = time.Unix(1, 1); it.Kind == File {
				it.Runs = []Run{data(string(contents(it.Runs)))}
			}
			now[path] = it
		}
		equal(t, changes(t, after.whole(), now.whole()), []Change(nil))
	})
}

func TestDiffFindsAByteThatMovedInAHugeHole(t *testing.T) {
	at := func(offset int64, text string) []item {
		return []item{dir(Workdir), file("workdir/f", Run{Kind: Hole, Len: offset}, data(text), Run{Kind: Hole, Len: 1<<60 - offset})}
	}
	for _, other := range [][]item{at(1<<50+1, "x"), at(1<<50+BlockSize, "x"), at(1<<50, "y")} {
		equal(t, changes(t, at(1<<50, "x"), other), []Change{{"workdir/f", File, File}})
	}
	equal(t, changes(t, at(5, "\x00"), at(1<<50, "\x00")), []Change(nil))
}

func TestDiffFailsIfEitherLayerIsCut(t *testing.T) {
	b := encode(t, []item{dir(Workdir), file("workdir/a", data("text"))})
	for n := range b {
		for _, pair := range [][2][]byte{{b, b[:n]}, {b[:n], b}} {
			err := Diff(decode(pair[0]), decode(pair[1]), func(c Change) { t.Errorf("reported %+v", c) })
			if !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("%d bytes: got %v", n, err)
			}
		}
	}
}

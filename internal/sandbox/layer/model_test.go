package layer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/warmpool/warmpool/internal/sandbox/paths"
)

// item is an entry with its runs. A list of them is a layer.
type item struct {
	Entry
	Runs []Run
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t testing.TB, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.Comparer(bytes.Equal)); diff != "" {
		t.Fatalf("(-want +got):\n%.4000s", diff)
	}
}

// forSeeds runs a property with the same n sources of chance every time.
func forSeeds(t *testing.T, n uint64, property func(*testing.T, *rand.Rand)) {
	for seed := range n {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { property(t, rand.New(rand.NewPCG(seed, 0))) }) {
			return
		}
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func write(to io.Writer, items []item) error {
	w := NewWriter(to)
	for _, it := range items {
		if err := w.Entry(it.Entry); err != nil {
			return err
		}
		for _, run := range it.Runs {
			if err := w.Run(run); err != nil {
				return err
			}
		}
	}
	return w.Close()
}

func encode(t testing.TB, items []item) []byte {
	t.Helper()
	var b bytes.Buffer
	must(t, write(&b, items))
	return b.Bytes()
}

// decode has a small buffer, so that runs and numbers straddle its end.
func decode(b []byte) Source { return NewReader(bufio.NewReaderSize(bytes.NewReader(b), 61)) }

// join appends a copy of run, as a part of the last one if that is of its kind.
func join(runs []Run, run Run) []Run {
	if len(runs) == 0 || runs[len(runs)-1].Kind != run.Kind {
		runs = append(runs, Run{Kind: run.Kind})
	}
	last := &runs[len(runs)-1]
	last.Len, last.Data = last.Len+run.Len, append(last.Data, run.Data...)
	return runs
}

// cut returns the runs of a part of a file.
func cut(runs []Run, start, end int64) (part []Run) {
	var at int64
	for _, run := range runs {
		from, to := max(start-at, 0), min(end-at, run.Len)
		if at += run.Len; from < to {
			if run.Len = to - from; run.Kind == Data {
				run.Data = run.Data[from:to]
			}
			part = join(part, run)
		}
	}
	return part
}

func contents(runs []Run) (b []byte) {
	for _, run := range runs {
		if b = append(b, run.Data...); run.Kind != Data {
			b = append(b, make([]byte, run.Len)...)
		}
	}
	return b
}

func collect(src Source) (items []item, err error) {
	err = EachEntry(src, func(e Entry) error {
		it := item{Entry: e}
		err := EachRun(src, e, func(run Run) error {
			it.Runs = join(it.Runs, run)
			return nil
		})
		items = append(items, it)
		return err
	})
	return items, err
}

// expect reads src in steps of any size, leaves parts unread, and holds it to the contract of a Source.
func expect(t *testing.T, r *rand.Rand, src Source, want []item) {
	t.Helper()
	for _, it := range want {
		e, err := src.Next()
		must(t, err)
		equal(t, e, it.Entry)
		var runs []Run
		var at int64
		for end := pick(r, 0, e.Size/2, e.Size, e.Size, e.Size); at < end; {
			limit := pick[int64](r, 1, 7, 1000, 1<<62)
			run, err := src.Run(limit)
			if must(t, err); run.Len < 1 || run.Len > limit {
				t.Fatalf("a run of %d bytes with the limit %d", run.Len, limit)
			}
			runs, at = join(runs, run), at+run.Len
		}
		equal(t, runs, cut(it.Runs, 0, at))
		if at == e.Size {
			if _, err := src.Run(1); err != io.EOF { //nolint:errorlint // only a bare one is the end
				t.Fatalf("after the runs of %q: %v", e.Path, err)
			}
		}
	}
	for range 2 {
		if e, err := src.Next(); err != io.EOF { //nolint:errorlint // only a bare one is the end
			t.Fatalf("at the end: %+v, %v", e, err)
		}
	}
}

// files is the model: what a folder holds after some layers, by path.
type files map[string]item

var errMisfit = errors.New("the layer does not fit the files")

func (f files) apply(layer []item) error {
	for _, it := range layer {
		below := f[it.Path]
		if it.Patch && below.Kind != it.Kind {
			return errMisfit
		}
		if !it.Patch {
			maps.DeleteFunc(f, func(path string, _ item) bool { return strings.HasPrefix(path+"/", it.Path+"/") })
		}
		var runs []Run
		var at int64
		for _, run := range it.Runs {
			parts := []Run{run}
			if at += run.Len; run.Kind == Keep {
				if at > below.Size {
					return errMisfit
				}
				parts = cut(below.Runs, at-run.Len, at)
			}
			for _, part := range parts {
				runs = join(runs, part)
			}
		}
		if it.Patch, it.Runs = false, runs; it.Kind != Deleted {
			f[it.Path] = it
		}
	}
	return nil
}

// walkOrder is what Compare must do.
func walkOrder(a, b string) int {
	names := func(path string) []string { return strings.Split(strings.Replace(path, Workdir, "", 1), "/") }
	return slices.Compare(names(a), names(b))
}

func (f files) whole() (layer []item) {
	for _, path := range slices.SortedFunc(maps.Keys(f), walkOrder) {
		layer = append(layer, f[path])
	}
	return layer
}

// names are in order. Some have a byte that sorts before the slash.
var names = []string{"\n", "a", "a b", "a.b", "ab", "\xff"}

// randomLayer returns a layer that fits on f.
func randomLayer(r *rand.Rand, f files) (layer []item) {
	var visit func(path string, depth int, canPatch bool)
	visit = func(path string, depth int, canPatch bool) {
		below := f[path]
		it := item{Entry: Entry{Path: path, Kind: pick(r, Dir, Dir, File, File, File, Symlink, Link, Deleted)}}
		if depth == 0 {
			it.Kind = pick(r, Dir, Dir, Dir, Dir, Dir, Dir, Dir, Deleted)
		}
		if canPatch && (below.Kind == Dir || below.Kind == File) && r.IntN(5) > 0 {
			it.Kind, it.Patch = below.Kind, true
		}
		if it.Kind == Link {
			tree, _, _ := strings.Cut(path, "/")
			first := slices.IndexFunc(layer, func(it item) bool { return it.Kind == File && paths.Under(it.Path, tree) })
			if first < 0 {
				return
			}
			it.Target = layer[first].Path
		}
		if it.Kind == Dir || it.Kind == File {
			it.Mode = pick[uint32](r, 0, 0o644, 0o7777)
		}
		if it.Kind != Link && it.Kind != Deleted {
			it.ModTime = time.Unix(pick[int64](r, -1e9, 0, 1e10), pick[int64](r, 0, 1e9-1))
		}
		switch it.Kind {
		case Symlink:
			it.Target = pick(r, "/", "../\xff")
		case File:
			for range r.IntN(6) {
				run := Run{Kind: pick(r, Data, Hole, Keep, Keep), Len: pick[int64](r, 1, 2, 30, 200)}
				if run.Kind == Keep && (!it.Patch || it.Size+run.Len > below.Size) {
					run.Kind = Data
				}
				if run.Kind == Data {
					run.Data = randomBytes(r, run.Len)
				}
				it.Runs, it.Size = append(it.Runs, run), it.Size+run.Len
			}
		}
		layer = append(layer, it)
		for _, name := range names {
			if it.Kind == Dir && depth < 3 && r.IntN(3) > 0 {
				visit(path+"/"+name, depth+1, it.Patch)
			}
		}
	}
	for _, tree := range []string{Workdir, Home} {
		if r.IntN(8) > 0 {
			visit(tree, 0, true)
		}
	}
	return layer
}

func randomBytes(r *rand.Rand, n int64) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(1 + r.IntN(255))
	}
	return b
}

// randomHistory returns n layers, and the files that they leave.
func randomHistory(t testing.TB, r *rand.Rand, n int) (layers [][]item, f files) {
	f = files{}
	for range n {
		layers = append(layers, randomLayer(r, f))
		must(t, f.apply(layers[len(layers)-1]))
	}
	return layers, f
}

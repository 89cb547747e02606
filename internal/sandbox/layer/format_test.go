package layer

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func dir(path string) item { return item{Entry: Entry{Path: path, Kind: Dir}} }

func file(path string, runs ...Run) item {
	it := item{Entry: Entry{Path: path, Kind: File}, Runs: runs}
	for _, run := range runs {
		it.Size += run.Len
	}
	return it
}

func patch(it item) item {
	it.Patch = true
	return it
}

func data(s string) Run { return Run{Kind: Data, Len: int64(len(s)), Data: []byte(s)} }

// Saves on users' disks are in this format, so these bytes may never change.
const golden = "warmpool layer 1\n" +
	"D\x07workdir\xed\x03\x02\x05" +
	"F\x09workdir/a\xa4\x03\x01\x00\x0a" + "k\x03" + "b\x02hi" + "z\x05" +
	"h\x09workdir/b\x09workdir/a" +
	"l\x09workdir/c\x04\x00\x01a" +
	"x\x04home" +
	"."

func TestTheFormatIsFixed(t *testing.T) {
	items := []item{
		{Entry: Entry{Path: "workdir", Kind: Dir, Patch: true, Mode: 0o755, ModTime: time.Unix(1, 5)}},
		{Entry{Path: "workdir/a", Kind: File, Patch: true, Mode: 0o644, ModTime: time.Unix(-1, 0), Size: 10},
			[]Run{{Kind: Keep, Len: 1}, {Kind: Keep, Len: 2}, data("hi"), {Kind: Hole, Len: 4}, data(""), {Kind: Hole, Len: 1}}},
		{Entry: Entry{Path: "workdir/b", Kind: Link, Target: "workdir/a"}},
		{Entry: Entry{Path: "workdir/c", Kind: Symlink, ModTime: time.Unix(2, 0), Target: "a"}},
		{Entry: Entry{Path: "home", Kind: Deleted}},
	}
	equal(t, string(encode(t, items)), golden)
	size, err := Copy(io.Discard, decode([]byte(golden)))
	must(t, err)
	equal(t, size, int64(5*512+len("hi")))
}

func TestAReaderReturnsWhatWasWritten(t *testing.T) {
	forSeeds(t, 100, func(t *testing.T, r *rand.Rand) {
		layers, _ := randomHistory(t, r, 2)
		in := Buffer(iotest.HalfReader(bytes.NewReader(append(encode(t, layers[1]), "next"...))))
		expect(t, r, NewReader(in), layers[1])
		rest, err := io.ReadAll(in)
		must(t, err)
		equal(t, string(rest), "next")
	})
}

func TestTheLargestValuesFit(t *testing.T) {
	long := Workdir + "/" + strings.Repeat("n", MaxPath-len(Workdir)-1)
	items := []item{
		dir(Workdir), file("workdir/f", Run{Kind: Hole, Len: math.MaxInt64 - 1}, data("x")),
		{Entry: Entry{Path: long, Kind: Symlink, Target: long, ModTime: time.Unix(1<<60, 0)}},
	}
	got, err := collect(decode(encode(t, items)))
	must(t, err)
	equal(t, got, items)
	equal(t, items[2].Cost(), int64(2*MaxPath))
}

func TestCompareIsTheOrderOfAWalk(t *testing.T) {
	_, f := randomHistory(t, rand.New(rand.NewPCG(1, 0)), 4)
	for a := range f {
		for b := range f {
			if got, want := Compare(a, b), walkOrder(a, b); got != want {
				t.Fatalf("Compare(%q, %q) = %d, want %d", a, b, got, want)
			}
		}
	}
}

func TestALayerThatIsCutOrCannotBeReadNeverEnds(t *testing.T) {
	broken := errors.New("broken")
	for n := range len(golden) {
		for failure, want := range map[error]error{io.EOF: io.ErrUnexpectedEOF, broken: broken} {
			open := func() Source {
				return NewReader(Buffer(io.MultiReader(strings.NewReader(golden[:n]), iotest.ErrReader(failure))))
			}
			_, readErr := collect(open())
			skipErr := EachEntry(open(), func(Entry) error { return nil })
			if !errors.Is(readErr, want) || !errors.Is(skipErr, want) || errors.Is(readErr, ErrInvalid) {
				t.Fatalf("%v after %d bytes: got %v and %v", failure, n, readErr, skipErr)
			}
		}
	}
}

func TestAReaderRefuses(t *testing.T) {
	const top = header + "d\x07workdir\x00\x00\x00"
	const threeBytes = "\x09workdir/a\x00\x00\x00\x03"
	for name, layer := range map[string]string{
		"another version":        "warmpool layer 2\n.",
		"an unknown kind":        top + "q\x09workdir/a.",
		"a patched link":         top + "L\x09workdir/a\x00\x00\x01a.",
		"a long path":            top + "x\x81\x80\x04",
		"a large mode":           header + "d\x07workdir\x80\x20\x00\x00.",
		"too many nanoseconds":   header + "d\x07workdir\x00\x00\x80\x94\xeb\xdc\x03.",
		"an endless number":      top + "x" + strings.Repeat("\xff", 20),
		"an endless time":        header + "d\x07workdir\x00" + strings.Repeat("\xff", 20),
		"a path out of the tree": top + "x\x0aworkdir/...",
		"an empty run":           top + "f" + threeBytes + "z\x00z\x03.",
		"a long run":             top + "f" + threeBytes + "z\x04.",
		"an unknown run":         top + "F" + threeBytes + "q\x03.",
		"a Keep with no patch":   top + "f" + threeBytes + "k\x03.",
	} {
		if _, err := collect(decode([]byte(layer))); !errors.Is(err, ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAWriterRefuses(t *testing.T) {
	top := dir(Workdir)
	entry := func(e Entry, runs ...Run) []item { return []item{top, file("workdir/a"), {e, runs}} }
	const b = "workdir/b"
	for name, items := range map[string][]item{
		"another tree":            {dir("etc")},
		"the trees out of order":  {dir(Home), top},
		"a tree that is a file":   {file(Workdir)},
		"a name twice":            {top, top},
		"no parent":               {top, file("workdir/a/b")},
		"a file as a parent":      {top, file("workdir/a"), file("workdir/a/b")},
		"an empty name":           {top, dir("workdir/")},
		"a dot":                   {top, dir("workdir/.")},
		"two dots":                {top, dir("workdir/..")},
		"a NUL":                   {top, dir("workdir/a\x00")},
		"a long path":             {top, dir("workdir/" + strings.Repeat("n", MaxPath))},
		"an unknown kind":         entry(Entry{Path: b, Kind: 'q'}),
		"no kind":                 entry(Entry{Path: b}),
		"a patched symlink":       entry(Entry{Path: b, Kind: Symlink, Target: "a", Patch: true}),
		"a patched deletion":      entry(Entry{Path: b, Kind: Deleted, Patch: true}),
		"a large mode":            entry(Entry{Path: b, Kind: Dir, Mode: 0o10000}),
		"a negative size":         entry(Entry{Path: b, Kind: File, Size: -1}),
		"an empty target":         entry(Entry{Path: b, Kind: Symlink}),
		"a link to a later name":  entry(Entry{Path: b, Kind: Link, Target: "workdir/c"}),
		"a link with dots":        entry(Entry{Path: b, Kind: Link, Target: "workdir/../a"}),
		"a link to another tree":  {top, file("workdir/a"), dir(Home), {Entry: Entry{Path: "home/a", Kind: Link, Target: "workdir/a"}}},
		"too few runs at the end": entry(Entry{Path: b, Kind: File, Size: 2}, data("x")),
		"too few runs":            append(entry(Entry{Path: b, Kind: File, Size: 2}, data("x")), dir(Home)),
		"too many runs":           entry(Entry{Path: b, Kind: File, Size: 1}, data("xy")),
		"a Keep with no patch":    {top, file(b, Run{Kind: Keep, Len: 1})},
		"an unknown run":          {top, file(b, Run{Kind: 'q', Len: 1})},
		"less data than its Len":  {top, file(b, Run{Kind: Data, Len: 2, Data: []byte("x")})},
		"a Hole with data":        {top, file(b, Run{Kind: Hole, Len: 1, Data: []byte("x")})},
	} {
		if err := write(io.Discard, items); !errors.Is(err, ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAWriterReturnsItsOutputsError(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	for _, size := range []int{1, 2 * bufferSize} {
		if err := write(w, []item{dir(Workdir), file("workdir/a", data(strings.Repeat("x", size)))}); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%d bytes: got %v", size, err)
		}
	}
}

// refused reports whether err is one that bad bytes may cause. Any other fails the test.
func refused(t *testing.T, err error) bool {
	t.Helper()
	if !errors.Is(err, ErrInvalid) && !errors.Is(err, io.ErrUnexpectedEOF) {
		must(t, err)
	}
	return err != nil
}

func FuzzReader(f *testing.F) {
	f.Add([]byte(golden))
	layers, _ := randomHistory(f, rand.New(rand.NewPCG(2, 0)), 3)
	for _, layer := range layers {
		f.Add(encode(f, layer[:min(len(layer), 8)]))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		items, err := collect(decode(b))
		if skipErr := EachEntry(decode(b), func(Entry) error { return nil }); refused(t, err) != refused(t, skipErr) {
			t.Fatalf("reading gives %v, and skipping %v", err, skipErr)
		}
		if err != nil {
			return
		}
		// Whatever is accepted can be unpacked without leaving its tree, or following a link.
		dirs := map[string]bool{"": true}
		for i, it := range items {
			parent, name := Split(it.Path)
			if !dirs[parent] || parent == "" && it.Path != Workdir && it.Path != Home || name == "" || name == "." || name == ".." ||
				i > 0 && walkOrder(items[i-1].Path, it.Path) >= 0 {
				t.Fatalf("accepted %q", it.Path)
			}
			dirs[it.Path] = it.Kind == Dir
		}
		again, err := collect(decode(encode(t, items)))
		must(t, err)
		equal(t, again, items)
	})
}

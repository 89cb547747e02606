package tarball

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

var moment = time.Unix(1_700_000_000, 123_456_789)

// item is an entry of a layer with its runs.
type item struct {
	layer.Entry
	Runs []layer.Run
}

func dir(path string, mode uint32) item {
	return item{Entry: layer.Entry{Path: path, Kind: layer.Dir, Mode: mode, ModTime: moment}}
}

func file(path string, mode uint32, runs ...layer.Run) item {
	it := item{Entry: layer.Entry{Path: path, Kind: layer.File, Mode: mode, ModTime: moment}, Runs: runs}
	for _, run := range runs {
		it.Size += run.Len
	}
	return it
}

func symlink(path, target string) item {
	return item{Entry: layer.Entry{Path: path, Kind: layer.Symlink, ModTime: moment, Target: target}}
}

func link(path, target string) item {
	return item{Entry: layer.Entry{Path: path, Kind: layer.Link, Target: target}}
}

func data(s string) layer.Run {
	return layer.Run{Kind: layer.Data, Len: int64(len(s)), Data: []byte(s)}
}
func page(s string) layer.Run { return data(strings.Repeat(s, 4096)) }
func hole(n int64) layer.Run  { return layer.Run{Kind: layer.Hole, Len: n} }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// encode returns a layer's bytes, and its size.
func encode(t testing.TB, items []item) ([]byte, int64) {
	t.Helper()
	var b bytes.Buffer
	w := layer.NewWriter(&b)
	for _, it := range items {
		must(t, w.Entry(it.Entry))
		for _, run := range it.Runs {
			must(t, w.Run(run))
		}
	}
	must(t, w.Close())
	return b.Bytes(), w.Size()
}

func decode(b []byte) layer.Source { return layer.NewReader(layer.Buffer(bytes.NewReader(b))) }

func export(t testing.TB, items []item) []byte {
	t.Helper()
	encoded, _ := encode(t, items)
	var b bytes.Buffer
	must(t, Export(&b, func() (layer.Source, error) { return decode(encoded), nil }))
	return b.Bytes()
}

func newSpool(t testing.TB) *os.File {
	t.Helper()
	spool, err := os.Create(filepath.Join(t.TempDir(), "spool"))
	must(t, err)
	t.Cleanup(func() { spool.Close() })
	return spool
}

// collect reads src through a Writer, which checks it, and joins neighbouring runs of one kind.
func collect(t testing.TB, src layer.Source) (items []item) {
	t.Helper()
	var b bytes.Buffer
	_, err := layer.Copy(&b, src)
	must(t, err)
	src = decode(b.Bytes())
	must(t, layer.EachEntry(src, func(e layer.Entry) error {
		var runs []layer.Run
		err := layer.EachRun(src, e, func(run layer.Run) error {
			if len(runs) == 0 || runs[len(runs)-1].Kind != run.Kind {
				runs = append(runs, layer.Run{Kind: run.Kind})
			}
			last := &runs[len(runs)-1]
			last.Len, last.Data = last.Len+run.Len, append(last.Data, run.Data...)
			return nil
		})
		items = append(items, item{e, runs})
		return err
	}))
	return items
}

func imported(t testing.TB, archive []byte) []item {
	t.Helper()
	src, err := Import(bytes.NewReader(archive), newSpool(t), 0)
	must(t, err)
	return collect(t, src)
}

func equal(t testing.TB, got, want any, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, append(options, cmp.Comparer(bytes.Equal))...); diff != "" {
		t.Fatalf("(-want +got):\n%.4000s", diff)
	}
}

// pack makes an archive of "folder/", "file=text", "symlink->target" and "link=>target".
func pack(t testing.TB, entries ...string) []byte {
	t.Helper()
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, entry := range entries {
		hdr, text := &tar.Header{Typeflag: tar.TypeDir, Name: entry, Mode: 0o700, ModTime: moment}, ""
		if name, target, ok := strings.Cut(entry, "->"); ok {
			hdr.Typeflag, hdr.Name, hdr.Linkname = tar.TypeSymlink, name, target
		} else if name, target, ok := strings.Cut(entry, "=>"); ok {
			hdr.Typeflag, hdr.Name, hdr.Linkname = tar.TypeLink, name, target
		} else if name, contents, ok := strings.Cut(entry, "="); ok {
			hdr.Typeflag, hdr.Name, hdr.Size, text = tar.TypeReg, name, int64(len(contents)), contents
		}
		must(t, w.WriteHeader(hdr))
		_, err := io.WriteString(w, text)
		must(t, err)
	}
	must(t, w.Close())
	return b.Bytes()
}

// list spells items as pack takes them.
func list(items []item) string {
	var entries []string
	for _, it := range items {
		var text []byte
		for _, run := range it.Runs {
			text = append(text, run.Data...)
		}
		mark := map[layer.Kind]string{layer.Dir: "/", layer.File: "=", layer.Symlink: "->", layer.Link: "=>"}[it.Kind]
		entries = append(entries, fmt.Sprintf("%s%s%s%s", it.Path, mark, text, it.Target))
	}
	return strings.Join(entries, " ")
}

// sample has one of everything that a file system can hold.
func sample() []item {
	long := "workdir/" + strings.Repeat("d", 200)
	old := file("workdir/old", 0o644, data("1969"))
	old.ModTime = time.Unix(-1000, 0)
	return []item{
		dir("workdir", 0o755),
		file("workdir/a", 0o751, data("text\n")),
		dir(long, 0o2775),
		file(long+"/"+strings.Repeat("f", 255), 0o600, data("deep")),
		link(long+"/link", long+"/"+strings.Repeat("f", 255)),
		file(long+"/sparse", 0o644, hole(1<<20), page("x"), hole(20<<30), data("end")),
		file(long+"/\xff", 0o644, data("no UTF-8")),
		file("workdir/empty", 0o444),
		file("workdir/hole", 0o644, hole(20<<30)),
		link("workdir/link", "workdir/a"),
		file("workdir/new\nline \xfe", 0o644, page("y"), hole(1<<20)),
		old,
		symlink("workdir/symlink", "/"+strings.Repeat("t", 300)),
		file("workdir/é", 0o644, data("accent")),
		dir("home", 0o700),
		file("home/.profile", 0o644, data("export A=1\n")),
	}
}

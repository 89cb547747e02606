package tarball

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

func TestImportReturnsWhatWasExported(t *testing.T) {
	items := sample()
	items[1].ModTime, items[3].ModTime = time.Unix(-5, 250), time.Unix(1<<35, 1)
	path := "home/" + strings.Repeat("n", 250)
	for ; len(path) < 6000; path += "/" + strings.Repeat("n", 250) {
		items = append(items, dir(path, 0))
	}
	items = append(items, file(path, 0o6755, hole(1<<50), data("far")))
	equal(t, imported(t, export(t, items)), items)
}

func TestEveryLengthOfPathIsExported(t *testing.T) {
	items := []item{dir("workdir", 0o755)}
	for n := 1; n <= maxName; n++ {
		items = append(items, symlink("workdir/"+strings.Repeat("n", n), strings.Repeat("t", 850+n)))
	}
	equal(t, imported(t, export(t, items)), items)
}

// The map of this file is longer than package tar would read.
func TestAFileMayHaveVeryManyHoles(t *testing.T) {
	var runs []layer.Run
	for block := data(strings.Repeat("x", blockSize)); len(runs) < 110_000; {
		runs = append(runs, block, hole(1<<40))
	}
	items := []item{dir("workdir", 0o755), file("workdir/f", 0o644, runs...)}
	want, _ := encode(t, items)
	if got, _ := encode(t, imported(t, export(t, items))); !bytes.Equal(got, want) {
		t.Error("the file came back changed")
	}
}

func TestRunsOfAnyLengthKeepTheirBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	items, want := []item{dir("workdir", 0o755)}, map[string][]byte{"workdir/": {}}
	for i := range 300 {
		var runs []layer.Run
		contents := []byte{}
		for range random.IntN(8) {
			n := []int{1, 511, 512, 513, 1024, 1 + random.IntN(3000)}[random.IntN(6)]
			if random.IntN(2) == 0 {
				runs, contents = append(runs, hole(int64(n))), append(contents, make([]byte, n)...)
			} else {
				text := strings.Repeat(string(rune('a'+random.IntN(26))), n)
				runs, contents = append(runs, data(text)), append(contents, text...)
			}
		}
		path := fmt.Sprintf("workdir/%03d", i)
		items, want[path] = append(items, file(path, 0o644, runs...)), contents
	}
	once := export(t, items)
	for _, archive := range [][]byte{once, export(t, imported(t, once))} {
		got := map[string][]byte{}
		r := tar.NewReader(bytes.NewReader(archive))
		for hdr, err := r.Next(); !errors.Is(err, io.EOF); hdr, err = r.Next() {
			must(t, err)
			got[hdr.Name], err = io.ReadAll(r)
			must(t, err)
		}
		equal(t, got, want)
	}
}

func TestAnExportAlwaysHasAWorkdir(t *testing.T) {
	equal(t, list(imported(t, export(t, nil))), "workdir/")
	equal(t, list(imported(t, export(t, []item{dir("home", 0o700)}))), "workdir/ home/")
}

func TestASetuidProgramIsNotRoots(t *testing.T) {
	r := tar.NewReader(bytes.NewReader(export(t, []item{
		dir("workdir", 0o2775), file("workdir/a", 0o4755), link("workdir/b", "workdir/a"), file("workdir/c", 0o2755),
	})))
	for _, want := range []int{0, nobody, nobody, nobody} {
		hdr, err := r.Next()
		if must(t, err); hdr.Uid != want || hdr.Gid != want {
			t.Errorf("%s belongs to %d:%d, want %d", hdr.Name, hdr.Uid, hdr.Gid, want)
		}
	}
}

func TestAFailedExportIsNoArchive(t *testing.T) {
	big := file("workdir/big", 0o644, data(strings.Repeat("x", 2*bufferSize)))
	layerWith := func(last item) []byte {
		b, _ := encode(t, []item{dir("workdir", 0o755), big, last})
		return b
	}
	good, broken := layerWith(file("workdir/f", 0o644, page("x"), hole(8192))), errors.New("broken")
	for name, second := range map[string]layer.Source{
		"fails at its end": layer.NewReader(layer.Buffer(io.MultiReader(bytes.NewReader(good[:len(good)-1]), iotest.ErrReader(broken)))),
		"has other data":   decode(layerWith(file("workdir/f", 0o644, hole(8192), page("x")))),
		"is shorter":       decode(layerWith(file("workdir/f", 0o644, data("x")))),
		"links to nothing": decode(layerWith(link("workdir/f", "workdir/a"))),
	} {
		sources := []layer.Source{decode(good), second}
		var out bytes.Buffer
		err := Export(&out, func() (src layer.Source, _ error) {
			src, sources = sources[0], sources[1:]
			return src, nil
		})
		if err == nil || name == "fails at its end" && !errors.Is(err, broken) {
			t.Errorf("the second source %s: got %v", name, err)
		}
		if _, err := Import(&out, newSpool(t), 0); !errors.Is(err, ErrInvalid) {
			t.Errorf("the second source %s: importing the output: %v", name, err)
		}
	}
}

func TestExportReturnsTheWritersError(t *testing.T) {
	encoded, _ := encode(t, sample())
	r, w := io.Pipe()
	r.Close()
	if err := Export(w, func() (layer.Source, error) { return decode(encoded), nil }); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

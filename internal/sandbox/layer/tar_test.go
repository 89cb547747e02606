package layer

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func toTar(t testing.TB, items []item) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, it := range items {
		hdr := &tar.Header{Name: it.Path, Linkname: it.Target, Mode: int64(it.Mode), Size: it.Size, ModTime: it.ModTime, Format: tar.FormatPAX}
		hdr.Typeflag = map[Kind]byte{Dir: tar.TypeDir, File: tar.TypeReg, Symlink: tar.TypeSymlink, Link: tar.TypeLink, 0: tar.TypeFifo}[it.Kind]
		if it.Kind == Dir {
			hdr.Name += "/"
		}
		must(t, w.WriteHeader(hdr))
		_, err := w.Write(contents(it.Runs))
		must(t, err)
	}
	must(t, w.Close())
	return b.Bytes()
}

var savedAt = time.Unix(1_700_000_000, 0)

func TestFromTarReadsTheFilesOfATar(t *testing.T) {
	forSeeds(t, 50, func(t *testing.T, r *rand.Rand) {
		_, f := randomHistory(t, r, 2)
		items := f.whole()
		if i := slices.IndexFunc(items, func(it item) bool { return it.Kind == File }); i >= 0 {
			items[i] = file(items[i].Path, randomRuns(r)...)
			items[i].ModTime = savedAt
		}
		archive := toTar(t, items)
		for i, it := range items {
			if items[i].Runs = byPages(contents(it.Runs)); it.Path == Workdir || it.Path == Home {
				items[i].ModTime = savedAt
			}
		}
		expect(t, r, FromTar(bytes.NewReader(archive), savedAt), items)
	})
}

func TestFromTarFailsAtEveryCut(t *testing.T) {
	archive := toTar(t, []item{dir(Workdir), file("workdir/a", data("text"))})
	for n := 0; n < len(archive); n += 32 {
		if _, err := collect(FromTar(bytes.NewReader(archive[:n]), savedAt)); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("%d of %d bytes: got %v", n, len(archive), err)
		}
	}
}

func TestFromTarRefuses(t *testing.T) {
	var sparse bytes.Buffer
	w := tar.NewWriter(&sparse)
	must(t, w.WriteHeader(&tar.Header{Name: "workdir/", Typeflag: tar.TypeDir}))
	must(t, w.WriteHeader(&tar.Header{Name: "workdir/a", Typeflag: tar.TypeReg, PAXRecords: map[string]string{ // it writes no real ones
		"GNU-sparse.size": "99999", "GNU-sparse.numblocks": "1", "GNU-sparse.map": "0,0",
	}}))
	must(t, w.Close())
	for name, archive := range map[string][]byte{
		"a path out of the tree": toTar(t, []item{dir(Workdir), file("workdir/../a")}),
		"another order":          toTar(t, []item{dir(Workdir), file("workdir/b"), file("workdir/a")}),
		"a named pipe":           toTar(t, []item{dir(Workdir), {Entry: Entry{Path: "workdir/a"}}}),
		"a sparse entry":         bytes.ReplaceAll(sparse.Bytes(), []byte("GNU-"), []byte("GNU.")),
		"no tar":                 bytes.Repeat([]byte("text"), 1000),
	} {
		if _, err := collect(FromTar(bytes.NewReader(archive), savedAt)); !errors.Is(err, ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzFromTar(f *testing.F) {
	f.Add(toTar(f, []item{dir(Workdir), file("workdir/a", data("text")), {Entry: Entry{Path: "workdir/é", Kind: Link, Target: "workdir/a"}}}))
	f.Fuzz(func(t *testing.T, archive []byte) {
		if items, err := collect(FromTar(bytes.NewReader(archive), savedAt)); !refused(t, err) {
			again, err := collect(decode(encode(t, items)))
			must(t, err)
			equal(t, again, items)
		}
	})
}

package tarball

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

func TestImportPlacesFiles(t *testing.T) {
	for name, c := range map[string]struct{ archive, want string }{
		"nothing":               {"", "workdir/"},
		"any order":             {"b/c/d=1 a.b=2 a/x=3 b/", "workdir/ workdir/a/ workdir/a/x=3 workdir/a.b=2 workdir/b/ workdir/b/c/ workdir/b/c/d=1"},
		"untidy paths":          {"./ ./a=1 /b=2 c//./d=3", "workdir/ workdir/a=1 workdir/b=2 workdir/c/ workdir/c/d=3"},
		"later entries win":     {"a=1 b/ c->x a=2 b=3 c/ c/d=4", "workdir/ workdir/a=2 workdir/b=3 workdir/c/ workdir/c/d=4"},
		"a link sorts first":    {"z=1 ./a=>./z m=>a", "workdir/ workdir/a=1 workdir/m=>workdir/a workdir/z=>workdir/a"},
		"a link comes first":    {"a=>z b=>a z=1", "workdir/ workdir/a=1 workdir/b=>workdir/a workdir/z=>workdir/a"},
		"a target is replaced":  {"a=1 b=>a a=2", "workdir/ workdir/a=2 workdir/b=1"},
		"a file listed twice":   {"a=1 a=>a", "workdir/ workdir/a=1"},
		"a link to a symlink":   {"a->../x b=>a", "workdir/ workdir/a->../x workdir/b->../x"},
		"a name like a magic":   {"BZh=1", "workdir/ workdir/BZh=1"},
		"an export":             {"home/h=1 workdir/w=2", "workdir/ workdir/w=2 home/ home/h=1"},
		"an export packed anew": {"./ ./._workdir=x ./workdir/ ./home/", "workdir/ home/"},
		"a link between trees":  {"home/a=1 workdir/b=>home/a", "workdir/ workdir/b=1 home/ home/a=1"},
		"a project with home":   {"home/index=1", "workdir/ workdir/home/ workdir/home/index=1"},
		"a project with both":   {"home/ workdir/ a=1", "workdir/ workdir/a=1 workdir/home/ workdir/workdir/"},
		"a file named home":     {"home=1 workdir/", "workdir/ workdir/home=1 workdir/workdir/"},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, list(imported(t, pack(t, strings.Fields(c.archive)...))), c.want)
		})
	}
}

func TestAFoldersOwnEntryGivesItsMode(t *testing.T) {
	var modes []uint32
	for _, it := range imported(t, pack(t, "a/b/c=1", "a/", "./")) {
		modes = append(modes, it.Mode)
	}
	equal(t, modes, []uint32{0o700, 0o700, 0o755, 0o700})
}

var endMarker = make([]byte, 2*blockSize)

// sparseEntry is an archive of one file with this map and so much data.
func sparseEntry(size int64, lines string, stored int) []byte {
	body := slices.Concat([]byte(lines), zeros[:padding(int64(len(lines)))], bytes.Repeat([]byte("x"), stored))
	hdr := newHeader(file("f", 0o644, hole(size)).Entry, int64(len(body)), true)
	return slices.Concat(hdr.bytes(), body, zeros[:padding(int64(stored))], endMarker)
}

func gzipped(b []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(b)
	w.Close()
	return out.Bytes()
}

func zstded(t testing.TB, b []byte) []byte {
	w, err := zstd.NewWriter(nil)
	must(t, err)
	defer w.Close()
	return w.EncodeAll(b, nil)
}

func TestImportNamesWhatItRefuses(t *testing.T) {
	only := func(kind byte) []byte { return append(header{kind: kind, name: "dev/x"}.bytes(), endMarker...) }
	flipped := func(b []byte, at int) []byte {
		b[(at+len(b))%len(b)] ^= 1
		return b
	}
	for want, archive := range map[string][]byte{
		`"a/../../b" has ".."`:                         pack(t, "a/../../b=1"),
		`"../b" has ".."`:                              pack(t, "a=>../b"),
		`"a/b" leads through "a", which is a symbolic`: pack(t, "a->/etc", "a/b=1"),
		`"a" is a symbolic link, but other paths`:      pack(t, "a/b=1", "a->/etc"),
		`"a/b/c" leads through "a", which is a file`:   pack(t, "a=1", "a/b/c=1"),
		`"." is a file`:                                pack(t, ".=1"),
		`hard link to "gone"`:                          pack(t, "a=>gone"),
		`hard link to "b"`:                             pack(t, "a=>b", "b=>a"),
		`"b" is a hard link to the folder`:             pack(t, "a/", "b=>a"),
		`"a" has no valid target`:                      pack(t, "a->"),
		"longer than 255 bytes":                        pack(t, strings.Repeat("n", 256)+"=1"),
		"longer than 65536 bytes":                      pack(t, strings.Repeat(strings.Repeat("n", 255)+"/", 256)),
		`"dev/x" is a device`:                          only(tar.TypeChar),
		`"dev/x" is a named pipe`:                      only(tar.TypeFifo),
		`"dev/x" has the unknown type 'M'`:             only('M'),
		"it is empty":                                  nil,
		"it is not a tar archive":                      bytes.Repeat([]byte("text\n"), 1000),
		"compressed with xz":                           []byte("\xfd7zXZ\x00..."),
		"a zip file":                                   []byte("PK\x03\x04..."),
		"data after its end marker":                    append(pack(t, "a=1"), pack(t, "b=2")...),
		`a header is damaged, in or after "a"`:         flipped(pack(t, "a=1", "b=2"), 2*blockSize),
		"invalid checksum":                             flipped(gzipped(pack(t, "a=1")), -6),
	} {
		if _, err := Import(bytes.NewReader(archive), newSpool(t), 0); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.300v, want %s", err, want)
		}
	}
}

func TestADamagedSparseMapIsRefused(t *testing.T) {
	equal(t, imported(t, sparseEntry(4096, "2\n0\n512\n1024\n512\n", 1024))[1].Size, int64(4096))
	for _, lines := range []string{
		"2\n1024\n512\n0\n512\n", "2\n0\n512\n256\n512\n", "2\n0\n512\n4000\n512\n", "1\n0\n512\n", "1\n0\n2048\n",
		"2\n0\n24\n1024\n1000\n", "99999999999\n0\n1024\n", "-1\n", "x\n", "1\n9223372036854775807\n1024\n", "",
	} {
		_, err := Import(bytes.NewReader(sparseEntry(4096, lines, 1024)), newSpool(t), 0)
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "sparse map") {
			t.Errorf("%q: got %v", lines, err)
		}
	}
}

func TestEveryCutIsRefused(t *testing.T) {
	plain := export(t, []item{dir("workdir", 0o755), file("workdir/f", 0o644, hole(4096), data("x"))})
	spool := newSpool(t)
	for step, archive := range map[int][]byte{64: plain, 1: gzipped(plain), 2: zstded(t, plain)} {
		equal(t, imported(t, archive), imported(t, plain))
		for n := 0; n < len(archive); n += step {
			if _, err := Import(bytes.NewReader(archive[:n]), spool, 0); !errors.Is(err, ErrInvalid) {
				t.Fatalf("%d of %d bytes: got %v", n, len(archive), err)
			}
		}
	}
}

func TestACompressedArchiveMayHavePartsAndPadding(t *testing.T) {
	plain := pack(t, "a=1", "b=2")
	for _, archive := range [][]byte{
		slices.Concat(gzipped(plain[:700]), gzipped(plain[700:]), zeros[:3]),
		slices.Concat(zstded(t, plain[:700]), zstded(t, plain[700:]), zeros[:3000]),
	} {
		equal(t, list(imported(t, archive)), "workdir/ workdir/a=1 workdir/b=2")
	}
}

func TestTheLimitIsTheLayersSize(t *testing.T) {
	for _, archive := range [][]byte{
		export(t, sample()),
		pack(t, "./", "a=1", strings.Repeat("folder/", 100)+"b=2", "folder/", "c->"+strings.Repeat("t", 600)),
		pack(t, "home/a="+strings.Repeat("x", 5000), "workdir/b=>home/a"),
	} {
		_, size := encode(t, imported(t, archive))
		_, err := Import(bytes.NewReader(archive), newSpool(t), size)
		must(t, err)
		if _, err := Import(bytes.NewReader(archive), newSpool(t), size-1); !errors.Is(err, ErrTooLarge) {
			t.Errorf("got %v with a byte too few", err)
		}
	}
}

// endless repeats its bytes.
type endless struct {
	b    []byte
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.b[e.read%len(e.b):])
	e.read += n
	return n, nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		repeated header
		want     error
	}{
		"a huge file":      {header{kind: tar.TypeReg, name: "a", size: 1 << 62}, ErrTooLarge},
		"one name":         {header{kind: tar.TypeReg, name: "a"}, ErrTooLarge},
		"the top folder":   {header{kind: tar.TypeDir, name: "./"}, ErrTooLarge},
		"global headers":   {header{kind: tar.TypeXGlobalHeader, name: "g"}, ErrTooLarge},
		"extended headers": {header{kind: tar.TypeXHeader, name: "x"}, ErrInvalid},
	} {
		in := &endless{b: c.repeated.bytes()}
		if _, err := Import(in, newSpool(t), 1<<20); !errors.Is(err, c.want) || in.read > 3<<20 {
			t.Errorf("%s: got %v after %d bytes", name, err, in.read)
		}
	}
	if _, err := Import(&endless{b: zeros[:]}, newSpool(t), 0); !errors.Is(err, ErrInvalid) {
		t.Errorf("zeros: got %v", err)
	}
}

func TestFailuresOfTheReaderAndTheSpoolAreNotTheArchives(t *testing.T) {
	plain := export(t, sample())
	for _, archive := range [][]byte{plain, gzipped(plain), zstded(t, plain)} {
		for _, n := range []int{0, len(archive) / 2, len(archive)} {
			_, err := Import(io.MultiReader(bytes.NewReader(archive[:n]), iotest.ErrReader(io.ErrUnexpectedEOF)), newSpool(t), 0)
			if !errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, ErrInvalid) {
				t.Errorf("a failure after %d bytes: got %v", n, err)
			}
		}
	}
	spool := newSpool(t)
	src, err := Import(bytes.NewReader(plain), spool, 0)
	must(t, err)
	spool.Close()
	_, readErr := layer.Copy(io.Discard, src)
	_, writeErr := Import(bytes.NewReader(plain), spool, 0)
	for _, err := range []error{readErr, writeErr} {
		if !errors.Is(err, os.ErrClosed) || errors.Is(err, ErrInvalid) {
			t.Errorf("a closed spool: got %v", err)
		}
	}
}

// withChecksums mends the blocks that look like headers, or hardly any mutation would get past them.
func withChecksums(archive []byte) []byte {
	archive = bytes.Clone(archive)
	for rest := archive; len(rest) >= blockSize; rest = rest[blockSize:] {
		if b := (*block)(rest); bytes.HasPrefix(b.magic(), []byte("ustar")) {
			b.sign()
		}
	}
	return archive
}

func FuzzImport(f *testing.F) {
	f.Add(pack(f, "./", "b/c=1", "a=>b/c", "d->e", "b/c=2"))
	f.Add(gzipped(pack(f, "workdir/a=1", "home/b=>workdir/a")))
	f.Add(zstded(f, pack(f, "a=1")))
	f.Add(sparseEntry(1<<40, "2\n0\n512\n1024\n5\n", 517))
	f.Add(slices.Concat(header{kind: tar.TypeReg, name: "f", size: 1, records: []byte(
		"23 GNU.sparse.size=999\n26 GNU.sparse.numblocks=1\n24 GNU.sparse.map=512,1\n")}.bytes(), endMarker, zeros[:blockSize]))
	oldGNU := header{kind: tar.TypeGNUSparse, name: "f", size: 1}.bytes()
	copy(oldGNU[257:], "ustar  \x00")
	copy(oldGNU[386:], "00000001000\x0000000000001\x00")
	copy(oldGNU[483:], "00000002000\x00")
	f.Add(slices.Concat(oldGNU, endMarker, zeros[:blockSize]))
	spool := newSpool(f)
	read := func(t *testing.T, archive []byte, limit int64) (layer.Source, error) {
		_, err := spool.Seek(0, io.SeekStart)
		must(t, err)
		return Import(bytes.NewReader(archive), spool, limit)
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		const limit = 1 << 20
		src, err := read(t, withChecksums(archive), limit)
		if errors.Is(err, ErrInvalid) || errors.Is(err, ErrTooLarge) {
			return
		}
		must(t, err)
		before, size := encode(t, collect(t, src))
		if size > limit {
			t.Fatalf("took %d bytes", size)
		}
		var exported bytes.Buffer
		must(t, Export(&exported, func() (layer.Source, error) { return decode(before), nil }))
		src, err = read(t, exported.Bytes(), 0)
		must(t, err)
		must(t, layer.Diff(decode(before), src, func(c layer.Change) { t.Errorf("an export changed %+v", c) }))
	})
}

func TestTheNumberOfNamesIsBounded(t *testing.T) {
	tree := newTree(0, time.Now())
	tree.names = maxNames - 2
	file := &inode{Entry: layer.Entry{Kind: layer.File}}
	if err := tree.add("a/b", file); err != nil {
		t.Fatal(err)
	}
	if err := tree.add("a/c", file); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "2000000") {
		t.Errorf("got %v", err)
	}
}

//go:build unix

package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

// trap makes a destination whose links lead to a folder outside it and to one inside
// it. The function fails the test if either has changed.
func trap(t tester, parent string) (dst string, untouched func()) {
	t.Helper()
	base, err := os.MkdirTemp(parent, "")
	must(t, err)
	dst = base + "/dst"
	write(t, base+"/outside/file", "precious")
	write(t, dst+"/linked/file", "precious")
	must(t, os.Symlink("../outside", dst+"/out"), os.Symlink("linked", dst+"/in"), syscall.Mkfifo(dst+"/pipe", 0o600))
	state := func() map[string]string {
		siblings, err := os.ReadDir(base)
		must(t, err)
		s := map[string]string{"siblings": fmt.Sprint(siblings)}
		for _, path := range []string{base + "/outside", dst + "/linked"} {
			info, err := os.Lstat(path)
			must(t, err)
			s[path[len(base):]] = fmt.Sprint(describe(t, path, true), info.Mode(), info.ModTime().UnixNano())
		}
		return s
	}
	before := state()
	return dst, func() {
		t.Helper()
		wantSame(t, state(), before)
	}
}

func TestHostileArchivesStayInside(t *testing.T) {
	for name, tt := range map[string]struct {
		items []item
		err   error
	}{
		"parent name":             {[]item{file("../outside/file", "x")}, errOutside},
		"parent in the middle":    {[]item{file("a/../linked/file", "x")}, errOutside},
		"absolute name":           {[]item{file("/dev/null/x", "x")}, errOutside},
		"link as the top":         {[]item{symlink(".", "../outside")}, errOutside},
		"long name":               {[]item{file(strings.Repeat("a/", maxPath)+"a", "x")}, syscall.ENAMETOOLONG},
		"long component":          {[]item{file(strings.Repeat("a", 256), "x")}, syscall.ENAMETOOLONG},
		"hard link outside":       {[]item{hardlink("a", "../outside/file")}, errLinkTarget},
		"hard link via a symlink": {[]item{hardlink("a", "in/file")}, syscall.ENOTDIR},
		"hard link to a FIFO":     {[]item{hardlink("a", "pipe")}, errLinkTarget},
		"hard link to nothing":    {[]item{hardlink("a", "b")}, syscall.ENOENT},
		"FIFO":                    {[]item{{kind: tar.TypeFifo, name: "a"}}, errSpecial},
		"device":                  {[]item{{kind: tar.TypeChar, name: "a"}}, errSpecial},
		"unknown type":            {[]item{{kind: 'Z', name: "a"}}, errSpecial},
		"through its own symlink": {[]item{symlink("a", "../outside"), file("a/file", "x")}, nil},
		"through old symlinks":    {[]item{file("out/file", "x"), file("in/file", "x")}, nil},
		"mode through symlinks":   {[]item{dir("out", 0o777), dir("in", 0o777)}, nil},
		"folder turned symlink":   {[]item{dir("a", 0o777), symlink("a", "linked"), file("a/file", "x")}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			dst, untouched := trap(t, t.TempDir())
			if err := unpackItems(t, dst, Options{}, tt.items...); tt.err == nil {
				must(t, err)
			} else {
				wantPathError(t, err, tt.err, "")
			}
			untouched()
		})
	}
}

func TestNoSequenceOfEntriesGetsOut(t *testing.T) {
	parent := scratch(t)
	names := rapid.Custom(func(t *rapid.T) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "in", "out", "file", "pipe", ".", "../outside"}), 1, 3).Draw(t, "parts"), "/")
	})
	rapid.Check(t, func(t *rapid.T) {
		dst, untouched := trap(t, parent)
		// An archive each, so that a refusal does not shield the entries after it.
		for range rapid.IntRange(1, 10).Draw(t, "entries") {
			kind := rapid.SampledFrom([]byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeLink}).Draw(t, "kind")
			_ = unpackItems(t, dst, Options{}, item{kind, names.Draw(t, "name"), names.Draw(t, "text"), 0o500})
		}
		untouched()
	})
}

func TestUnpackNeverFollowsALinkSwappedIn(t *testing.T) {
	dst, untouched := trap(t, t.TempDir())
	data := tarOf(t, dir("x", 0o777), file("x/file", "x"))
	swapRepeatedly(t, dst+"/x", "linked", "../outside")
	for range 2000 {
		_ = Unpack(dst, bytes.NewReader(data), Options{}) // it may lose the race, and say so
	}
	untouched()
}

func TestExistingEntriesAreReplacedNotWrittenThrough(t *testing.T) {
	for old, create := range map[string]func(victim, path string) error{
		"symlink":      os.Symlink,
		"hard link":    os.Link,
		"inner link":   func(_, path string) error { return os.Symlink("source", path) },
		"FIFO":         func(_, path string) error { return syscall.Mkfifo(path, 0o600) },
		"empty folder": func(_, path string) error { return os.Mkdir(path, 0o500) },
	} {
		for want, it := range map[string]item{"new": file("x", "new"), "/": dir("x", 0o755), "-> y": symlink("x", "y"), "same": hardlink("x", "source")} {
			t.Run(fmt.Sprintf("%s by type %c", old, it.kind), func(t *testing.T) {
				base := t.TempDir()
				write(t, base+"/victim", "precious")
				write(t, base+"/dst/source", "same")
				must(t, create(base+"/victim", base+"/dst/x"), unpackItems(t, base+"/dst", Options{}, it, it))
				wantTree(t, base, map[string]string{"victim": "precious", "dst": "/", "dst/source": "same", "dst/x": want})
			})
		}
	}
}

func TestFullFolderIsMergedButNeverReplaced(t *testing.T) {
	dst := t.TempDir()
	write(t, dst+"/a/old", "1")
	err := unpackItems(t, dst, Options{}, dir("a", 0o755), file("a/new", "2"), file("a", "3"))
	wantPathError(t, err, syscall.ENOTEMPTY, dst+"/a")
	wantTree(t, dst, map[string]string{"a": "/", "a/old": "1", "a/new": "2"})
}

func TestModesAreExactWhateverTheUmask(t *testing.T) {
	dropRoot(t)
	for _, umask := range []int{0, 0o077, 0o777} {
		dst := scratch(t)
		must(t, os.Chmod(dst, 0o750))
		saved := syscall.Umask(umask)
		err := unpackItems(t, dst, Options{},
			dir("./", 0o777), item{tar.TypeReg, "setuid", "", 0o6777}, dir("shared", 0o3777), file("implied/file", ""),
			dir("readonly", 0o555), dir("locked", 0), file("locked/file", ""), file("readonly/late", ""), hardlink("link", "locked/file"))
		syscall.Umask(saved)
		must(t, err)
		for name, want := range map[string]fs.FileMode{
			".": 0o750, "setuid": 0o777, "shared": 0o777 | fs.ModeSticky, "implied": 0o755,
			"readonly": 0o555, "readonly/late": 0o644, "locked": 0, "link": 0o644,
		} {
			info, err := os.Lstat(dst + "/" + name)
			must(t, err)
			if got := info.Mode() &^ fs.ModeDir; got != want {
				t.Errorf("umask %#o: %s has mode %v; want %v", umask, name, got, want)
			}
		}
	}
}

func TestEveryCutIsAnErrorAndLosesNoFile(t *testing.T) {
	text := strings.Repeat("n", 600)
	data := tarOf(t, file("kept", text), dir("é", 0o755), file("é/new", text))
	for cut := range data {
		if cut%512 > 1 && cut%97 != 0 {
			continue
		}
		dst := t.TempDir()
		write(t, dst+"/kept", "old")
		wantPathError(t, Unpack(dst, bytes.NewReader(data[:cut]), Options{}), io.ErrUnexpectedEOF, "")
		tree := describe(t, dst, false)
		for name, got := range tree {
			if got != text && got != "old" && got != "/" || tree["kept"] == "" || strings.HasPrefix(name, ".") {
				t.Fatalf("a cut at %d left %.20q", cut, tree)
			}
		}
	}
	must(t, Unpack(t.TempDir(), iotest.DataErrReader(bytes.NewReader(data)), Options{}))
}

// sparseBomb is a few blocks that expand to a terabyte. Package tar will not
// write sparse records, so they go in under another name.
func sparseBomb(t tester) []byte {
	t.Helper()
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	records := map[string]string{"GNU.SPARSE.size": "1099511627776", "GNU.SPARSE.numblocks": "1", "GNU.SPARSE.map": "0,0"}
	must(t, w.WriteHeader(&tar.Header{Name: "bomb", PAXRecords: records}), w.Close())
	return bytes.ReplaceAll(buf.Bytes(), []byte("SPARSE"), []byte("sparse"))
}

func TestASparseBombIsRefused(t *testing.T) {
	dst := t.TempDir()
	wantPathError(t, Unpack(dst, bytes.NewReader(sparseBomb(t)), Options{}), errSparse, "/bomb")
	wantTree(t, dst, map[string]string{})
}

func TestUnpackSkipsAGlobalHeader(t *testing.T) {
	dst := t.TempDir()
	must(t, unpackItems(t, dst, Options{}, item{kind: tar.TypeXGlobalHeader}, file("c", "x")))
	wantTree(t, dst, map[string]string{"c": "x"})
}

func TestUnpackReportsTheRealCause(t *testing.T) {
	dropRoot(t)
	dst := scratch(t)
	wantPathError(t, Unpack(dst, strings.NewReader(strings.Repeat("junk", 500)), Options{}), tar.ErrHeader, dst)
	wantPathError(t, Unpack(dst, iotest.ErrReader(syscall.ECONNRESET), Options{}), syscall.ECONNRESET, dst)
	must(t, syscall.Mkfifo(dst+"/pipe", 0o600), os.Chmod(dst, 0o500))
	wantPathError(t, unpackItems(t, dst+"/pipe", Options{}), syscall.ENOTDIR, dst+"/pipe")
	wantPathError(t, unpackItems(t, dst, Options{}, file("a", "")), syscall.EACCES, dst+"/a")
}

func TestMemoryDoesNotFollowFileSize(t *testing.T) {
	src := t.TempDir()
	write(t, src+"/big", "")
	must(t, os.Truncate(src+"/big", 32<<20))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	pr, pw := io.Pipe()
	defer pr.Close()
	go func() { pw.CloseWithError(Pack(pw, src)) }()
	must(t, Unpack(t.TempDir(), pr, Options{}))
	runtime.ReadMemStats(&after)
	if n := after.TotalAlloc - before.TotalAlloc; n > 2<<20 {
		t.Errorf("allocated %d bytes", n)
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(tarOf(f, dir("a", 0o500), symlink("a/b", "../out"), file("a/b/file", "x"), hardlink("c", "a/b/file")))
	f.Add(tarOf(f, file("in/é", "x"), hardlink("pipe", "out/file")))
	f.Add(sparseBomb(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.Contains(data, []byte("linked")) {
			t.Skip("it may name that folder itself")
		}
		dst, untouched := trap(t, scratch(t))
		// Without this, a change to a header would only ever fail its checksum.
		data = bytes.Clone(data)
		for block := data; len(block) >= 512; block = block[512:] {
			if string(block[257:262]) == "ustar" {
				copy(block[148:], "        ")
				sum := 0
				for _, b := range block[:512] {
					sum += int(b)
				}
				copy(block[148:], fmt.Sprintf("%06o\x00", sum))
			}
		}
		err := Unpack(dst, bytes.NewReader(data), Options{})
		if _, ok := errors.AsType[*fs.PathError](err); err != nil && !ok {
			t.Errorf("%v is not a PathError", err)
		}
		untouched()
	})
}

// BenchmarkUnpackSmallFiles reports Unpack's time as a multiple of tar -x's.
func BenchmarkUnpackSmallFiles(b *testing.B) {
	var items []item
	for i := range 10_000 {
		if i%100 == 0 {
			items = append(items, dir(fmt.Sprint("src/pkg/", i/100), 0o755))
		}
		items = append(items, file(fmt.Sprint("src/pkg/", i/100, "/", i), strings.Repeat("x", 300)))
	}
	data := tarOf(b, items...)
	var ours, theirs float64
	for b.Loop() {
		start := b.Elapsed()
		must(b, Unpack(b.TempDir(), bytes.NewReader(data), Options{}))
		middle := b.Elapsed()
		cmd := exec.CommandContext(b.Context(), "tar", "-xof", "-", "-C", b.TempDir())
		cmd.Stdin = bytes.NewReader(data)
		must(b, cmd.Run())
		ours += (middle - start).Seconds()
		theirs += (b.Elapsed() - middle).Seconds()
	}
	b.ReportMetric(ours/theirs, "x-tar")
}

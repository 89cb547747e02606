//go:build unix

package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func packed(t tester, src string) *bytes.Buffer {
	t.Helper()
	var buf bytes.Buffer
	must(t, Pack(&buf, src))
	return &buf
}

func copied(t *testing.T, src string) string {
	t.Helper()
	dst := scratch(t) + "/new/parent"
	must(t, Unpack(dst, packed(t, src), Options{}))
	return dst
}

func sampleTree(t *testing.T) string {
	t.Helper()
	src := scratch(t)
	for _, name := range []string{"a/b/c", "a.txt", "-rf", "line\nbreak", `back\slash`, "é/" + strings.Repeat("n", 255)} {
		write(t, src+"/"+name, name)
	}
	for _, size := range []int{0, 512, bufferSize, bufferSize + 1, 3*bufferSize - 1} {
		write(t, fmt.Sprint(src, "/size", size), strings.Repeat("0123456", size)[:size])
	}
	must(t, os.Mkdir(src+"/empty", 0o700), os.Chmod(src+"/empty", 0o777|fs.ModeSticky), os.Chmod(src+"/a.txt", 0o751),
		os.Symlink("a", src+"/folder"), os.Symlink("/no/such/file", src+"/dangling"),
		os.Link(src+"/a/b/c", src+"/hard"), os.Chmod(src+"/a/b", 0o555))
	return src
}

func TestRoundTripKeepsEverything(t *testing.T) {
	dropRoot(t)
	src := sampleTree(t)
	dst := copied(t, src)
	wantSame(t, describe(t, dst, true), describe(t, src, true))

	must(t, Unpack(dst, packed(t, src), Options{}))
	wantSame(t, describe(t, dst, true), describe(t, src, true))
}

func TestSystemTarAgrees(t *testing.T) {
	src, theirs, ours := sampleTree(t), scratch(t), scratch(t)
	extract := exec.CommandContext(t.Context(), "tar", "-xpf", "-", "-C", theirs)
	extract.Stdin = packed(t, src)
	must(t, extract.Run())
	wantSame(t, describe(t, theirs, true), describe(t, src, true))

	data, err := exec.CommandContext(t.Context(), "tar", "-cf", "-", "-C", src, ".").Output()
	must(t, err, Unpack(ours, bytes.NewReader(data), Options{}))
	wantTree(t, ours, describe(t, src, false))
}

func TestAnyTreeSurvivesARoundTrip(t *testing.T) {
	base := scratch(t)
	rapid.Check(t, func(t *rapid.T) {
		src, err := os.MkdirTemp(base, "")
		must(t, err)
		folders, files := []string{src}, []string(nil)
		for i := range rapid.IntRange(0, 12).Draw(t, "entries") {
			name := strings.NewReplacer("/", "", "\x00", "").Replace(string(rapid.SliceOfN(rapid.Byte(), 0, 120).Draw(t, "name")))
			path := fmt.Sprint(rapid.SampledFrom(folders).Draw(t, "parent"), "/", i, "_", name)
			mode := fs.FileMode(rapid.Uint32Range(0, 0o777).Draw(t, "mode"))
			switch kind := rapid.IntRange(0, 3).Draw(t, "kind"); {
			case kind == 0:
				err = errors.Join(os.Mkdir(path, 0o700), os.Chmod(path, mode|0o700))
				folders = append(folders, path)
			case kind == 1:
				err = os.Symlink("../"+name, path)
			case kind == 2 && len(files) > 0:
				err = os.Link(rapid.SampledFrom(files).Draw(t, "target"), path)
			default:
				mtime := time.Unix(0, rapid.Int64Range(-1e18, 2e18).Draw(t, "mtime"))
				err = errors.Join(os.WriteFile(path, []byte(name), mode|0o400), os.Chtimes(path, mtime, mtime))
				files = append(files, path)
			}
			if errors.Is(err, syscall.EILSEQ) {
				t.Skip("this file system takes only UTF-8 names")
			}
			must(t, err)
		}
		must(t, Unpack(src+".out", packed(t, src), Options{}))
		wantSame(t, describe(t, src+".out", true), describe(t, src, true))
	})
}

func TestPackRefusesSpecialFiles(t *testing.T) {
	src := t.TempDir()
	write(t, src+"/file", "x")
	must(t, syscall.Mkfifo(src+"/pipe", 0o600))
	wantPathError(t, Pack(io.Discard, src), errSpecial, "/pipe")
	wantPathError(t, Pack(io.Discard, src+"/pipe"), syscall.ENOTDIR, "/pipe")
}

func TestPackReportsTheRealCause(t *testing.T) {
	dropRoot(t)
	src := t.TempDir()
	write(t, src+"/a/secret", "x")
	pr, pw := io.Pipe()
	pr.CloseWithError(syscall.ENOSPC)
	wantPathError(t, Pack(pw, src), syscall.ENOSPC, src)
	wantPathError(t, Pack(io.Discard, src+"/missing"), syscall.ENOENT, "/missing")
	wantPathError(t, Pack(io.Discard, ""), syscall.ENOENT, "")
	must(t, os.Chmod(src+"/a/secret", 0))
	wantPathError(t, Pack(io.Discard, src), syscall.EACCES, src+"/a/secret")
}

// meddler changes the tree when Pack first writes, which is in mid-file.
type meddler struct {
	bytes.Buffer
	meddle func()
}

func (m *meddler) Write(p []byte) (int, error) {
	m.meddle()
	return m.Buffer.Write(p)
}

// changingTree returns a folder, and a stream that resizes its big file and
// removes its subfolder as soon as it is written to.
func changingTree(t *testing.T, big string, newSize int) (string, *meddler) {
	t.Helper()
	src := t.TempDir()
	write(t, src+"/big", big)
	write(t, src+"/gone/file", "x")
	write(t, src+"/last", "x")
	return src, &meddler{meddle: sync.OnceFunc(func() { must(t, os.Truncate(src+"/big", int64(newSize)), os.RemoveAll(src+"/gone")) })}
}

func TestPackSurvivesAFileThatGrowsOrVanishes(t *testing.T) {
	big, dst := strings.Repeat("x", 4*bufferSize), t.TempDir()
	src, out := changingTree(t, big, 2*len(big))
	must(t, Pack(out, src), Unpack(dst, out, Options{}))
	wantTree(t, dst, map[string]string{"big": big, "last": "x"})
}

func TestFileThatShrinksFailsACopy(t *testing.T) {
	big, dst := strings.Repeat("x", 4*bufferSize), t.TempDir()
	half := len(big) / 2
	write(t, dst+"/big", "good")
	src, out := changingTree(t, big, half)
	if err := Pack(out, src); !errors.Is(err, errShrank) || Unpack(dst, out, Options{}) == nil {
		t.Errorf("got %v, want an error at both ends", err)
	}
	wantTree(t, dst, map[string]string{"big": "good"})
}

// swapRepeatedly puts one kind of thing after another at path until the test
// ends: a file, a FIFO, a folder, and symlinks to targets.
func swapRepeatedly(t *testing.T, path string, targets ...string) {
	t.Helper()
	steps := []func() error{
		func() error { return os.WriteFile(path, nil, 0o600) },
		func() error { return syscall.Mkfifo(path, 0o600) },
		func() error { return os.Mkdir(path, 0o700) },
	}
	for _, target := range targets {
		steps = append(steps, func() error { return os.Symlink(target, path) })
	}
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for i := 0; t.Context().Err() == nil; i++ {
			_ = os.RemoveAll(path)
			_ = steps[i%len(steps)]()
		}
	})
}

func TestPackNeverFollowsALinkSwappedIn(t *testing.T) {
	base := t.TempDir()
	write(t, base+"/outside/file", "private")
	write(t, base+"/src/file", "public")
	swapRepeatedly(t, base+"/src/x", "../outside", "../outside/file")
	for range 2000 {
		var archive strings.Builder
		_ = Pack(&archive, base+"/src") // it may meet a FIFO, and say so
		if strings.Contains(archive.String(), "private") {
			t.Fatal("the archive holds a file from outside")
		}
	}
}

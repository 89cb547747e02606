//go:build linux

package save

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// fakeWriters signals nothing. Its writer, if any, runs in the midst of each pass
// that sends a buffer's worth, and at the end of every pass.
type fakeWriters struct {
	writer          func()
	escapes         bool // from a pause
	paused          bool
	pauses, watches int
	mapped          map[uint64]bool
}

func (w *fakeWriters) run() bool {
	runs := w.writer != nil && (!w.paused || w.escapes)
	if runs {
		w.writer()
	}
	return runs
}

func (w *fakeWriters) Watch() Watch {
	w.watches++
	return Watch{Mapped: w.mapped, Ran: w.run}
}

func (w *fakeWriters) Pause() func() {
	w.paused, w.pauses = true, w.pauses+1
	return func() { w.paused = false }
}

// host keeps the layers of one folder.
type host struct {
	t       *testing.T
	dir     string
	saver   *Saver
	writers *fakeWriters
	id      string
	layers  []byte
	limit   int64

	incoming []byte
}

func newHost(t *testing.T, skip ...string) *host {
	h := &host{t: t, dir: t.TempDir(), writers: &fakeWriters{}}
	h.saver = New([]Tree{{Name: layer.Workdir, Dir: h.dir, Skip: skip}}, h.writers)
	return h
}

func (h *host) Write(b []byte) (int, error) {
	if h.incoming = append(h.incoming, b...); len(b) >= layer.BlockSize {
		h.writers.run()
	}
	return len(b), nil
}

func (h *host) path(name string) string { return filepath.Join(h.dir, name) }

func (h *host) write(name, text string) {
	h.t.Helper()
	must(h.t, os.MkdirAll(filepath.Dir(h.path(name)), 0o755), os.WriteFile(h.path(name), []byte(text), 0o644))
}

// trySave returns how many bytes were sent.
func (h *host) trySave() (int, error) {
	h.incoming = nil
	req := &wire.Save{Since: h.id, ID: h.id + "+", Limit: h.limit}
	saved, err := h.saver.Save(context.Background(), req, h)
	if err != nil {
		return 0, err
	}
	if saved.Whole {
		h.layers = nil
	}
	if h.layers = append(h.layers, h.incoming...); len(h.incoming) > 0 {
		h.id = req.ID
	}
	return len(h.incoming), nil
}

func (h *host) save() int {
	h.t.Helper()
	sent, err := h.trySave()
	must(h.t, err)
	return sent
}

// restoreInto gives another host this one's save.
func (h *host) restoreInto(other *host) *host {
	h.t.Helper()
	var sources []layer.Source
	for in := layer.Buffer(bytes.NewReader(h.layers)); ; {
		if _, err := in.Peek(1); err != nil {
			break
		}
		var one bytes.Buffer
		_, err := layer.Copy(&one, layer.NewReader(in))
		must(h.t, err)
		sources = append(sources, layer.NewReader(layer.Buffer(&one)))
	}
	var whole bytes.Buffer
	_, err := layer.Copy(&whole, layer.Whole(layer.Overlay(sources...)))
	other.id, other.layers = h.id, slices.Clone(whole.Bytes())
	must(h.t, err, other.saver.Restore(context.Background(), h.id, &whole))
	return other
}

func (h *host) wantRestores() *host {
	h.t.Helper()
	restored := h.restoreInto(newHost(h.t))
	if got, want := restored.describe(), h.describe(); got != want {
		h.t.Fatalf("the save has\n%s\nand the folder\n%s", got, want)
	}
	return restored
}

// describe lists all that a save must keep.
func (h *host) describe() string {
	var lines []string
	first := map[uint64]string{}
	must(h.t, filepath.Walk(h.dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode().Type() == fs.ModeNamedPipe {
			return err
		}
		line := fmt.Sprintf("%q %v %d", name[len(h.dir):], info.Mode(), info.ModTime().UnixNano())
		if target, err := os.Readlink(name); err == nil {
			line += " -> " + target
		} else if inode := info.Sys().(*syscall.Stat_t).Ino; info.Mode().IsRegular() {
			data, err := os.ReadFile(name)
			if must(h.t, err); first[inode] == "" {
				first[inode] = name[len(h.dir):]
			}
			line += fmt.Sprintf(" %d bytes %.4x, as %q", len(data), sha256.Sum256(data), first[inode])
		}
		lines = append(lines, line)
		return nil
	}))
	return strings.Join(lines, "\n")
}

// mutate does one random thing to the folder. Many fail, and that is no matter.
func (h *host) mutate(r *rand.Rand) {
	pick := func() (name string) {
		for range 1 + r.IntN(3) {
			name += "/" + []string{"a", "a.b", "b\xff"}[r.IntN(3)]
		}
		return h.dir + name
	}
	name, other := pick(), pick()
	offset := int64(r.IntN(5)*layer.BlockSize + []int{0, 1, 4096, 9000}[r.IntN(4)])
	switch r.IntN(14) {
	case 0, 1:
		_ = os.MkdirAll(name, 0o755)
	case 2, 3, 4, 5:
		if file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|unix.O_NONBLOCK, 0o644); err == nil {
			_, _ = file.WriteAt(bytes.Repeat([]byte{byte(r.IntN(3))}, []int{1, 5000, 150_000}[r.IntN(3)]), offset)
			file.Close()
		}
	case 6:
		_ = os.Truncate(name, offset)
	case 7:
		_ = os.RemoveAll(name)
	case 8:
		_ = unix.Rename(name, other)
	case 9:
		if info, err := os.Lstat(name); err == nil && info.Mode().IsRegular() {
			_ = os.Link(name, other)
		}
	case 10:
		_ = os.Symlink("/nowhere/"+filepath.Base(other), name)
	case 11:
		_ = unix.Chmod(name, []uint32{0o700, 0o2775, 0o1777, 0o4755}[r.IntN(4)])
	case 12:
		_ = setTime(unix.AT_FDCWD, name, time.Unix(r.Int64N(1e9)-1e8, r.Int64N(1e9)))
	case 13:
		_ = unix.Mkfifo(name, 0o600)
	}
}

func TestSavesFollowRandomChanges(t *testing.T) {
	for seed := range uint64(12) {
		r, h := rand.New(rand.NewPCG(seed, 0)), newHost(t)
		for range 12 {
			mutate := func() {
				for range r.IntN(12) {
					h.mutate(r)
				}
			}
			if mutate(); r.IntN(2) == 0 {
				h.writers.writer = mutate
			}
			before := *h
			h.save()
			if h.writers.writer = nil; r.IntN(4) == 0 { // the host failed to store it
				*h = before
			}
			h.save()
			if restored := h.wantRestores(); r.IntN(3) == 0 {
				if h = restored; h.save() > 0 {
					t.Fatalf("seed %d: a restore counts as a change", seed)
				}
			}
		}
	}
}

func TestSaveSendsOnlyWhatHasChanged(t *testing.T) {
	h := newHost(t)
	h.write("dir/big", strings.Repeat("x", 20*layer.BlockSize))
	h.write("other/small", "text")
	h.save()
	if sent := h.save(); sent > 0 || h.writers.watches != 2 {
		t.Errorf("with no change it sent %d bytes, and the saves took %d passes", sent, h.writers.watches)
	}

	info, statErr := os.Stat(h.path("dir/big"))
	file, err := os.OpenFile(h.path("dir/big"), os.O_WRONLY, 0)
	must(t, statErr, err)
	_, err = file.WriteAt([]byte("y"), 7*layer.BlockSize)
	must(t, err, file.Close(), os.Chtimes(file.Name(), info.ModTime(), info.ModTime()))
	if sent := h.save(); sent > layer.BlockSize+200 {
		t.Errorf("for one byte it sent %d", sent)
	}
	h.wantRestores()
}

func TestWriteThroughAMappingIsFound(t *testing.T) {
	h := newHost(t)
	h.write("f", "0")
	file, err := os.OpenFile(h.path("f"), os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	var stat unix.Stat_t
	memory, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err, unix.Fstat(int(file.Fd()), &stat))
	memory[0], h.writers.mapped = '1', map[uint64]bool{stat.Ino: true}
	h.save()
	h.saver.indexes[h.id].asOf = time.Now().Add(time.Hour) // so that no time is too recent

	memory[0], h.writers.mapped = '2', nil
	must(t, unix.Munmap(memory))
	h.save()
	h.wantRestores()
}

func TestWritersArePausedOnlyIfTheyChangeTheFiles(t *testing.T) {
	h, count := newHost(t), 0
	h.write("f", "")
	h.writers.writer = func() {}
	if h.save(); h.writers.pauses > 0 {
		t.Error("a process that writes nothing was paused")
	}

	h.writers.writer = func() {
		count++
		h.write("f", fmt.Sprint(count))
	}
	h.writers.writer()
	if h.save(); h.writers.pauses != 1 || h.writers.paused {
		t.Errorf("got %+v, want one pause that has ended", h.writers)
	}
	h.wantRestores()

	h.writers.writer()
	h.writers.escapes = true
	if _, err := h.trySave(); !errors.Is(err, wire.ErrRestless) || h.writers.paused {
		t.Errorf("under a writer that no pause holds: %v, %+v", err, h.writers)
	}
}

func TestHolesCostNothing(t *testing.T) {
	h := newHost(t)
	h.limit = 1 << 20
	h.write("f", "start")
	must(t, os.Truncate(h.path("f"), 1<<40))
	h.save()
	var stat unix.Stat_t
	if must(t, unix.Stat(h.restoreInto(newHost(t)).path("f"), &stat)); stat.Size != 1<<40 || stat.Blocks > 64 {
		t.Errorf("it has %d bytes in %d blocks", stat.Size, stat.Blocks)
	}
	h.write("g", strings.Repeat("x", 1<<20))
	if _, err := h.trySave(); !errors.Is(err, wire.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestHolesThatAreDugLaterStayHoles(t *testing.T) {
	h := newHost(t)
	h.write("f", strings.Repeat("x"+strings.Repeat("\x00", layer.BlockSize-1), 20))
	h.save()
	info, err := os.Stat(h.path("f"))
	file, openErr := os.OpenFile(h.path("f"), os.O_WRONLY, 0)
	must(t, err, openErr)
	for at := int64(4096); at < info.Size(); at += layer.BlockSize {
		must(t, unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, at, layer.BlockSize-4096))
	}
	must(t, file.Close(), os.Chtimes(h.path("f"), info.ModTime(), info.ModTime()))
	h.save()
	restored := h.wantRestores()
	var stat unix.Stat_t
	if must(t, unix.Stat(restored.path("f"), &stat)); stat.Blocks*512 > info.Size()/8 {
		t.Errorf("%d bytes are allocated", stat.Blocks*512)
	}
	if sent := restored.save(); sent > 0 {
		t.Errorf("a save after the restore sends %d bytes", sent)
	}
}

func TestFilesThatStayTooLargeAreNotSentAgain(t *testing.T) {
	h := newHost(t)
	h.limit = 1 << 20
	for i := range 5 {
		h.write(fmt.Sprint(i), strings.Repeat("x", 300_000))
	}
	for try := range 2 {
		if _, err := h.trySave(); !errors.Is(err, wire.ErrTooLarge) || try > 0 && len(h.incoming) > 0 {
			t.Errorf("try %d sends %d bytes: %v", try, len(h.incoming), err)
		}
	}
	must(t, os.Remove(h.path("0")), os.Remove(h.path("1")))
	h.save()
	h.wantRestores()
}

func TestRestoreReplacesAllButWhatIsSkipped(t *testing.T) {
	from, to := newHost(t), newHost(t, "workdir/a/mount")
	from.write("a/mount/f", "saved")
	from.write("a/new", "")
	from.save()
	to.write("a/mount/f", "the user's")
	to.write("a/old", "")
	to.write("old/f", "")
	from.restoreInto(to)
	left, err := filepath.Glob(to.path("*/*"))
	text, readErr := os.ReadFile(to.path("a/mount/f"))
	if must(t, err, readErr); !slices.Equal(left, []string{to.path("a/mount"), to.path("a/new")}) || string(text) != "the user's" {
		t.Errorf("got %q, and %q in the mount", left, text)
	}
}

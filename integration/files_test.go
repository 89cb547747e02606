package integration

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

func TestFiles(t *testing.T) {
	t.Parallel()
	lease, ctx := newLease(t, container.Spec{}), t.Context()

	t.Run("any name", func(t *testing.T) {
		names := []string{" ", "$(id)", "'\"\\", "*", "-rf", "line\nbreak", strings.Repeat("n", 255), "ключ", "\xff\xfe"}
		for _, name := range names {
			check(t, lease.WriteFile(ctx, "odd/deep/"+name, []byte(name), 0))
			data, err := lease.ReadFile(ctx, "/workspace/odd/deep/"+name)
			seen := execute(t, lease, container.Command("cat", "odd/deep/"+name)).Stdout
			if err != nil || string(data) != name || string(seen) != name {
				t.Errorf("%q: read %q (%v), and cat saw %q", name, data, err, seen)
			}
		}
		entries, err := lease.ReadDir(ctx, "odd/deep")
		if !slices.EqualFunc(entries, names, func(e fs.DirEntry, name string) bool { return e.Name() == name }) {
			t.Errorf("listed %q (%v), want %q", entries, err, names)
		}
	})

	t.Run("any size", func(t *testing.T) {
		for _, size := range []int{3<<20 + 1, 64 << 10, 32 << 10, 4096, 1, 0} {
			want := noiseBytes(size)
			check(t, lease.WriteFile(ctx, "sized", want, 0))
			if got, err := lease.ReadFile(ctx, "sized"); err != nil || !bytes.Equal(got, want) {
				t.Errorf("wrote %d bytes, and read %d others (%v)", size, len(got), err)
			}
		}
		if got, err := lease.ReadFile(ctx, "/proc/version"); !bytes.HasPrefix(got, []byte("Linux")) {
			t.Errorf("a file that claims to be empty: got %q and %v", got, err)
		}
	})

	t.Run("only streams pass the read limit", func(t *testing.T) {
		sent, received := sha256.New(), sha256.New()
		check(t, lease.WriteFrom(ctx, "large", io.TeeReader(io.LimitReader(noise(), container.MaxReadFile+1), sent), 0))
		check(t, lease.ReadTo(ctx, "large", received))
		if !bytes.Equal(sent.Sum(nil), received.Sum(nil)) {
			t.Error("the file came back changed")
		}
		if _, err := lease.ReadFile(ctx, "large"); !errors.Is(err, container.ErrTooLarge) {
			t.Errorf("got %v, want ErrTooLarge", err)
		}
		sh(t, lease, "truncate -s -1 large")
		if data, err := lease.ReadFile(ctx, "large"); len(data) != container.MaxReadFile {
			t.Errorf("at the limit: got %d bytes and %v", len(data), err)
		}
	})

	t.Run("modes and owner", func(t *testing.T) {
		for _, tt := range []struct{ give, want fs.FileMode }{{0, 0o644}, {0o777, 0o777}, {0o600, 0o600}, {0, 0o600}} {
			check(t, lease.WriteFile(ctx, "new/file", []byte("abc"), tt.give))
			info, err := lease.Stat(ctx, "new/file")
			check(t, err)
			if info.Mode() != tt.want || info.Size() != 3 || info.Name() != "file" {
				t.Errorf("written with %v: got %s", tt.give, fs.FormatFileInfo(info))
			}
			wantPrinted(t, lease, "stat -c %Y new/file", fmt.Sprint(info.ModTime().Unix()))
		}
		check(t, lease.MkdirAll(ctx, "new/a/b", 0o700))
		wantPrinted(t, lease, "test -O new && test -O new/file && stat -c %a new/a/b", "700")
	})

	t.Run("removal does not follow links", func(t *testing.T) {
		sh(t, lease, "mkdir -p kept gone/sub && touch kept/file && ln -s ../kept gone/link && ln -s kept link")
		entries, err := lease.ReadDir(ctx, "gone")
		if len(entries) != 2 || entries[0].Type() != fs.ModeSymlink || !entries[1].IsDir() {
			t.Errorf("listed %v (%v), want a link and a folder", entries, err)
		}
		check(t, errors.Join(lease.Remove(ctx, "link"), lease.RemoveAll(ctx, "gone"), lease.RemoveAll(ctx, "gone")))
		sh(t, lease, "test -e kept/file -a ! -e gone -a ! -e link")
	})
}

func TestFileErrorsNameTheCause(t *testing.T) {
	t.Parallel()
	lease, ctx := newLease(t, container.Spec{}), t.Context()
	sh(t, lease, "mkdir dir && touch dir/file locked && chmod 0 locked && mkfifo fifo && ln -s loop loop")
	ops := map[string]func(string) error{
		"read":   func(name string) error { _, err := lease.ReadFile(ctx, name); return err },
		"stat":   func(name string) error { _, err := lease.Stat(ctx, name); return err },
		"list":   func(name string) error { _, err := lease.ReadDir(ctx, name); return err },
		"write":  func(name string) error { return lease.WriteFile(ctx, name, []byte("x"), 0) },
		"mkdir":  func(name string) error { return lease.MkdirAll(ctx, name, 0o755) },
		"remove": func(name string) error { return lease.Remove(ctx, name) },
	}
	for _, tt := range []struct {
		op, name string
		want     error // nil for a special file
	}{
		{"read", "absent", fs.ErrNotExist},
		{"read", "locked", fs.ErrPermission},
		{"read", "dir", syscall.EISDIR},
		{"read", "loop", syscall.ELOOP},
		{"read", "", fs.ErrInvalid},
		{"read", "fifo", nil},
		{"read", "/dev/zero", nil},
		{"write", "fifo", nil},
		{"write", "/dev/null", nil},
		{"write", "a\x00b", fs.ErrInvalid},
		{"write", "/usr/file", syscall.EROFS},
		{"write", "dir/file/below", syscall.ENOTDIR},
		{"write", strings.Repeat("n", 256), syscall.ENAMETOOLONG},
		{"stat", "absent", fs.ErrNotExist},
		{"list", "fifo", syscall.ENOTDIR},
		{"mkdir", "dir/file", syscall.ENOTDIR},
		{"remove", "absent", fs.ErrNotExist},
		{"remove", "dir", syscall.ENOTEMPTY},
	} {
		err := ops[tt.op](tt.name)
		if pathErr, ok := errors.AsType[*fs.PathError](err); !ok || pathErr.Path != tt.name {
			t.Errorf("%s %q: got %v, want a *fs.PathError with that name", tt.op, tt.name, err)
		} else if tt.want == nil {
			wantErrorNaming(t, err, "not a regular file")
		} else if !errors.Is(err, tt.want) {
			t.Errorf("%s %q: got %v, want %v", tt.op, tt.name, err, tt.want)
		}
	}
}

func TestFolderWhoseNameIsNotUTF8(t *testing.T) {
	t.Parallel()
	const name = "caf\xe9"
	w, ctx := takeWorkspace(t, newManager(t, pool.ManagerConfig{}), "w"), t.Context()
	check(t, w.WriteFile(ctx, name+"/"+name, []byte("text"), 0))
	check(t, w.Stop(ctx))
	var packed bytes.Buffer
	check(t, w.ReadTar(ctx, name, &packed))
	check(t, w.WriteTar(ctx, "copy", &packed))
	entries, err := w.ReadDir(ctx, "copy")
	if len(entries) != 1 || entries[0].Name() != name {
		t.Fatalf("listed %q (%v)", entries, err)
	}
	data, err := w.ReadFile(ctx, "copy/"+name)
	check(t, errors.Join(err, w.RemoveAll(ctx, name), w.Remove(ctx, "copy/"+name)))
	wantText(t, "the copy", string(data), "text")
	wantText(t, "what is left", wsh(t, w, "find . -mindepth 1"), "./copy")
}

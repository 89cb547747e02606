package integration

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

func writeLink(ctx context.Context, on pool.Sandbox, name, target string) error {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	return errors.Join(w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}), w.Close(), on.WriteTar(ctx, ".", &archive))
}

func TestConformanceOfTheFileSystem(t *testing.T) {
	onBothEngines(t, func(t *testing.T, p *pool.Pool, _ func(string)) {
		ctx, lease := t.Context(), acquire(t, p)
		in, out := t.TempDir(), t.TempDir()
		writeHostFile(t, in+"/a/b/é.txt", "some text", 0o600)
		writeHostFile(t, in+"/empty", "", 0o755)
		check(t, os.Symlink("a/b/é.txt", in+"/link"))
		check(t, lease.CopyIn(ctx, ".", in))
		files := lease.FS(ctx)
		check(t, fstest.TestFS(files, "a/b/é.txt", "empty", "link"))
		check(t, lease.CopyOut(ctx, ".", out))
		wantText(t, "the copy", readHostFile(t, out+"/link"), "some text")

		large := make([]byte, 5<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(large)
		check(t, lease.WriteFile(ctx, "large", large, 0))
		if got, err := fs.ReadFile(files, "large"); err != nil || !bytes.Equal(got, large) {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
		file, err := files.Open("large")
		check(t, err)
		_, err = file.(io.Seeker).Seek(-3, io.SeekEnd)
		check(t, err)
		if got, err := io.ReadAll(file); err != nil || !bytes.Equal(got, large[len(large)-3:]) {
			t.Errorf("its end: got %x, %v", got, err)
		}
		wantText(t, "into no folder", fmt.Sprint(lease.Rename(ctx, "empty", "no/empty")), "rename no/empty: no such file or directory")
		check(t, lease.Rename(ctx, "empty", "large"))
		if _, err := file.(io.ReaderAt).ReadAt(make([]byte, 1), 0); err == nil || !strings.Contains(err.Error(), "taken its name") {
			t.Errorf("a file that was replaced: %v", err)
		}
		lease.Release()
		_, err = file.Read(make([]byte, 1))
		wantError(t, "after the release", err, pool.ErrReleased)
	})
}

// A disk gives a removed file's inode to the next one.
func TestAnOpenFileIsNotJoinedToItsSuccessorOnADisk(t *testing.T) {
	t.Parallel()
	ctx, lease := t.Context(), acquire(t, newPool(t, pool.Config{Spec: container.Spec{Storage: container.StorageDisk}}))
	write := func(fill string) { check(t, lease.WriteFile(ctx, "f", bytes.Repeat([]byte(fill), 40_000), 0)) }
	for range 20 {
		write("a")
		file, err := lease.FS(ctx).Open("f")
		check(t, err)
		write("b")
		write("c")
		if _, err := io.ReadAll(file); err == nil || !strings.Contains(err.Error(), "taken its name") {
			t.Fatalf("got %v", err)
		}
	}
}

func TestConformanceOfRandomFileOperations(t *testing.T) {
	var first []string
	var once sync.Once
	onBothEngines(t, func(t *testing.T, p *pool.Pool, _ func(string)) {
		ctx, random := t.Context(), rand.New(rand.NewPCG(1, 2))
		var log []string
		for range 10 {
			lease := acquire(t, p)
			for range 100 {
				log = append(log, randomFileOperation(ctx, lease, random))
			}
			lease.Release()
		}
		once.Do(func() { first = log })
		for i := range log {
			if log[i] != first[i] {
				t.Fatalf("%s\nwant %s", strings.Join(log[i/100*100:i+1], "\n"), first[i])
			}
		}
	})
}

// randomFileOperation returns what it did, and all that came of it.
func randomFileOperation(ctx context.Context, on pool.Sandbox, random *rand.Rand) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	names := []string{"a", "b", "c", "a/b", "a/c", "b/a", "a/b/c"}
	op, name, other := pick("write", "write", "mkdir", "link", "rename", "remove", "removeall", "read", "range", "stat", "lstat", "readlink", "list"), pick(names...), pick(names...)
	describe := func(info fs.FileInfo, err error) (any, error) {
		if err != nil {
			return nil, err
		}
		return fmt.Sprint(info.Name(), info.Mode(), info.IsDir() || info.Size() > 1), nil
	}
	var value any
	var err error
	switch op {
	case "write":
		mode := fs.FileMode(random.IntN(2)) * 0o700
		if err = on.MkdirAll(ctx, path.Dir(name), 0o755); err == nil { // the error for a broken link among the parents may differ
			err = on.WriteFile(ctx, name, []byte(other), mode)
		}
	case "mkdir":
		err = on.MkdirAll(ctx, name, 0o750)
	case "link":
		_ = on.RemoveAll(ctx, "c")
		err = writeLink(ctx, on, "c", pick("a", "b", "c", "/workspace/b"))
	case "rename":
		err = on.Rename(ctx, name, other)
	case "remove":
		err = on.Remove(ctx, name)
	case "removeall":
		err = on.RemoveAll(ctx, name)
	case "read":
		value, err = on.ReadFile(ctx, name)
	case "range":
		var part strings.Builder
		_, err = on.ReadRange(ctx, name, random.Int64N(5), random.Int64N(4)-1, &part)
		value = part.String()
	case "stat":
		value, err = describe(on.Stat(ctx, name))
	case "lstat":
		value, err = describe(on.Lstat(ctx, name))
	case "readlink":
		value, err = on.ReadLink(ctx, name)
	case "list":
		value, err = on.ReadDir(ctx, name)
	}
	return fmt.Sprintf("%s %s %s: %v, %v", op, name, other, value, err)
}

package integration

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

const (
	// oldFiles makes each kind of file that a write can meet, with the text "old".
	oldFiles = `mkdir -p locked elsewhere
for f in plain hard elsewhere/target locked/file; do echo old > $f; done
chmod 640 plain hard; chmod 555 locked
ln hard twin; ln -s elsewhere/target link; ln -s elsewhere/made dangling`
	describeFiles = `find . /tmp ~ -mindepth 1 -printf '%p %y %m %n\n' | sort; find . -type f | sort | xargs cksum`
)

var writtenNames = []string{"plain", "hard", "link", "dangling", "locked/file", "new", "new-folder/new"}

func TestBrokenWriteChangesNothing(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	sh(t, lease, oldFiles)
	before := sh(t, lease, describeFiles)
	for _, broken := range []error{io.ErrUnexpectedEOF, fmt.Errorf("the connection ended: %w", io.EOF)} {
		for _, size := range []int64{0, 10, 2 << 20} {
			for _, name := range writtenNames {
				err := lease.WriteFrom(t.Context(), name, io.MultiReader(io.LimitReader(noise(), size), iotest.ErrReader(broken)), 0o777)
				wantError(t, name, err, broken)
			}
			wantText(t, fmt.Sprintf("after %d bytes and %q", size, broken), sh(t, lease, describeFiles), before)
		}
	}
}

func TestWriteOnAFullDiskChangesNothing(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{WorkdirSize: 1 << 20})
	sh(t, lease, oldFiles+"; truncate -s 3M sparse; ln sparse sparse-twin; ! cat /dev/zero > fill")
	before := sh(t, lease, describeFiles)
	for _, size := range []int{20 << 10, 2 << 20} {
		for _, name := range append(writtenNames, "sparse") {
			wantError(t, name, lease.WriteFile(t.Context(), name, noiseBytes(size), 0o777), syscall.ENOSPC)
		}
		wantText(t, fmt.Sprintf("after %d bytes", size), sh(t, lease, describeFiles), before)
	}
	check(t, lease.WriteFile(t.Context(), "plain", []byte("fits"), 0))
	wantPrinted(t, lease, "cat plain", "fits")
}

func TestWriteKeepsModesAndLinks(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	sh(t, lease, oldFiles+"; touch read-only; chmod 444 read-only; ln -s absent/file nowhere")
	for _, size := range []int{2 << 20, 1 << 20, 3 << 20, 5, 0} {
		want := bytes.Repeat([]byte{byte(size >> 20)}, size)
		for _, name := range writtenNames {
			check(t, lease.WriteFile(t.Context(), name, want, 0))
		}
		for _, name := range append(writtenNames, "twin", "elsewhere/target", "elsewhere/made") {
			if got, err := lease.ReadFile(t.Context(), name); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s: wrote %d bytes, and read %d others (%v)", name, size, len(got), err)
			}
		}
	}
	wantPrinted(t, lease, "echo $(stat -c '%A %h' plain hard link dangling new); find . /tmp ~ -name '.warm*'",
		"-rw-r----- 1 -rw-r----- 2 lrwxrwxrwx 1 lrwxrwxrwx 1 -rw-r--r-- 1")
	check(t, lease.WriteFile(t.Context(), "hard", []byte("x"), 0o700))
	wantPrinted(t, lease, "stat -c %a twin", "700")
	for name, want := range map[string]error{
		"read-only": syscall.EACCES, "locked/new": syscall.EACCES, "nowhere": syscall.ENOENT, "elsewhere": syscall.EISDIR, "absent/": syscall.EISDIR,
	} {
		wantError(t, name, lease.WriteFile(t.Context(), name, []byte("x"), 0), want)
	}
}

func TestWriteReachesAMountedFile(t *testing.T) {
	notOnCluster(t, "a mount")
	t.Parallel()
	host := t.TempDir()
	shOnHost(t, host, "mkdir folder; echo old | tee single folder/theirs; chmod -R a+rwX .")
	lease := newLease(t, container.Spec{Mounts: []container.Mount{
		{Source: filepath.Join(host, "single"), Target: "/single", Writable: true},
		{Source: filepath.Join(host, "single"), Target: "/tmp/single", Writable: true},
		{Source: filepath.Join(host, "folder"), Target: "/data", Writable: true},
	}})
	const owners = "stat -c '%u %g %a' single folder/*"
	before := shOnHost(t, host, owners)
	for name, onHost := range map[string]string{"/single": "single", "/tmp/single": "single", "/data/theirs": "folder/theirs"} {
		want := append(noiseBytes(1<<20), name...)
		check(t, lease.WriteFile(t.Context(), name, want, 0))
		err := lease.WriteFrom(t.Context(), name, io.MultiReader(strings.NewReader("a part"), iotest.ErrReader(io.ErrClosedPipe)), 0)
		wantError(t, name, err, io.ErrClosedPipe)
		if got, err := os.ReadFile(filepath.Join(host, onHost)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: the host sees %d other bytes (%v)", name, len(got), err)
		}
	}
	wantText(t, "owners and modes", shOnHost(t, host, owners), before)
}

// The manager's end stands for the host's death: the guest sees its stream close.
func TestUploadInProgressIsInNoListingOrSave(t *testing.T) {
	t.Parallel()
	config := managerConfig(t, pool.ManagerConfig{})
	m := openManager(t, config)
	w := takeWorkspace(t, m, "w")
	wsh(t, w, "echo old | tee written unpacked")

	stalled, end := io.Pipe()
	defer end.Close()
	part := func() io.Reader { return io.MultiReader(io.LimitReader(noise(), 1<<20), stalled) }
	unpack := func(name string) error {
		var header bytes.Buffer
		err := tar.NewWriter(&header).WriteHeader(&tar.Header{Name: name, Size: 2 << 20, Mode: 0o644})
		return errors.Join(err, w.WriteTar(context.Background(), ".", io.MultiReader(&header, part())))
	}
	ended := make(chan error, 4)
	for _, name := range []string{"written", "new"} {
		go func() { ended <- w.WriteFrom(context.Background(), name, part(), 0) }()
	}
	for _, name := range []string{"unpacked", "new-unpacked"} {
		go func() { ended <- unpack(name) }()
	}
	eventually(t, "the four parts have arrived", func() bool { return wsh(t, w, "find . -type f -size +900k | wc -l") == "4" })

	if entries, err := w.ReadDir(t.Context(), "."); len(entries) != 2 {
		t.Errorf("listed %v (%v), want the two old files", entries, err)
	}
	const show, want = "ls -A; head -c 9 -q written unpacked", "unpacked\nwritten\nold\nold"
	fork, err := w.Fork(t.Context(), "fork")
	check(t, err)
	wantText(t, "a save", wsh(t, fork, show), want)

	check(t, m.Close())
	for range cap(ended) {
		if <-ended == nil {
			t.Error("an upload that never ended has succeeded")
		}
	}
	wantText(t, "after the host has gone", wsh(t, takeWorkspace(t, openManager(t, config), "w"), show), want)
}

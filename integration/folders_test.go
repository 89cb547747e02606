package integration

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/warmpool/warmpool/container"
)

// shOnHost runs a script in a folder of the host, and returns its trimmed output.
func shOnHost(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestFolders(t *testing.T) {
	t.Parallel()
	lease, ctx := newLease(t, container.Spec{WorkdirSize: 4 << 20}), t.Context()

	t.Run("go in and out with modes, times and links", func(t *testing.T) {
		const describe = `find . -mindepth 1 \( -type l -printf '%p %l\n' -o -printf '%p %M %Ts\n' \) -type f -exec cksum {} + | LC_ALL=C sort`
		in, out := t.TempDir(), filepath.Join(t.TempDir(), "new")
		want := shOnHost(t, in, `mkdir -p a/b empty; seq 100000 > 'a/b/two words'; echo x > .tool; chmod 775 .tool; chmod 700 empty
			ln -s a/b near; ln -s /no/where far; touch -d @1000000000 .tool empty a/b a 'a/b/two words'; `+describe)
		check(t, lease.CopyIn(ctx, "made/here", in))
		wantPrinted(t, lease, "cd made/here && "+describe, want)
		check(t, lease.CopyOut(ctx, "made/here", out))
		if got := shOnHost(t, out, describe); got != want {
			t.Errorf("came back as\n%s\nwant\n%s", got, want)
		}
	})

	t.Run("merge with what is there", func(t *testing.T) {
		in := t.TempDir()
		shOnHost(t, in, "echo new > same")
		sh(t, lease, "mkdir merged && echo older > merged/same && echo stays > merged/other")
		check(t, lease.CopyIn(ctx, "merged", in))
		wantPrinted(t, lease, "cat merged/*", "stays\nnew")
	})

	t.Run("touch nothing outside the host's folder", func(t *testing.T) {
		host := t.TempDir()
		shOnHost(t, host, "mkdir out beside; echo mine > beside/file; ln -s ../beside out/dir; ln -s ../beside/file out/file")
		sh(t, lease, "mkdir -p linked/dir && echo theirs | tee linked/file linked/dir/file")
		err := lease.CopyOut(ctx, "linked", filepath.Join(host, "out"))
		if got := shOnHost(t, host, "cat beside/*"); got != "mine" {
			t.Errorf("the file beside holds %q after a copy that returned %v", got, err)
		}
	})

	t.Run("lose setuid and setgid bits", func(t *testing.T) {
		out := t.TempDir()
		sh(t, lease, "mkdir bits && touch bits/tool && chmod 6755 bits/tool")
		check(t, lease.CopyOut(ctx, "bits", out))
		if got := shOnHost(t, out, "stat -c %a tool"); got != "755" {
			t.Errorf("got mode %s, want 755", got)
		}
	})

	t.Run("fail with the cause", func(t *testing.T) {
		large, absent := t.TempDir(), filepath.Join(t.TempDir(), "absent")
		shOnHost(t, large, "seq 2000000 > numbers")
		for _, tt := range []struct{ got, want error }{
			{lease.CopyIn(ctx, "in", absent), fs.ErrNotExist},
			{lease.CopyOut(ctx, "absent", absent), fs.ErrNotExist},
			{lease.CopyIn(ctx, "/usr/in", large), syscall.EROFS},
			{lease.CopyIn(ctx, "in", large), syscall.ENOSPC},
		} {
			if _, ok := errors.AsType[*fs.PathError](tt.got); !ok || !errors.Is(tt.got, tt.want) {
				t.Errorf("got %v, want a *fs.PathError for %v", tt.got, tt.want)
			}
		}
		if _, err := os.Stat(absent); err == nil {
			t.Error("a failed copy made the host's folder")
		}
	})
}

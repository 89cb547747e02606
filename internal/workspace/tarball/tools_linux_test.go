package tarball

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

// run returns what a program prints. The test is skipped if there is no such program.
func run(t *testing.T, dir string, stdin []byte, args ...string) []byte {
	t.Helper()
	if _, err := exec.LookPath(args[0]); err != nil {
		t.Skip(err)
	}
	var stderr bytes.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(stdin), &stderr
	cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "GIT_CONFIG_GLOBAL=/dev/null")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, &stderr)
	}
	return out
}

// onDisk reads the trees in a folder.
func onDisk(t *testing.T, root string) (items []item) {
	first := map[uint64]string{}
	for _, tree := range []string{layer.Workdir, layer.Home} {
		must(t, filepath.Walk(filepath.Join(root, tree), func(path string, info fs.FileInfo, err error) error {
			must(t, err)
			stat, name := info.Sys().(*syscall.Stat_t), path[len(root)+1:]
			var it item
			switch {
			case first[stat.Ino] != "":
				items = append(items, link(name, first[stat.Ino]))
				return nil
			case info.IsDir():
				it = dir(name, stat.Mode&0o7777)
			case info.Mode().IsRegular():
				it = file(name, stat.Mode&0o7777, runsOnDisk(t, path, info.Size())...)
			default:
				target, err := os.Readlink(path)
				must(t, err)
				it = symlink(name, target)
			}
			it.ModTime, first[stat.Ino] = info.ModTime(), name
			items = append(items, it)
			return nil
		}))
	}
	return items
}

func runsOnDisk(t *testing.T, path string, size int64) (runs []layer.Run) {
	f, err := os.Open(path)
	must(t, err)
	defer f.Close()
	for at := int64(0); at < size; at += runs[len(runs)-1].Len {
		start, err := f.Seek(at, unix.SEEK_DATA)
		if err != nil {
			start = size
		}
		if start > at {
			runs = append(runs, hole(start-at))
			continue
		}
		end, err := f.Seek(at, unix.SEEK_HOLE)
		must(t, err)
		b, err := io.ReadAll(io.NewSectionReader(f, at, end-at))
		must(t, err)
		runs = append(runs, data(string(b)))
	}
	return runs
}

func TestOtherProgramsExtractAnExport(t *testing.T) {
	archive := export(t, sample())
	for _, args := range [][]string{{"tar", "-xpf", "-"}, {"bsdtar", "-xpf", "-"}, {"python3", "-c", `import sys, tarfile
tarfile.TarFile.extraction_filter = staticmethod(lambda member, path: member)
tarfile.open(fileobj=sys.stdin.buffer, mode="r|").extractall()`}} {
		t.Run(args[0], func(t *testing.T) {
			root := t.TempDir()
			run(t, root, archive, args...)
			got, margin := onDisk(t, root), time.Duration(0)
			if args[0] == "python3" { // its times are floats, and it gives none to a symbolic link
				margin = time.Microsecond
				got[slices.IndexFunc(got, func(it item) bool { return it.Kind == layer.Symlink })].ModTime = moment
			}
			equal(t, got, sample(), cmpopts.EquateApproxTime(margin))
		})
	}
}

func TestImportReadsWhatOtherProgramsMake(t *testing.T) {
	var runs []layer.Run
	for range 40 { // the old format's map takes further blocks
		runs = append(runs, page("z"), hole(1<<20))
	}
	want := append(sample(), file("home/holes", 0o644, runs...))
	root := t.TempDir()
	run(t, root, export(t, want), "tar", "-xpf", "-")
	for _, command := range []string{
		"tar -cSf - --format=gnu .",
		"tar -cSzf - --format=oldgnu home workdir",
		"tar -cSf - --format=gnu --label=backup --incremental .",
		"tar -cSf - --format=pax --sparse-version=0.0 .",
		"tar -cSf - --format=pax --sparse-version=0.1 .",
		"tar -cSf - --format=pax --blocking-factor=1000 .",
		"bsdtar -cjf - --format=pax .",
	} {
		t.Run(command, func(t *testing.T) {
			equal(t, imported(t, run(t, root, nil, strings.Fields(command)...)), want,
				cmp.Comparer(func(a, b time.Time) bool { return a.Unix() == b.Unix() }))
		})
	}
}

func TestImportReadsOldFormatsAndGit(t *testing.T) {
	root := t.TempDir()
	run(t, root, pack(t, "a=1", "home/b=2", "link->a"), "tar", "-xf", "-")
	run(t, root, nil, "git", "init")
	run(t, root, nil, "git", "add", ".")
	run(t, root, nil, "git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-m", "a")
	for _, command := range []string{"git archive HEAD", "tar -cf - --format=ustar a home link", "tar -cf - --format=v7 a home link"} {
		got := imported(t, run(t, root, nil, strings.Fields(command)...))
		equal(t, list(got), "workdir/ workdir/a=1 workdir/home/ workdir/home/b=2 workdir/link->a")
	}
}

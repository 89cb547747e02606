package store

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// The disk fills at each step in turn, from the migration to the first save on top of it.
func TestAFullDiskCostsAFolderOfVersion1Nothing(t *testing.T) {
	disk := t.TempDir()
	if err := unix.Mount("small", disk, "tmpfs", 0, "size=1m"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("a small disk needs root: ", err)
	} else {
		must(t, err)
	}
	t.Cleanup(func() { must(t, unix.Unmount(disk, unix.MNT_DETACH)) })

	dir, filler, outcomes := filepath.Join(disk, "state"), filepath.Join(disk, "filler"), map[string]int{}
	for free := range int64(6) {
		must(t, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS("../../../integration/testdata/state-v1"))))
		if err := os.WriteFile(filler, make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Fatalf("the disk is not full: %v", err)
		}
		info, err := os.Stat(filler)
		must(t, errors.Join(err, os.Truncate(filler, info.Size()-free*int64(os.Getpagesize()))))

		outcome, want := "not opened", "small\n"
		s, err := Open(dir)
		if err == nil {
			outcome = "not saved"
			if err = addLayer(t, s.Entry(Workspaces, "small"), func(bool) []byte { return oneFile(t, "new", true) }); err == nil {
				outcome, want = "saved", want+"new"
			}
			must(t, s.Close())
		}
		if outcomes[outcome]++; err != nil && !errors.Is(err, unix.ENOSPC) && !errors.Is(err, ErrFailed) {
			t.Errorf("with %d pages free: %v", free, err)
		}

		must(t, os.Remove(filler))
		s = openStore(t, dir)
		wantSaved(t, s.Entry(Workspaces, "small"), want)
		if report, err := s.Check(t.Context()); err != nil || report.Workspaces != 2 || report.Snapshots != 1 || len(report.Damaged) > 0 {
			t.Errorf("with %d pages free, the check found %+v, %v", free, report, err)
		}
		must(t, s.Close())
	}
	if len(outcomes) != 3 {
		t.Errorf("some step never met a full disk: %v", outcomes)
	}
}

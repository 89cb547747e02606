package integration

import (
	"regexp"
	"syscall"
	"testing"
)

func TestMCPGoesBackToAnyStepAndLeavesNoSnapshot(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--image", busybox, "--max-size", "4")
	s.create("other")
	s.cli("snapshot", "other", "1")
	c := mcpSetup{env: s.env(), mode: "auto"}.start(t)
	wantCLIText(t, c.fails("diff"), "call snapshot first")
	wantCLIText(t, c.fails("restore", "snapshot", "1"), "there is no snapshot 1")

	c.run("echo one >f")
	wantText(t, "the first step", c.ok("snapshot"), "Made the snapshot 1.")
	c.ok("snapshot", "name", "2")
	wantCLIText(t, c.fails("snapshot", "name", "2"), "already")
	wantCLIText(t, c.fails("snapshot", "name", "a@b"), "not the name of a snapshot")
	c.run(`echo two >f; touch ~/rc "$(printf 'a\nb')"`)
	wantText(t, "a number that was taken", c.ok("snapshot"), "Made the snapshot 3.")
	wantText(t, "since the newest", c.ok("diff"), "[since the snapshot 3: 0 added, 0 modified, 0 deleted]")
	wantCLIText(t, c.ok("diff", "snapshot", "1"), "A \"a\\nb\"\n", "M f\n", "A ~/rc\n", "2 added, 1 modified")

	c.run("echo three >f")
	restored := c.ok("restore", "snapshot", "1")
	wantText(t, "restored", c.run("cat f"), "one\n[exit code 0]")
	wantCLIText(t, c.ok("diff"), "since the snapshot 1: 0 added, 0 modified, 0 deleted")
	undo := regexp.MustCompile(`restore the snapshot (\S+)\.`).FindStringSubmatch(restored)
	if undo == nil {
		t.Fatalf("no undo is named in %q", restored)
	}
	c.ok("restore", "snapshot", undo[1])
	wantText(t, "undone", c.ok("read_file", "path", "f"), "three\n")
	wantText(t, "with no undo", c.ok("restore", "snapshot", "3", "no_undo", true), "Restored the snapshot 3. All processes have ended, and /tmp is empty.")

	wantText(t, "a removal", c.ok("delete_snapshots", "snapshots", []string{"1", "2"}), "Deleted 2 of 2.")
	if list := c.ok("list_snapshots"); !regexp.MustCompile(`^3 made .*\n` + regexp.QuoteMeta(undo[1]) + ` made .*\n.*\n$`).MatchString(list) {
		t.Errorf("the snapshots are\n%s", list)
	}
	c.end(syscall.SIGTERM)
	if left, err := s.Snapshots(t.Context()); err != nil || len(left) != 1 || left[0].Name != "1" {
		t.Errorf("want only the other workspace's snapshot, got %v, %v", left, err)
	}
}

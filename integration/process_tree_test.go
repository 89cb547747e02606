package integration

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
)

func TestOutputOfALingeringWriterArrives(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	const logged = "exec > >(tee log) 2> >(tee errors >&2); echo out; echo err >&2"

	t.Run("captured", func(t *testing.T) {
		for range 20 {
			if res := execute(t, lease, container.Command("bash", "-c", logged)); !strings.Contains(string(res.Stdout), "out\n") || string(res.Stderr) != "err\n" {
				t.Fatalf("got %q and %q", res.Stdout, res.Stderr)
			}
		}
	})
	t.Run("in the background", func(t *testing.T) {
		p, err := lease.Start(t.Context(), container.Command("bash", "-c", "exec > >(sort | cat); echo out"))
		check(t, err)
		_, err = lease.Wait(t.Context(), p.ID)
		check(t, err)
		out, err := lease.Output(t.Context(), p.ID, 0, false)
		check(t, err)
		wantText(t, "its output", string(out.Data), "out\n")
	})
	t.Run("at a reader that is slower than the drain", func(t *testing.T) {
		var got bytes.Buffer
		cmd := container.Command("bash", "-c", "exec > >(tail -c 900000); head -c 900000 /dev/zero")
		cmd.Stdout = onWrite(func(p []byte) error {
			if got.Len() == 0 {
				time.Sleep(1500 * time.Millisecond)
			}
			got.Write(p)
			return nil
		})
		if execute(t, lease, cmd); got.Len() != 900000 {
			t.Errorf("got %d bytes of 900000", got.Len())
		}
	})
	for name, script := range map[string]string{"sleeps": "sleep 900", "floods": "yes >&2"} {
		t.Run("and one that "+name+" is left running", func(t *testing.T) {
			res := execute(t, lease, container.Shell(script+" & echo $!"))
			if res.Status != container.StatusOK {
				t.Errorf("ended %s", res.Status)
			}
			sh(t, lease, "kill "+string(res.Stdout))
		})
	}
}

func TestCPUTimeCoversTheWholeTree(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	// burn uses 200 ms, says so on stdout, and then sleeps for as long as it is told.
	check(t, lease.WriteFile(t.Context(), "burn", []byte(`#!/usr/bin/env python3
import sys, time
while time.process_time() < 0.2: pass
print(flush=True)
time.sleep(int(sys.argv[1]))`), 0o755))
	wantBurnt := func(t *testing.T, res container.Result) {
		t.Helper()
		if res.CPUTime < 170*time.Millisecond || res.CPUTime > 390*time.Millisecond {
			t.Errorf("got %v, want the 200 ms counted once: %+v", res.CPUTime, res)
		}
	}
	for name, script := range map[string]string{
		"a child":                     "./burn 0; true",
		"an orphan that has ended":    "(setsid ./burn 0 &) | cat",
		"an orphan that goes on":      "(setsid ./burn 900 2>&- &) | read done",
		"the child of such an orphan": "( (./burn 0; echo; exec sleep 900) 2>&- &) | (read one; read two)",
	} {
		t.Run(name, func(t *testing.T) { wantBurnt(t, execute(t, lease, container.Shell(script))) })
	}
	t.Run("a tree that is ended", func(t *testing.T) {
		cmd := container.Shell("./burn 900; true")
		cmd.Stdout = onWrite(func([]byte) error { return bytes.ErrTooLarge }) // ends it as a timeout does
		res, err := lease.Exec(t.Context(), cmd)
		wantError(t, "its end", err, bytes.ErrTooLarge)
		wantBurnt(t, res)
	})
	t.Run("and not another command's", func(t *testing.T) {
		sh(t, lease, "mkfifo go done; (read x < go; ./burn 0 > done) >&- 2>&- &")
		if res := execute(t, lease, container.Shell("echo > go; cat done")); res.CPUTime > 150*time.Millisecond {
			t.Errorf("got %v", res.CPUTime)
		}
	})
}

func TestSuccessfulCommandNamesTheLimitThatItMet(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{Memory: 64 << 20, PidsLimit: 32})
	const hog = `python3 -c "b'x' * (300 << 20)" | cat`
	for _, tt := range []struct {
		script string
		want   container.Limit
	}{
		{"cat /dev/zero > fill; true", container.LimitScratch},
		{"ls fill", ""}, // it was full before
		{"rm fill", ""},
		{hog, container.LimitMemory},
		{"true", ""},
		{"(while :; do sleep 900 >&- 2>&- & done); kill -KILL -1", container.LimitProcesses},
	} {
		if onCluster && tt.want == container.LimitProcesses { // a pod may not see that counter
			continue
		}
		if res := execute(t, lease, container.Shell(tt.script)); res.Status != container.StatusOK || res.Limit != tt.want {
			t.Errorf("%s: got %s and the limit %q, want ok and %q", tt.script, res.Status, res.Limit, tt.want)
		}
	}
	p, err := lease.Start(t.Context(), container.Shell(hog))
	check(t, err)
	if p, err = lease.Wait(t.Context(), p.ID); p.Status != container.StatusOK || p.Limit != container.LimitMemory {
		t.Errorf("in the background: got %+v and %v", p, err)
	}
	if res := execute(t, lease, container.Shell(hog+"; false")); res.Status != container.StatusOOM || res.Limit != "" {
		t.Errorf("a failure: got %s and the limit %q, want oom alone", res.Status, res.Limit)
	}
}

package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/container/process"
	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/pool"
)

// startGuest returns a container with no pool around it, in both its forms.
func startGuest(t *testing.T, e container.Engine, spec container.Spec) (*container.Container, *sandbox.Container) {
	t.Helper()
	notOnCluster(t, "a container with no pool")
	template, err := container.Prepare(t.Context(), e, spec, container.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, template.Close()) })
	c, err := template.Start(t.Context())
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	return c, (*sandbox.Container)(c)
}

func startDockerGuest(t *testing.T) (*container.Container, *sandbox.Container) {
	t.Helper()
	return startGuest(t, docker.Engine{}, testConfig(t, pool.Config{}).Spec)
}

// awaitWorked samples as a host does, until four answers in a row are want.
func awaitWorked(t *testing.T, c *sandbox.Container, what string, want bool) {
	t.Helper()
	tick, run := time.Tick(250*time.Millisecond), 0
	eventually(t, what, func() bool {
		<-tick
		worked, err := c.Worked(t.Context())
		check(t, err)
		if run++; worked != want {
			run = 0
		}
		return run == 4
	})
}

func TestProcessesThatComputeOrPrintHaveWorked(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"short-lived children": `while :; do sh -c 'i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done'; sleep 0.1; done`,
		"orphans":              `while :; do ( (i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done) & ); sleep 0.1; done`,
		"output":               `while :; do echo .; sleep 0.1; done`,
		"throttled":            `while :; do :; done`,
		"process engine":       `while :; do :; done`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			start := startDockerGuest
			if name == "process engine" {
				start = func(t *testing.T) (*container.Container, *sandbox.Container) {
					return startGuest(t, process.Engine{}, container.Spec{})
				}
			}
			c, guest := start(t)
			_, err := c.Start(t.Context(), container.Shell(`while :; do sleep 0.5; done`))
			check(t, err)
			p, err := c.Start(t.Context(), container.Shell(script))
			check(t, err)
			if name == "throttled" {
				throttle(t, c.ID(), 1)
			}
			awaitWorked(t, guest, "the work is seen", true)
			if name == "throttled" {
				throttle(t, c.ID(), 100)
			}
			check(t, c.Signal(t.Context(), p.ID, "KILL"))
			awaitWorked(t, guest, "a process that only polls counts as idle", false)
		})
	}
}

func TestWithNoHostProcessesEndOnlyOnceIdle(t *testing.T) {
	t.Parallel()
	c, guest := startDockerGuest(t)
	probe := func() string { return execOutside(t, c.ID(), wire.GuestPath+" "+wire.ModeProbe+" "+wire.ProbeHost) }
	_, err := c.Start(t.Context(), container.Shell(
		`trap 'echo $i > ended; exit' TERM; for i in $(seq 30); do echo .; sleep 0.1; done; sleep 300 & wait`))
	check(t, err)
	check(t, guest.Persist(t.Context(), time.Second, -1))
	if probe() == "" {
		t.Error("the probe did not find the host")
	}
	guest.Detach()
	eventually(t, "the probe finds no host", func() bool { return probe() == "" })
	var ended string
	eventually(t, "the process is ended", func() bool {
		time.Sleep(time.Second) // each look is itself a process at work
		ended = execOutside(t, c.ID(), "cat /workspace/ended")
		return ended != ""
	})
	wantText(t, "the step at which it was ended", strings.TrimSpace(ended), "30")
}

func TestAStopRecordsHowEachProcessEnded(t *testing.T) {
	t.Parallel()
	c, guest := startDockerGuest(t)
	ctx := t.Context()
	check(t, guest.SkipProcessIDs(ctx, 7))
	check(t, guest.SkipProcessIDs(ctx, 3))
	for _, trap := range []string{"echo bye; exit 3", ""} {
		p, err := c.Start(ctx, container.Shell("trap '"+trap+"' TERM; echo up; sleep 300 & wait"))
		check(t, err)
		_, err = c.Output(ctx, p.ID, 0, true)
		check(t, err)
	}
	check(t, guest.EndProcesses(ctx, wire.KillGrace))
	list, err := c.Processes(ctx)
	check(t, err)
	if len(list) != 2 || list[0].ID != 8 || list[0].ExitCode != 3 || list[1].ID != 9 || list[1].Signal != "SIGKILL" {
		t.Errorf("got %+v", list)
	}
	if out, err := c.Output(ctx, 8, 0, false); err != nil || !out.Done || string(out.Data) != "up\nbye\n" {
		t.Errorf("got %+v, %v", out, err)
	}
}

package integration

import (
	"errors"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

func TestPoolRefillsWhenTheEngineIsBack(t *testing.T) {
	t.Parallel()
	e := newPrivateEngine(t, "busybox")
	p := e.newPool(t, pool.Config{MinIdle: 2, MaxSize: 3})
	lease := acquire(t, p)
	running := execSleeper(t.Context(), t, lease)
	eventually(t, "the pool is full", func() bool { return p.Stats().Idle == 2 })

	e.control(t, "stop")
	wantErrorIs(t, "the command", <-running, container.ErrUnknownOutcome)
	lease.Release()
	_, err := p.Run(t.Context(), container.Command("true"))
	wantErrorIs(t, "Run", err, container.ErrNotRun, container.ErrUnavailable)
	wantErrorIs(t, "Ping", p.Ping(t.Context()), container.ErrUnavailable)
	eventually(t, "Stats has the cause", func() bool { return errors.Is(p.Stats().CreateErr, container.ErrUnavailable) })

	for _, verb := range []string{"up", "restart"} {
		created := p.Stats().Created
		e.control(t, verb)
		eventually(t, "the pool has only new containers after "+verb, func() bool {
			stats := p.Stats()
			return stats.Created >= created+2 && stats.Idle == 2 && len(e.containers(t)) == 2
		})
	}
	wantPrinted(t, acquire(t, p), "echo works", "works")
	check(t, p.Close())
	if left := e.containers(t); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestBatchWaitsForTheEngineUpToItsLimit(t *testing.T) {
	t.Parallel()
	e := newPrivateEngine(t, "busybox")
	start := func(wait string) *liveCLI {
		// A spare that is half made when its host gives up would be left for a prune.
		batch := startLiveCLI(t, e.cliCommand(t, "batch", "--jobs", "2", "--min-idle", "0", "--engine-wait", wait, "-"))
		batch.submit(t, "true")
		batch.stdout.await(t, "\n", 1)
		return batch
	}
	patient, hasty := start("10m"), start("1s")
	e.control(t, "stop")
	patient.submit(t, "true", "true", "true")
	hasty.submit(t, "true", "true", "true")

	hasty.finish(t, 1)
	wantCLIText(t, hasty.stderr.String(), "the engine has been away for 1s")
	for _, r := range parseResultLines(t, hasty.stdout.String(), 4)[1:] {
		wantCLIText(t, r.ErrorKind+": "+r.Error, "not_run: ", "unavailable", e.host)
	}

	patient.stderr.await(t, "waiting for it", 1)
	e.control(t, "up")
	patient.finish(t, 0)
	for _, r := range parseResultLines(t, patient.stdout.String(), 4) {
		if r.Status != "ok" {
			t.Errorf("got %+v", r)
		}
	}
	eventually(t, "no container is left", func() bool { return len(e.containers(t)) == 0 })
}

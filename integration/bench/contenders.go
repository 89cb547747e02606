package main

import (
	"context"
	"fmt"
	"os/exec"
	"time"
)

const (
	nameWarmpool = "warmpool"
	nameFloor    = "fork+exec on the host"
	nameExec     = "exec API"
	nameSandbox  = "llm-sandbox"
	nameNew      = "new container"
)

// A contender is one way to run a command.
type contender struct {
	name string
	jobs int // in one turn
	// run runs argv n times, and checks that each succeeds and prints want.
	run func(n int, want string, argv ...string) (timing, error)
}

type timing struct {
	Each  samples `json:"each"`
	Total float64 `json:"total"`
}

// A runner runs argv for one of the workers, and returns its stdout.
type runner func(worker int, argv []string) (string, error)

// race times /bin/true with warmpool and each alternative, workers at a time.
// It returns the names in order, and what figure makes of each one's turns.
func (b *bench) race(ctx context.Context, rounds, workers int, warm runner, figure func(timing) samples) ([]string, map[string]samples, error) {
	sleepers := make([]string, workers)
	for i := range sleepers {
		var err error
		if sleepers[i], err = b.sleeper(ctx); err != nil {
			return nil, nil, err
		}
	}
	sandbox, err := b.startSandbox(ctx, workers)
	if err != nil {
		return nil, nil, err
	}
	defer sandbox.stop()

	fast, slow := b.size(250, 5)*workers, b.size(10, 1)*workers
	contenders := []contender{
		inGo(ctx, nameFloor, fast, workers, func(_ int, argv []string) (string, error) {
			return output(exec.Command(argv[0], argv[1:]...))
		}),
		inGo(ctx, nameWarmpool, fast, workers, warm),
		inGo(ctx, nameExec, slow, workers, func(worker int, argv []string) (string, error) {
			return b.execOutput(ctx, sleepers[worker], argv...)
		}),
		{nameSandbox, slow, sandbox.run},
		inGo(ctx, nameNew, b.size(2, 1)*workers, workers, func(_ int, argv []string) (string, error) {
			return b.runNew(ctx, argv...)
		}),
	}

	var names []string
	var turns []turn
	for _, c := range contenders {
		// This warms up, and proves that output arrives, which /bin/true cannot.
		if _, err := c.run(workers, "ready\n", "/bin/echo", "ready"); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", c.name, err)
		}
		names = append(names, c.name)
		turns = append(turns, func() (samples, error) {
			t, err := c.run(c.jobs, "", "/bin/true")
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			return figure(t), nil
		})
	}
	all, err := interleave(rounds, turns...)
	byName := map[string]samples{}
	for i, s := range all {
		byName[names[i]] = s
	}
	return names, byName, err
}

func inGo(ctx context.Context, name string, jobs, workers int, run runner) contender {
	return contender{name, jobs, func(n int, want string, argv ...string) (timing, error) {
		each, check, start := make(samples, n), expect(want), time.Now()
		err := spread(ctx, n, workers, func(worker, i int) error {
			start := time.Now()
			stdout, err := run(worker, argv)
			each[i] = time.Since(start).Seconds()
			return check(stdout, err)
		})
		return timing{each, time.Since(start).Seconds()}, err
	}}
}

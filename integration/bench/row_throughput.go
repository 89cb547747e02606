package main

import (
	"context"
	"fmt"

	"github.com/warmpool/warmpool/container"
)

func throughput(ctx context.Context, b *bench) ([]line, error) {
	const workers = 4
	p, err := b.pool(ctx, workers, container.StorageMemory)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	names, rates, err := b.race(ctx, b.size(3, 1), workers, func(_ int, argv []string) (string, error) {
		return stdoutOf(p.Run(ctx, container.Command(argv[0], argv[1:]...)))
	}, func(t timing) samples { return samples{float64(len(t.Each)) / t.Total} })
	if err != nil {
		return nil, err
	}
	if stats := p.Stats(); stats.Created != workers {
		return nil, fmt.Errorf("containers were replaced, not reset: %v", stats.Destroyed)
	}
	b.panels = append(b.panels, panel{"Jobs a second, 4 at a time (longer is better)", names, rates, number})

	versus := func(name string, t target) line {
		ours, theirs := rates[nameWarmpool].median(), rates[name].median()
		return compare("acquire, run, reset, release, 4 at a time", number(ours)+" jobs/s",
			name+": "+number(theirs)+" jobs/s", ours/theirs, "the rate", t)
	}
	return []line{
		versus(nameFloor, target{}),
		versus(nameExec, atLeast(25)),
		versus(nameSandbox, atLeast(25)),
		versus(nameNew, atLeast(120)),
	}, nil
}

package main

import (
	"context"

	"github.com/warmpool/warmpool/container"
)

func latency(ctx context.Context, b *bench) ([]line, error) {
	lease, done, err := b.lease(ctx, container.StorageMemory)
	if err != nil {
		return nil, err
	}
	defer done()
	names, times, err := b.race(ctx, b.size(6, 1), 1, func(_ int, argv []string) (string, error) {
		return stdoutOf(lease.Exec(ctx, container.Command(argv[0], argv[1:]...)))
	}, func(t timing) samples { return t.Each })
	if err != nil {
		return nil, err
	}
	b.panels = append(b.panels, panel{"Median time to run /bin/true (shorter is better)", names, times, duration})

	const work = "`/bin/true` on a held lease"
	ours := times[nameWarmpool]
	versus := func(name string, t target) line { return faster(work, ours, name, times[name], t) }
	return []line{
		slower(work, ours, nameFloor, times[nameFloor], atMost(1.75)),
		versus(nameExec, atLeast(30)),
		versus(nameSandbox, target{}),
		versus(nameNew, target{}),
	}, nil
}

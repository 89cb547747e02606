package main

import (
	"context"
	"fmt"
	"time"

	"github.com/warmpool/warmpool/container"
)

func idleMemory(ctx context.Context, b *bench) ([]line, error) {
	p, err := b.pool(ctx, 1, container.StorageMemory)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	jobs := b.size(1000, 10)
	for range jobs {
		if err := expect("hi\n")(stdoutOf(p.Run(ctx, container.Shell("echo hi >file; cat file")))); err != nil {
			return nil, err
		}
	}
	if err := pause(ctx, time.Second); err != nil {
		return nil, err
	}
	groups, err := b.cgroups(ctx, 1)
	if err != nil {
		return nil, err
	}
	pss, err := groups[0].pss()
	if err != nil {
		return nil, err
	}
	charged, err := groups[0].memory()
	if err != nil {
		return nil, err
	}
	used := max(pss, charged)
	return []line{{
		work:   fmt.Sprintf("an idle container, after %d jobs", jobs),
		ours:   fmt.Sprintf("%s (PSS %s, cgroup %s)", mebibytes(used), mebibytes(pss), mebibytes(charged)),
		target: "≤ 12 MiB", verdict: verdict(used <= 12*mib),
	}}, nil
}

package main

import (
	"context"
	"slices"
)

func cold(ctx context.Context, b *bench) ([]line, error) {
	check := expect("ready\n")
	docker := slices.Concat([]string{"run", "--rm", "--pull=never"}, b.hardenedFlags(), []string{image, "/bin/echo", "ready"})
	times, err := interleave(b.size(9, 1),
		timed(1, func() error { return check(output(b.warmpool(ctx, "run", "--", "/bin/echo", "ready"))) }),
		timed(1, func() error { return check(output(command(ctx, "docker", docker...))) }))
	if err != nil {
		return nil, err
	}
	return []line{slower("a cold `warmpool run`", times[0], "`docker run --rm`", times[1], atMost(1.3))}, nil
}

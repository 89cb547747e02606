package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// sharedLimit compares callers that all use one pool with as many that use two, under the same limit.
func sharedLimit(ctx context.Context, b *bench) ([]line, error) {
	var lines []line
	// With 2 slots each pool can have its own. With 3, both want the odd one.
	for _, size := range []int{2, 3} {
		rates, err := interleave(b.size(3, 1), b.busyPools(ctx, size, pool.DefaultPool), b.busyPools(ctx, size, pool.DefaultPool, "other"))
		if err != nil {
			return nil, err
		}
		one, two := rates[0].median(), rates[1].median()
		lines = append(lines, compare(fmt.Sprintf("%d callers on two pools, with `--max-size %d`", sharingCallers, size),
			number(two)+" jobs/s", "on one pool: "+number(one)+" jobs/s", two/one, "the rate", atLeast(0.5)))
	}
	return lines, nil
}

const sharingCallers = 6

// busyPools is a turn whose sample is the jobs a second of callers that are spread evenly over the pools.
// It runs for a time and not for a number of jobs, which one pool could do alone.
func (b *bench) busyPools(ctx context.Context, size int, names ...string) turn {
	return func() (samples, error) {
		config := pool.ManagerConfig{MaxSize: size, Pools: map[string]pool.Config{}}
		for _, name := range names {
			config.Pools[name] = pool.Config{Spec: container.Spec{Image: image, User: user, Storage: container.StorageMemory, Labels: b.labels()}}
		}
		m, err := pool.NewManager(ctx, config)
		if err != nil {
			return nil, err
		}
		defer m.Close()

		// The first second is not counted, since the containers start in it.
		from := time.Now().Add(time.Second)
		window := time.Duration(b.size(8, 1)) * time.Second
		var jobs atomic.Int64
		callers, ctx := errgroup.WithContext(ctx)
		for i := range sharingCallers {
			callers.Go(func() error {
				p, err := m.Pool(names[i%len(names)])
				for err == nil && time.Since(from) < window {
					err = expect("")(stdoutOf(p.Run(ctx, container.Command("/bin/true"))))
					if at := time.Since(from); at >= 0 && at < window {
						jobs.Add(1)
					}
				}
				return err
			})
		}
		err = callers.Wait()
		return samples{float64(jobs.Load()) / window.Seconds()}, err
	}
}

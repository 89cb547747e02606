package main

import (
	"context"
	"fmt"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

func poolScale(ctx context.Context, b *bench) ([]line, error) {
	few, many := b.size(10, 1), b.size(100, 3)
	small, err := b.pool(ctx, few, container.StorageMemory)
	if err != nil {
		return nil, err
	}
	defer small.Close()
	smallIdle, err := b.idleCPU(ctx, few)
	if err != nil {
		return nil, err
	}
	large, err := b.pool(ctx, many, container.StorageMemory)
	if err != nil {
		return nil, err
	}
	defer large.Close()
	n := b.size(200, 5)
	times, err := interleave(b.size(5, 1), acquires(ctx, small, n), acquires(ctx, large, n))
	if err != nil {
		return nil, err
	}
	if err := small.Close(); err != nil {
		return nil, err
	}
	largeIdle, err := b.idleCPU(ctx, many)
	if err != nil {
		return nil, err
	}
	return []line{
		slower(fmt.Sprintf("acquire from a pool of %d", many), times[1], fmt.Sprintf("a pool of %d", few), times[0], same),
		smallIdle, largeIdle,
	}, nil
}

// acquires is a turn that times Acquire, but not Release.
func acquires(ctx context.Context, p *pool.Pool, n int) turn {
	return func() (samples, error) {
		s := make(samples, n)
		for i := range s {
			start := time.Now()
			lease, err := p.Acquire(ctx)
			if err != nil {
				return nil, err
			}
			s[i] = time.Since(start).Seconds()
			lease.Release()
		}
		return s, nil
	}
}

// idleCPU measures this process and the containers of its only pool.
func (b *bench) idleCPU(ctx context.Context, size int) (line, error) {
	groups, err := b.cgroups(ctx, size)
	if err != nil {
		return line{}, err
	}
	debug.FreeOSMemory() // or the garbage of earlier rows is collected on this one's bill
	window := time.Duration(b.size(5, 1)) * time.Second
	var host float64
	containers, err := spent(func() (total float64, err error) {
		for _, g := range groups {
			used, err := g.cpu()
			if err != nil {
				return 0, err
			}
			total += used
		}
		return total, nil
	}, func() (err error) {
		host, err = spent(ownCPU, func() error { return pause(ctx, window) })
		return err
	})
	percent := 100 / window.Seconds()
	total := (host + containers) * percent
	return line{
		work:   fmt.Sprintf("an idle pool of %d, over %v", size, window),
		ours:   fmt.Sprintf("%.2f%% of a CPU (host %.2f%%, containers %.2f%%)", total, host*percent, containers*percent),
		target: "< 1%", verdict: verdict(total < 1),
	}, err
}

// spent returns how far counter rises during work.
func spent(counter func() (float64, error), work func() error) (float64, error) {
	before, err := counter()
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := counter()
	return after - before, err
}

func ownCPU() (float64, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9, err
}

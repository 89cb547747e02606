package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// samples are repeated measurements of one thing. Times are in seconds.
type samples []float64

// quantile uses the nearest rank, so the p99 of under 100 samples is the largest.
func (s samples) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(q*float64(len(s))))-1]
}

func (s samples) median() float64 { return s.quantile(0.5) }

// A turn is one contender's share of a round.
type turn func() (samples, error)

// interleave gives each contender a turn in every round, and returns their
// samples in order. The first to go rotates, so that drift favours no one.
func interleave(rounds int, turns ...turn) ([]samples, error) {
	all := make([]samples, len(turns))
	for round := range rounds {
		for i := range turns {
			next := (round + i) % len(turns)
			s, err := turns[next]()
			if err != nil {
				return nil, err
			}
			all[next] = append(all[next], s...)
		}
	}
	return all, nil
}

// timed is a turn that times n calls of work, one after another.
func timed(n int, work func() error) turn {
	return func() (samples, error) {
		s := make(samples, n)
		for i := range s {
			start := time.Now()
			if err := work(); err != nil {
				return nil, err
			}
			s[i] = time.Since(start).Seconds()
		}
		return s, nil
	}
}

// then adds an untimed step, such as a check, to the end of a turn.
func (t turn) then(step func() error) turn {
	return func() (samples, error) {
		s, err := t()
		if err != nil {
			return nil, err
		}
		return s, step()
	}
}

// spread shares n jobs among workers, and stops at the first error.
func spread(ctx context.Context, n, workers int, job func(worker, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for worker := range workers {
		group.Go(func() error {
			for ctx.Err() == nil {
				i := int(taken.Add(1)) - 1
				if i >= n {
					return nil
				}
				if err := job(worker, i); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

// expect returns a check that a command succeeded and printed want.
func expect(want string) func(string, error) error {
	return func(got string, err error) error {
		if err == nil && got != want {
			return fmt.Errorf("the output is %q, not %q", got, want)
		}
		return err
	}
}

// watch returns the highest reading of gauge while work runs.
func watch(every time.Duration, work func() error, gauge func() float64) (peak float64, err error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	for tick := time.Tick(every); ; {
		peak = max(peak, gauge())
		select {
		case err := <-done:
			return peak, err
		case <-tick:
		}
	}
}

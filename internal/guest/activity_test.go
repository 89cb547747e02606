//go:build linux

package main

import (
	"testing"
	"time"
)

func TestWorkIsToldFromPollingAtAnyInterval(t *testing.T) {
	for _, interval := range []time.Duration{250 * time.Millisecond, time.Second, time.Minute} {
		for percent, want := range map[float64]bool{0: false, 0.1: false, 1.5: false, 5: true, 100: true} {
			start := time.Now()
			a := &activity{at: start}
			// A host gives up after four samples with no work.
			for round := range 50 {
				worked := false
				for i := range 4 {
					elapsed := time.Duration(4*round+i+1) * interval
					half := time.Duration(float64(elapsed) * percent / 200).Truncate(clockTick) // user, and system
					worked = a.update(start.Add(elapsed), 2*half, 0) || worked
				}
				if worked != want {
					t.Errorf("%v%% of a processor, sampled every %v: worked is %v in round %d", percent, interval, worked, round)
					break
				}
			}
		}
	}
}

func TestOutputIsReportedOnce(t *testing.T) {
	a := &activity{at: time.Now()}
	if first, second := a.update(time.Now(), 0, 1), a.update(time.Now(), 0, 1); !first || second {
		t.Errorf("got %v, then %v", first, second)
	}
}

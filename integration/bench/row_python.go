package main

import (
	"bytes"
	"context"
	"fmt"
)

// pythonImage has numpy and pandas from PyPI.
const pythonImage = "warmpool-test/python:1"

// imports measures jobs that only import a large module.
func imports(ctx context.Context, b *bench) (lines []line, _ error) {
	if _, err := output(command(ctx, "hack/load-images", "python")); err != nil {
		return nil, err
	}
	for _, module := range []struct {
		name string
		jobs int
	}{{"numpy", b.size(1000, 4)}, {"pandas", b.size(500, 4)}} {
		jobs := bytes.Repeat(fmt.Appendf(nil, `{"cmd": ["python3", "-c", "import %s"]}`+"\n", module.name), module.jobs)
		through := func(preload string) turn {
			return timed(1, func() error {
				_, err := b.batch(ctx, jobs, 2, batchResult{Status: "ok", Forked: preload != ""}, "--image", pythonImage, "--preload", preload)
				return err
			})
		}
		times, err := interleave(1, through("python:"+module.name), through(""))
		if err != nil {
			return nil, err
		}
		work := fmt.Sprintf("`import %s` through `batch --preload python:%[1]s`, %d jobs", module.name, module.jobs)
		lines = append(lines, fasterRate(work, module.jobs, times[0], "cold", times[1], atLeast(10)))
	}
	return lines, nil
}

// fasterRate compares the times that two contenders take for so many jobs.
func fasterRate(work string, jobs int, ours samples, name string, theirs samples, t target) line {
	rate := func(times samples) string { return number(float64(jobs)/times.median()) + " jobs/s" }
	return compare(work, rate(ours), name+": "+rate(theirs), theirs.median()/ours.median(), "the rate", t)
}

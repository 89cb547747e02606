package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

const composeVersion = "2.40.1"

func inspectSample(ctx context.Context, b *bench) ([]line, error) {
	prefix, err := output(command(ctx, "hack/conda", "docker-compose="+composeVersion))
	if err != nil {
		return nil, err
	}
	compose := filepath.Join(strings.TrimSpace(prefix), "bin", "docker-compose")
	n := b.size(30, 2)
	b.note(fmt.Sprintf("The Inspect task has %d samples, run one at a time. Each gets a file, and the mock model makes one call to `bash`. "+
		"Overhead is the task's time, the sandbox's start and end included, less that of the same task with no sandbox. "+
		"The Docker provider has Compose %s and Inspect's default service, and its limit on sandboxes has Inspect sleep 0.5 s on average before each sample. "+
		"Its check for Docker 24.0.6 is lowered to 20.10, so that it runs on Debian 12's.", n, composeVersion))

	task := func(provider string) turn {
		return func() (samples, error) {
			printed, err := output(command(ctx, "hack/python", "integration/bench/inspect_task.py",
				provider, strconv.Itoa(n), image, runLabel+"="+b.id, compose))
			if err != nil {
				return nil, err
			}
			seconds, err := strconv.ParseFloat(strings.TrimSpace(printed), 64)
			return samples{seconds}, err
		}
	}
	times, err := interleave(b.size(3, 1), task("none"), task("warmpool"), task("docker"))
	if err != nil {
		return nil, err
	}
	const work, docker = "an Inspect sample", "its Docker provider"
	whole := faster(work+", whole", times[1], docker, times[2], target{})
	for _, sandboxed := range times[1:] {
		for i := range sandboxed {
			sandboxed[i] -= times[0].median()
		}
	}
	return []line{faster(work+", sandbox overhead", times[1], docker, times[2], atLeast(10)), whole}, nil
}

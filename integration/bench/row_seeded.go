package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
)

// checkoutDockerfile has FILES files of BYTES each in its WORKDIR, ten to a folder.
const checkoutDockerfile = "FROM docker.io/" + image + `
ARG FILES BYTES
WORKDIR /testbed
RUN python3 -c "import os; [(os.makedirs(f'{n // 100}/{n // 10}', exist_ok=True), open(f'{n // 100}/{n // 10}/{n}', 'wb').write(os.urandom($BYTES))) for n in range($FILES)]"
`

// editTen fails unless it finds the files as the image has them.
const editTen = `for n in 0 11 22 33 44 55 66 77 88 99; do f=0/$((n / 10))/$n; [ -s $f -a ! -e $f.seen ] || exit 1; echo edit >> $f; done; : > $f.seen`

// seeded measures jobs on an image that has a checkout.
func seeded(ctx context.Context, b *bench) (lines []line, err error) {
	const workers = 2
	defer func() { _, _ = pool.PruneImages(context.WithoutCancel(ctx), docker.Engine{}) }()
	files := b.size(5000, 200)
	spec, err := b.checkout(ctx, files, 10_000)
	if err != nil {
		return nil, err
	}
	writable := spec
	writable.WritableRoot, writable.User = true, "root"
	var turns []turn
	for _, contender := range []struct {
		spec container.Spec
		jobs int
	}{{spec, b.size(400, 4)}, {writable, b.size(16, 2)}} {
		p, err := pool.New(ctx, pool.Config{Spec: contender.spec, MinIdle: workers, MaxSize: workers})
		if err != nil {
			return nil, err
		}
		defer p.Close()
		all := timed(1, func() error {
			return spread(ctx, contender.jobs, workers, func(int, int) error { return expect("")(stdoutOf(p.Run(ctx, container.Shell(editTen)))) })
		})
		turns = append(turns, func() (samples, error) {
			took, err := all()
			return samples{took.median() / float64(contender.jobs)}, err
		})
	}
	times, err := interleave(b.size(3, 1), turns...)
	if err != nil {
		return nil, err
	}
	work := fmt.Sprintf("edit 10 of a WORKDIR's %d files, %d at a time", files, workers)
	starts, err := b.seededStarts(ctx)
	return append([]line{fasterRate(work, 1, times[0], "a new container a job", times[1], atLeast(10))}, starts...), err
}

func (b *bench) seededStarts(ctx context.Context) ([]line, error) {
	files := b.size(20_000, 100)
	spec, err := b.checkout(ctx, files, 50_000)
	if err != nil {
		return nil, err
	}
	template, err := container.Prepare(ctx, docker.Engine{}, spec, container.Options{})
	if err != nil {
		return nil, err
	}
	defer template.Close()
	var took samples
	for range b.size(4, 2) {
		var c *container.Container
		one, err := timed(1, func() (err error) {
			c, err = template.Start(ctx)
			return err
		})()
		if err != nil {
			return nil, err
		}
		if err := c.Close(); err != nil {
			return nil, err
		}
		took = append(took, one...)
	}
	work := fmt.Sprintf("start a container whose WORKDIR has %s in %d files", bytesText(float64(files)*50_000), files)
	return []line{{work: work + ": a pool's first", ours: summary(took[:1])}, {work: "each further one", ours: summary(took[1:])}}, nil
}

func (b *bench) checkout(ctx context.Context, files, bytes int) (container.Spec, error) {
	dockerfile := filepath.Join(b.dir, "Dockerfile")
	if err := os.WriteFile(dockerfile, []byte(checkoutDockerfile), 0o644); err != nil {
		return container.Spec{}, err
	}
	args := map[string]string{"FILES": fmt.Sprint(files), "BYTES": fmt.Sprint(bytes)}
	built, err := container.Build(ctx, docker.Engine{}, container.Spec{Dockerfile: dockerfile, BuildArgs: args}, container.Options{})
	return container.Spec{Image: built, Labels: b.labels()}, err
}

package cli

import (
	"context"
	"io"

	"github.com/schollz/progressbar/v3"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// observed has a pool log to stderr, and show its pull and its build there.
func (a *app) observed(cfg pool.Config) pool.Config {
	cfg.Logger, cfg.BuildOutput = a.logger(), a.stderr
	cfg.OnPull = func(p container.PullProgress) {
		a.stderr.progress("pulling "+p.Image, p.Current, p.Total, progressbar.OptionShowBytes(true))
	}
	return cfg
}

// start runs open, which may pull an image, and tidies up after it.
func start[T any](ctx context.Context, a *app, open func() (T, error)) (T, error) {
	defer a.stderr.endProgress()
	opened, err := open()
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return opened, err
}

func (a *app) openPool(ctx context.Context, cfg pool.Config) (*pool.Pool, error) {
	return start(ctx, a, func() (*pool.Pool, error) { return pool.New(ctx, a.observed(cfg)) })
}

// closePool only warns, since the work is done and containers that have lost
// their host remove themselves.
func (a *app) closePool(p io.Closer) {
	if err := p.Close(); err != nil {
		a.say("removing the containers: %v", err)
	}
}

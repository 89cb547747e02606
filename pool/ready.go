package pool

import (
	"context"
	"fmt"

	"github.com/warmpool/warmpool/internal/sandbox"
)

// WaitReady returns once [Config.MinIdle] containers are warm, or as many as fit beside
// those in use. With no MinIdle that is at once. It returns the error of a container
// that fails to start meanwhile, or ctx's; the pool goes on filling either way.
func (p *Pool) WaitReady(ctx context.Context) error {
	failures := p.Stats().CreateFailures
	for {
		p.mu.Lock()
		if p.maintained == nil {
			p.maintained = make(chan struct{})
		}
		maintained, stats := p.maintained, p.stats
		warm, outdated := p.countIdle()
		p.mu.Unlock()

		switch {
		case p.open.Err() != nil:
			return ErrClosed
		case warm >= p.current().MinIdle, outdated == 0 && p.group.Stats().Full:
			return nil
		case stats.CreateFailures > failures && stats.CreateErr != nil:
			return fmt.Errorf("%d of %d containers are warm: %w", warm, p.current().MinIdle, stats.CreateErr)
		}
		select {
		case <-maintained:
		case <-p.open.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// countIdle needs p.mu.
func (p *Pool) countIdle() (warm, outdated int) {
	for m := range p.members {
		switch {
		case m.idleSince.IsZero():
		case p.isOutdated(m) || m.Err() != nil:
			outdated++
		default:
			warm++
		}
	}
	return min(warm, p.group.Stats().Idle), outdated
}

// Ping reports whether the pool can serve, for a readiness probe. It asks one
// running container, lent or not, so a pool that is merely busy is ready. If
// there is none, it starts one in a free slot, or else asks the engine. It never
// waits for a slot, and evicts nothing.
func (p *Pool) Ping(ctx context.Context) error {
	p, err := p.enterAsCaller(ctx)
	if err != nil {
		return err
	}
	defer p.leave()
	if m := p.anyMember(); m != nil && (m.Ping(ctx) == nil || ctx.Err() != nil) {
		return ctx.Err()
	}
	started := make(chan error, 1)
	if p.group.Stats().Starting > 0 || !p.startSpare(started) {
		return p.pingEngine(ctx)
	}
	select {
	case err := <-started:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// pingEngine also fails while containers fail to start.
func (p *Pool) pingEngine(ctx context.Context) error {
	if err := p.withTemplate(func(t *sandbox.Template) error { return t.Driver().Ping(ctx) }); err != nil {
		return err
	}
	if p.group.Stats().Starting > 0 {
		return p.Stats().CreateErr
	}
	return nil
}

func (p *Pool) anyMember() *member {
	p.mu.Lock()
	defer p.mu.Unlock()
	for m := range p.members {
		if m.Err() == nil {
			return m
		}
	}
	return nil
}

package pool

import (
	"context"
	"errors"
	"time"

	"github.com/warmpool/warmpool/container"
)

// trialWait is how long an update's first container waits for a slot.
const trialWait = 2 * time.Second

// Update gives the pool another configuration, whose zero fields mean what they do for
// [New]. No caller fails, and leases finish on their old containers. Every Acquire
// that begins after Update has returned gets a container of the new kind. Only what a container
// may reach through the host, such as [container.Spec.Upstreams], changes for the old ones too.
//
// Containers are replaced if the Spec, the Policy or the Engine has changed, or the image
// behind the Spec's name. One is started first, and the pool changes only if that passes.
// It holds a slot while it starts, as a short lease would. Only if all stay lent for two
// seconds does it go above MaxSize.
//
// After an error, or if ctx ends first, the pool is as it was. For a pool of a
// [Manager] this is [Manager.Update] with that one pool changed, so a zero
// [ManagerConfig.MaxSize] follows the default pool's size.
func (p *Pool) Update(ctx context.Context, config Config) error {
	if p.updateInManager != nil {
		return p.updateInManager(ctx, config)
	}
	if err := p.updating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.updating.Release(1)
	s, err := newSettings(ctx, config)
	if err != nil {
		return err
	}
	u, err := p.stage(ctx, s)
	if err != nil {
		return err
	}
	return u.commit()
}

// update is a change that can no longer fail. Until its commit or abort, the pool cannot close.
type update struct {
	pool     *Pool
	settings *settings
	trial    *container.Container // nil if the containers stay; it holds a slot
}

// stage takes over s, and tries its containers.
func (p *Pool) stage(ctx context.Context, s *settings) (_ *update, err error) {
	p.mu.Lock()
	if p.open.Err() != nil {
		p.mu.Unlock()
		return nil, errors.Join(ErrClosed, s.template.Close())
	}
	p.background.Add(1)
	p.mu.Unlock()

	u := &update{pool: p, settings: s}
	if old := p.current(); p.measured().template != nil && s.sameContainers(old) {
		u.settings = &settings{s.Config, old.generation}
		if err = s.template.Close(); err != nil {
			p.background.Done()
		}
		return u, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.open, cancel)()
	p.takeSlot(ctx)
	if u.trial, err = s.template.Start(ctx); err == nil {
		return u, nil
	}
	if p.open.Err() != nil {
		err = ErrClosed
	}
	p.freeSlot()
	u.abort()
	return nil, err
}

// takeSlot takes a free slot, or that of the next container to become idle.
func (p *Pool) takeSlot(ctx context.Context) {
	if p.group.Hold(false) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, trialWait)
	defer cancel()
	r, err := p.pick(ctx, time.Time{}, -1) // ahead of all callers
	if err != nil {
		p.group.Hold(true)
		return
	}
	m := r.Value()
	r.Hijack()
	m.cause = CauseUpdated
	p.closeMember(m)
}

func (p *Pool) freeSlot() {
	p.group.Discard()
	p.group.Removed(0)
	p.wakeUp()
}

func (u *update) abort() {
	p := u.pool
	defer p.background.Done()
	var err error
	if u.trial != nil {
		err = u.trial.Close()
		p.freeSlot()
	}
	if u.settings.generation != p.current().generation {
		err = errors.Join(err, u.settings.template.Close())
	}
	if err != nil {
		p.current().Logger.Warn().Err(err).Msg("an update that failed has left something on the engine")
	}
}

// commit fails only if the pool has closed.
func (u *update) commit() error {
	p, s := u.pool, u.settings
	p.mu.Lock()
	if p.open.Err() != nil {
		p.mu.Unlock()
		u.abort()
		return ErrClosed
	}
	defer p.background.Done()
	old := p.settings.Swap(s)
	p.generations[s.generation] = struct{}{}
	if u.trial != nil {
		p.measure(s.generation, u.trial)
	}
	p.mu.Unlock()

	p.group.SetLimit(s.MaxSize)
	if u.trial != nil {
		p.followGateOf(p)
		p.release(old.generation)
		p.adopt(u.trial)
	}
	p.wakeUp()
	s.Logger.Info().Str("image", p.Info().Spec.Image).Bool("replacing", u.trial != nil).Msg("pool updated")
	return nil
}

// startedKey carries a container that runs already to puddle's constructor.
type startedKey struct{}

// adopt makes a container of the current generation idle, in the slot that it holds.
func (p *Pool) adopt(c *container.Container) {
	_ = p.containers.CreateResource(context.WithValue(context.Background(), startedKey{}, c)) // puddle closes after the update
	p.group.Put()
}

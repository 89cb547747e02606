package pool

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/jackc/puddle/v2"
	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/container"
)

// member is a container of the pool.
type member struct {
	*container.Container
	retireAt time.Time // zero for never

	// These belong to whoever holds its slot.
	uses     int
	answered time.Time // when the guest was last known to answer
	cause    Cause     // why it is being destroyed
	detail   error

	idleSince time.Time // under Pool.mu; zero unless it is idle
}

type slot = puddle.Resource[*member]

func (m *member) tooOld(now time.Time) bool { return !m.retireAt.IsZero() && !now.Before(m.retireAt) }

// slotTakenKey is the context key of a func() that create calls first.
type slotTakenKey struct{}

// spareKey is in the context of a creation that no caller waits for.
type spareKey struct{}

// create is puddle's constructor. puddle lets it run on when its caller gives
// up, and then drops its error, so it records the outcome itself.
func (p *Pool) create(ctx context.Context) (*member, error) {
	if slotTaken, ok := ctx.Value(slotTakenKey{}).(func()); ok {
		slotTaken()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.open, cancel)()
	if err := p.room.take(ctx, p, ctx.Value(spareKey{}) != nil); err != nil {
		return nil, err
	}
	m, err := p.startMember(ctx)
	if err != nil {
		p.room.release()
	}
	return m, err
}

func (p *Pool) startMember(ctx context.Context) (*member, error) {
	select {
	case p.starting <- struct{}{}:
		defer func() { <-p.starting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	begun := time.Now()
	c, err := p.template.Start(ctx)
	if err != nil {
		if ctx.Err() == nil {
			p.createFailed(err)
		}
		return nil, err
	}
	m := &member{Container: c, answered: time.Now(), idleSince: time.Now()}
	if life := p.config.MaxLifetime; life > 0 {
		m.retireAt = m.answered.Add(life - rand.N(life/10+1))
	}
	p.config.Logger.Debug().Str("container", c.ID()).Dur("took", time.Since(begun)).Msg("container started")

	p.mu.Lock()
	defer p.mu.Unlock()
	p.members[m] = struct{}{}
	p.stats.Created++
	p.sweepDue = p.unswept
	p.stats.CreateErr, p.failures, p.retryAt = nil, 0, time.Time{}
	go func() { // ends with the container
		<-c.Done()
		p.wakeKeeper()
	}()
	return m, nil
}

func (p *Pool) createFailed(err error) {
	level := zerolog.WarnLevel
	if last := p.Stats().CreateErr; last != nil && last.Error() == err.Error() {
		level = zerolog.DebugLevel // an outage is worth one warning, not one a try
	}
	p.config.Logger.WithLevel(level).Err(err).Msg("a container failed to start")
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stats.CreateFailures++
	p.stats.CreateErr = err
	p.retryAt = time.Now().Add(min(minBackoff<<min(p.failures, 10), maxBackoff))
	p.failures++
}

// destroy removes a slot's container in the background. The slot stays taken
// until it is gone.
func (p *Pool) destroy(s *slot, cause Cause, detail error) {
	m := s.Value()
	m.cause, m.detail = cause, detail
	p.setIdle(m, time.Time{})
	s.Destroy()
}

// remove is puddle's destructor.
func (p *Pool) remove(m *member) {
	cause := cmp.Or(m.cause, CauseClosed)
	err := m.Close()
	p.room.release()
	level := zerolog.InfoLevel
	if cause == CauseLost || err != nil {
		level = zerolog.WarnLevel
	}
	p.config.Logger.WithLevel(level).Str("container", m.ID()).Str("cause", string(cause)).AnErr("detail", m.detail).Err(err).Msg("container destroyed")

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.members, m)
	p.stats.Destroyed[cause]++
	p.unswept = p.unswept || err != nil
	if p.open.Err() != nil {
		p.removeErr = cmp.Or(p.removeErr, err)
	}
	p.wakeKeeper()
}

// park makes a slot's container available.
func (p *Pool) park(s *slot) {
	p.setIdle(s.Value(), time.Now())
	s.Release()
}

func (p *Pool) setIdle(m *member, since time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.idleSince = since
}

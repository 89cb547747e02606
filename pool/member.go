package pool

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/puddle/v2"
	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox"
)

// member is a container of the pool.
type member struct {
	*container.Container
	generation *generation
	retireAt   time.Time // zero for never

	// These belong to whoever has taken it.
	uses     int
	answered time.Time // when the guest was last known to answer
	cause    Cause     // why it is being destroyed
	detail   error

	idleSince time.Time // under Pool.mu; zero unless it is idle
}

type resource = puddle.Resource[*member]

func (m *member) tooOld(now time.Time) bool { return !m.retireAt.IsZero() && !now.Before(m.retireAt) }

func (p *Pool) isOutdated(m *member) bool { return m.generation != p.current().generation }

// start fills a slot that the group has set aside.
func (p *Pool) start() error {
	var took time.Duration
	var err error
	select {
	case p.starting <- struct{}{}:
		begun := time.Now()
		err = p.containers.CreateResource(p.open)
		took = time.Since(begun)
		<-p.starting
	case <-p.open.Done():
		err = ErrClosed
	}
	p.group.Started(took, err)
	p.wakeUp()
	return err
}

// startSpare starts a container if a slot is free, and sends the outcome unless that is nil.
func (p *Pool) startSpare(outcome chan<- error) bool {
	p.mu.Lock() // so that Close waits for it
	defer p.mu.Unlock()
	if !p.group.Grow() {
		return false
	}
	p.background.Go(func() {
		if err := p.start(); outcome != nil {
			outcome <- err
		}
	})
	return true
}

// startMember is puddle's constructor.
func (p *Pool) startMember(ctx context.Context) (*member, error) {
	begun, g := time.Now(), p.hold()
	c, started := ctx.Value(startedKey{}).(*container.Container)
	for !started {
		var err error
		if c, err = g.template.Start(ctx); err == nil {
			break
		}
		if p.release(g); g != p.current().generation && ctx.Err() == nil { // the update may have mended that
			g = p.hold()
			continue
		}
		if ctx.Err() == nil {
			p.createFailed(err)
		}
		return nil, err
	}
	m := &member{Container: c, generation: g, answered: time.Now(), idleSince: time.Now()}
	if life := p.current().MaxLifetime; life > 0 {
		m.retireAt = m.answered.Add(life - rand.N(life/10+1))
	}
	p.current().Logger.Debug().Str("container", c.ID()).Dur("took", time.Since(begun)).Msg("container started")

	p.mu.Lock()
	defer p.mu.Unlock()
	p.measure(g, c)
	p.members[m] = struct{}{}
	p.stats.Created++
	p.sweepDue = p.unswept
	p.stats.CreateErr, p.failures, p.retryAt = nil, 0, time.Time{}
	go func() { // ends with the container
		<-c.Done()
		p.wakeUp()
	}()
	return m, nil
}

// measure notes a generation's first container. It needs p.mu.
func (p *Pool) measure(g *generation, c *container.Container) {
	if g.first.template != nil {
		return
	}
	g.first = measurement{c.Boundary(), c.Gaps(), (*sandbox.Container)(c).Template()}
	first := g.first
	if !first.boundary.Isolated {
		p.current().Logger.Warn().Str("engine", p.Info().Engine).Msg("this engine isolates nothing: commands run on this machine, as you, with no limits")
	}
	for _, gap := range first.gaps {
		p.current().Logger.Warn().Str("gap", gap.Name).Str("want", gap.Want).Str("got", gap.Got).Msg("part of the boundary is missing, and waived")
	}
}

func (p *Pool) createFailed(err error) {
	level := zerolog.WarnLevel
	if last := p.Stats().CreateErr; last != nil && last.Error() == err.Error() {
		level = zerolog.DebugLevel // an outage is worth one warning, not one a try
	} else if p.measured().template == nil && !p.current().onDemand {
		level = zerolog.DebugLevel // the caller of New gets it
	}
	p.current().Logger.WithLevel(level).Err(err).Msg("a container failed to start")
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stats.CreateFailures++
	p.stats.CreateErr = err
	p.retryAt = time.Now().Add(min(minBackoff<<min(p.failures, 10), maxBackoff))
	p.failures++
}

// destroy removes a container in the background. Its slot stays taken until it is gone.
func (p *Pool) destroy(r *resource, cause Cause, detail error) {
	p.group.Discard()
	p.destroyDiscarded(r, cause, detail)
}

func (p *Pool) destroyDiscarded(r *resource, cause Cause, detail error) {
	m := r.Value()
	m.cause, m.detail = cause, detail
	p.setIdle(m, time.Time{})
	r.Destroy()
}

// evict destroys the container that has been idle longest, as the group has decided.
func (p *Pool) evict() {
	if r := p.pickIdle(func(*member) bool { return true }); r != nil {
		p.destroyDiscarded(r, CauseEvicted, nil)
	}
}

// pickIdle takes the longest idle container that fits, or returns nil. The caller
// has taken one from the group.
func (p *Pool) pickIdle(fits func(*member) bool) (picked *resource) {
	p.picking.Lock()
	defer p.picking.Unlock()
	for _, r := range slices.Backward(p.containers.AcquireAllIdle()) { // the newest goes back last, and stays on top
		if picked == nil && fits(r.Value()) {
			picked = r
		} else {
			r.ReleaseUnused()
		}
	}
	return picked
}

// remove is puddle's destructor.
func (p *Pool) remove(m *member) {
	if m.cause == "" { // puddle itself is closing
		p.group.Discard()
	}
	begun := time.Now()
	p.closeMember(m)
	p.group.Removed(time.Since(begun)) // last, so that it is counted as destroyed once its slot is free
	p.wakeUp()
}

// closeMember leaves the container's slot taken.
func (p *Pool) closeMember(m *member) {
	defer p.release(m.generation)
	cause, err := cmp.Or(m.cause, CauseClosed), m.Close()
	level := zerolog.InfoLevel
	if cause == CauseLost || err != nil {
		level = zerolog.WarnLevel
	}
	p.current().Logger.WithLevel(level).Str("container", m.ID()).Str("cause", string(cause)).AnErr("detail", m.detail).Err(err).Msg("container destroyed")

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.members, m)
	p.stats.Destroyed[cause]++
	p.unswept = p.unswept || err != nil
	if p.open.Err() != nil {
		p.removeErr = cmp.Or(p.removeErr, err)
	}
}

// park makes a container available.
func (p *Pool) park(r *resource) {
	p.setIdle(r.Value(), time.Now())
	r.Release()
	p.group.Put()
}

func (p *Pool) setIdle(m *member, since time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.idleSince = since
}

package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox"
)

// Lease is the use of one container, from Acquire until Release. It is safe for
// concurrent use. Once it has ended, no call reaches the container: each returns
// an error that matches [ErrReleased], [ErrExpired] or [ErrClosed].
type Lease struct {
	calls
	pool      *Pool
	config    *Config // as it was at the start
	log       *zerolog.Logger
	resource  *resource
	container *container.Container
	template  *container.Template

	// mu comes before Pool.mu.
	mu       sync.Mutex
	begun    time.Time
	lastCall time.Time // when the last call ended
	active   int       // in progress
	timer    *time.Timer
	ended    error // why; whoever sets it disposes of the container
}

// ID returns the engine's name for the container.
func (l *Lease) ID() string { return l.container.ID() }

// Info describes the engine and the image of the lease's container. After [Pool.Update]
// that may differ from [Pool.Info].
func (l *Lease) Info() container.Info { return l.template.Info() }

// Alive reports whether the lease lasts and its container is not known to be
// lost. It asks no one.
func (l *Lease) Alive() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ended == nil && l.container.Err() == nil
}

// KillAll kills what earlier commands have left running. See [container.Container.KillAll].
func (l *Lease) KillAll(ctx context.Context) error {
	return l.use(ctx, func(ctx context.Context, c *container.Container) error { return c.KillAll(ctx) })
}

// Release resets the container and gives it back, or has it destroyed if it
// cannot be reused. A call still in progress fails, and costs the container.
// Release can be repeated.
func (l *Lease) Release() {
	if active, ok := l.end(ErrReleased); !ok {
		return
	} else if cause, detail := l.recycle(active); cause != "" {
		l.pool.destroy(l.resource, cause, detail)
	} else {
		l.pool.park(l.resource)
	}
	l.log.Info().Str("container", l.ID()).Msg("lease released")
}

// recycle makes the container fit for the next lease, or says why it is not.
func (l *Lease) recycle(active int) (Cause, error) {
	m, config := l.resource.Value(), l.pool.current()
	switch {
	case m.Err() != nil:
		return CauseLost, m.Err()
	case l.pool.open.Err() != nil:
		return CauseClosed, nil
	case l.pool.isOutdated(m):
		return CauseUpdated, nil
	case config.Reuse == ReuseNever, config.MaxUses > 0 && m.uses >= config.MaxUses:
		return CauseUses, nil
	case m.tooOld(time.Now()):
		return CauseLifetime, nil
	case active > 0:
		return CauseDirty, errors.New("it was released with a call in progress")
	}
	switch err := m.Reset(context.Background()); {
	case errors.Is(err, container.ErrNotReusable):
		return CauseDirty, err
	case err != nil:
		return CauseLost, err
	}
	m.answered = time.Now()
	return "", nil
}

// Discard ends the lease and has its container destroyed. After Release it does nothing.
func (l *Lease) Discard() { l.destroy(ErrReleased, CauseDiscarded) }

func (l *Lease) destroy(why error, cause Cause) {
	if _, ok := l.end(why); ok {
		l.pool.destroy(l.resource, cause, nil)
	}
}

// end reports whether this call ended the lease, and how many calls were in progress.
func (l *Lease) end(why error) (active int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.active, l.endLocked(why)
}

func (l *Lease) endLocked(why error) bool {
	if l.ended != nil {
		return false
	}
	l.ended = why
	l.timer.Stop()
	l.pool.unregister(l)
	return true
}

// start arms the lease's timer. Calls never touch that timer: when it fires, it
// works out whether it is due.
func (l *Lease) start() {
	l.begun, l.lastCall = time.Now(), time.Now()
	left, _ := l.timeLeft()
	l.timer = time.AfterFunc(left, l.expire)
}

// timeLeft returns the least time that the lease has left, and what would end it then.
func (l *Lease) timeLeft() (time.Duration, Cause) {
	left, cause := time.Duration(math.MaxInt64), Cause("")
	if idle := l.config.LeaseIdleTimeout; idle > 0 {
		if left, cause = idle, CauseLeaseIdle; l.active == 0 {
			left -= time.Since(l.lastCall)
		}
	}
	if life := l.config.LeaseLifetime; life > 0 && life-time.Since(l.begun) < left {
		left, cause = life-time.Since(l.begun), CauseLeaseLifetime
	}
	return left, cause
}

func (l *Lease) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	left, cause := l.timeLeft()
	if left > 0 && l.ended == nil {
		l.timer.Reset(left)
		return
	}
	why := fmt.Errorf("%w: it was idle for %v", ErrExpired, l.config.LeaseIdleTimeout)
	if cause == CauseLeaseLifetime {
		why = fmt.Errorf("%w: it was held for %v", ErrExpired, l.config.LeaseLifetime)
	}
	if l.endLocked(why) {
		l.pool.destroy(l.resource, cause, nil)
	}
}

// use runs a call, unless the lease has ended. If the call fails because the
// lease ended under it, the error says why it ended.
func (l *Lease) use(ctx context.Context, call func(context.Context, *container.Container) error) error {
	l.mu.Lock()
	if l.ended != nil {
		defer l.mu.Unlock()
		return l.ended
	}
	l.active++
	l.mu.Unlock()

	err := call(ctx, l.container)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.active--
	l.lastCall = time.Now()
	if l.ended != nil && errors.Is(err, container.ErrLost) {
		return l.ended
	}
	return err
}

func (l *Lease) complete(cmd container.Cmd) container.Cmd {
	if cmd.Terminal == nil && cmd.DetachAfter <= 0 {
		cmd.Timeout = cmp.Or(cmd.Timeout, sandbox.DefaultTimeout(l.config.CommandTimeout, cmd.CPUTime))
	}
	cmd.Last = cmd.Last && l.config.Reuse != ReuseNever
	return cmd
}

func (l *Lease) logger(ctx context.Context) *zerolog.Logger { return loggerOf(ctx, l.log) }
func (l *Lease) tracer() Tracer                             { return l.config.Tracer }

// terminate gives the lease's processes SIGTERM, and grace to exit.
func (l *Lease) terminate(grace time.Duration) {
	_ = l.use(context.Background(), func(ctx context.Context, c *container.Container) error { // it is destroyed next
		return c.Terminate(ctx, grace)
	})
}

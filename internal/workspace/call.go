package workspace

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warmpool/warmpool/container"
)

const (
	// fresh is how long an answer vouches for a container. After that a call first
	// pings it, so that no command is sent to one that has died unnoticed.
	fresh = 20 * time.Millisecond
	// callGrace bounds the wait for cancelled calls, which a caller's writer can hold up.
	callGrace = 5 * time.Second
)

// session is a span in which a container takes calls.
type session struct {
	Container
	// open ends with the span, and ends the calls with it.
	open context.Context
	end  context.CancelFunc

	// Under Workspace.mu:
	calls    int
	answered time.Time
	drained  chan struct{} // closed when open has ended and no call is left
	// abandoned means that a save went ahead of the calls that are left.
	abandoned bool
}

func newSession(c Container) *session {
	s := &session{Container: c, answered: time.Now(), drained: make(chan struct{})}
	s.open, s.end = context.WithCancel(context.Background())
	return s
}

// Use runs a call on the workspace's container, which it starts if need be. If
// the workspace has a better account of a failure than the call, it returns that.
func (w *Workspace) Use(ctx context.Context, call func(context.Context, Container) error) error {
	s, err := w.enter(ctx)
	if err != nil {
		return err
	}
	abandoned := false
	err = func() (err error) {
		defer func() { abandoned = w.leave(s, err == nil) }()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.open, cancel)()
		return call(ctx, s.Container)
	}()

	switch {
	case abandoned:
		return w.about(ErrStopped)
	case err == nil || ctx.Err() != nil:
		return err
	case s.open.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, container.ErrLost)):
		return w.about(ErrStopped)
	case !errors.Is(err, container.ErrLost):
		return err
	}
	if verdict := w.change(ctx, w.ping); errors.Is(verdict, container.ErrLost) {
		return verdict
	} else if verdict != nil {
		return w.about(err)
	}
	return fmt.Errorf("workspace %s: %w. Its files are intact, and the next call goes on with them", w.name, err)
}

// enter starts a call, on a container that has just answered.
func (w *Workspace) enter(ctx context.Context) (*session, error) {
	const attempts = 3
	cause := errors.New("it ended as soon as it had started")
	for range attempts {
		s, recent := w.tryEnter()
		if s == nil {
			err := w.change(ctx, func(ctx context.Context) (err error) {
				if err = w.ensureRunning(ctx); err == nil {
					s, recent = w.tryEnter() // before anything can stop it again
				}
				return err
			})
			if err != nil {
				return nil, err
			} else if s == nil {
				continue
			}
		}
		if recent {
			return s, nil
		}
		if cause = s.Ping(ctx); cause == nil {
			return s, nil
		}
		if w.leave(s, false); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return nil, &unreachableError{w.name, cause}
}

func (w *Workspace) tryEnter() (s *session, recent bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s = w.session; w.state != running || s.Err() != nil {
		return nil, false
	}
	s.calls++
	return s, time.Since(s.answered) < fresh
}

func (w *Workspace) leave(s *session, answered bool) (abandoned bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.record.UsedAt, w.schedule.calledAt, s.answered = now, now, time.Time{}
	if answered {
		s.answered = now
	}
	w.schedule.calls++
	if s.calls--; s.calls == 0 && s.open.Err() != nil {
		close(s.drained)
	}
	w.wakeUp()
	return s.abandoned
}

// endCalls follows a move out of running. It returns once no call can succeed any more.
func (w *Workspace) endCalls(s *session) {
	w.locked(func() {
		if s.end(); s.calls == 0 {
			close(s.drained)
		}
	})
	select {
	case <-s.drained:
	case <-time.After(callGrace):
		w.locked(func() { s.abandoned = true })
	}
}

// KeepAlive is a call that does nothing.
func (w *Workspace) KeepAlive(ctx context.Context) error {
	return w.Use(ctx, func(context.Context, Container) error { return nil })
}

package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

var errStillStarting = errors.New("the sandbox is still starting, and its image may be downloading; nothing was done, so repeat the call")

// session opens the service apart from the protocol, which must answer whatever
// state the engine is in.
type session struct {
	config Config
	open   context.Context
	stop   context.CancelFunc

	mu   sync.Mutex
	last *attempt
}

// attempt is one call of [Config.Open]. It belongs to no tool call, so that a
// client that gives up does not cancel a pull.
type attempt struct {
	done      chan struct{}
	workspace *workspace
	err       error
}

func newSession(ctx context.Context, config Config) *session {
	s := &session{config: config}
	s.open, s.stop = context.WithCancel(ctx)
	return s
}

// begin returns the attempt that is under way or has succeeded, or else a new one.
func (s *session) begin() *attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last != nil && (!s.last.failed() || s.open.Err() != nil) {
		return s.last
	}
	a := &attempt{done: make(chan struct{})}
	s.last = a
	go func() {
		defer close(a.done)
		service, err := s.config.Open(s.open)
		if a.err = err; err == nil {
			a.workspace = &workspace{
				service: service, name: s.config.Name, sandbox: service.Sandbox(s.config.Name),
				options: s.config.Options, defaultImage: s.config.DefaultImage, unread: map[int]int64{},
				open: s.open, coding: make(chan struct{}, 1),
			}
		}
	}()
	return a
}

func (a *attempt) failed() bool {
	select {
	case <-a.done:
		return a.err != nil
	default:
		return false
	}
}

func (s *session) workspace(ctx context.Context) (*workspace, error) {
	a := s.begin()
	select {
	case <-a.done:
	case <-time.After(timeLeft(ctx)):
		return nil, errStillStarting
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if a.err != nil {
		return nil, fmt.Errorf("the sandbox could not start: %w\nOnly the user can mend this, so tell them. Each call tries again", a.err)
	}
	return a.workspace, nil
}

// close returns once Open is not running.
func (s *session) close() {
	s.stop()
	<-s.begin().done
}

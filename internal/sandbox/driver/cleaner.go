package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// CleanupTimeout bounds work that must be done even after a cancellation.
const CleanupTimeout = 30 * time.Second

// CleanupContext outlives ctx for that long.
func CleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), CleanupTimeout)
}

// SeeThrough returns a context that ends [CleanupTimeout] after ctx does, for a
// request that may take effect even if it is cancelled.
func SeeThrough(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(CleanupTimeout):
			cancel(context.DeadlineExceeded)
		case <-later.Done():
		}
	})
	return later, func() { stop(); cancel(nil) }
}

// Removal removes one object from an engine, and reports whether it was there.
type Removal func(context.Context) (found bool, err error)

// Cleaner removes what a driver made, or may yet have made, for a call that has
// failed. It is only for objects that no caller was ever given.
type Cleaner struct {
	endpoint string

	// open ends when Close is called, and life when Close gives up.
	open, life      context.Context
	closing, giveUp context.CancelFunc
	pending         sync.WaitGroup

	mu  sync.Mutex
	err error // the first removal that Close had to give up
}

// NewCleaner returns one for the engine at endpoint.
func NewCleaner(endpoint string) *Cleaner {
	c := &Cleaner{endpoint: endpoint}
	c.open, c.closing = context.WithCancel(context.Background())
	c.life, c.giveUp = context.WithCancel(context.Background())
	return c
}

// Create makes a request that creates an object, and waits as [SeeThrough] does.
// If the error matches [ErrUnavailable], the object is removed when it appears.
//
// The request is left open even then. An engine that was frozen would carry out a
// cancelled one too, and only its answer says when a removal is no longer too early.
func (c *Cleaner) Create(ctx context.Context, request func(context.Context) error, remove Removal) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := SeeThrough(ctx)
	defer cancel()
	answer := make(chan error)
	c.pending.Go(func() {
		err := request(c.life)
		unanswered := errors.Is(err, ErrUnavailable)
		select {
		case answer <- err:
			if !unanswered {
				return
			}
		case <-ctx.Done():
		}
		c.removeEventually(remove, unanswered)
	})
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return NoAnswer(c.endpoint)
	}
}

// Retry goes on with a removal that has failed.
func (c *Cleaner) Retry(remove Removal) {
	c.pending.Go(func() { c.removeEventually(remove, false) })
}

// removeEventually tries until it succeeds, or once more after Close is called. With
// mayAppear, it is no success to find nothing. Once the engine has been answering
// for [AbandonedAfter], the object is left to a prune.
func (c *Cleaner) removeEventually(remove Removal, mayAppear bool) {
	answering := time.Now()
	for wait := 50 * time.Millisecond; ; wait = min(2*wait, 5*time.Second) {
		last := c.open.Err() != nil
		ctx, cancel := context.WithTimeout(c.life, CleanupTimeout)
		found, err := remove(ctx)
		cancel()
		mayAppear = mayAppear && !found
		if errors.Is(err, ErrUnavailable) {
			answering = time.Now()
		}
		if last {
			c.mu.Lock()
			c.err = cmp.Or(c.err, err)
			c.mu.Unlock()
		}
		if last || err == nil && !mayAppear || time.Since(answering) > AbandonedAfter {
			return
		}
		select {
		case <-time.After(wait):
		case <-c.open.Done():
		}
	}
}

// Close waits up to [CleanupTimeout] for the open requests and the removals.
func (c *Cleaner) Close() error {
	c.closing()
	defer c.giveUp()
	defer time.AfterFunc(CleanupTimeout, c.giveUp).Stop()
	c.pending.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	if errors.Is(c.err, context.Canceled) {
		c.err = NoAnswer(c.endpoint)
	}
	if c.err != nil {
		return fmt.Errorf("remove what a failed start has left: %w", c.err)
	}
	return nil
}

package pool

import "errors"

var (
	// ErrExhausted means that no slot became free within [Config.AcquireTimeout].
	ErrExhausted = errors.New("the pool is exhausted")
	// ErrClosed means that the pool is closed or shutting down.
	ErrClosed = errors.New("the pool is closed")
	// ErrExpired means that a lease passed [Config.LeaseIdleTimeout] or
	// [Config.LeaseLifetime], and that its container was destroyed.
	ErrExpired = errors.New("the lease has expired")
	// ErrReleased means that a lease was used after Release or Discard.
	ErrReleased = errors.New("the lease was released")
)

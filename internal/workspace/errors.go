package workspace

import (
	"errors"
	"fmt"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// Package pool documents these, under the same names.
var (
	ErrClosed      = errors.New("the pool is closed")
	ErrNotFound    = errors.New("not found")
	ErrExists      = errors.New("it already exists")
	ErrInvalid     = errors.New("invalid")
	ErrLimit       = errors.New("over a limit")
	ErrStopped     = errors.New("it was stopped during the call")
	ErrUnreachable = errors.New("its container is out of reach")
)

// ImageError means that an image is gone, or is not allowed.
type ImageError struct{ Err error }

func (e *ImageError) Error() string { return e.Err.Error() }
func (e *ImageError) Unwrap() error { return e.Err }

// NoSlotError means that a wait for a container ran out.
type NoSlotError struct{ Err error }

func (e *NoSlotError) Error() string { return e.Err.Error() }
func (e *NoSlotError) Unwrap() error { return e.Err }

// LostError means that the files which changed after a workspace's last save are gone.
type LostError struct {
	Name    string
	SavedAt time.Time // zero if it was never saved
	Err     error
}

func (e *LostError) Error() string {
	from := "It was never saved: `warmpool resume %s` starts it again, empty"
	if !e.SavedAt.IsZero() {
		from = "It was last saved at " + timestamp(e.SavedAt) + ": `warmpool resume %s` goes on from there"
	}
	return fmt.Sprintf("workspace %s: %v. "+from, e.Name, e.Err, e.Name)
}

// Unwrap returns the cause, and [container.ErrLost].
func (e *LostError) Unwrap() []error { return []error{e.Err, container.ErrLost} }

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// unreachableError is about a container that may well still exist.
type unreachableError struct {
	name  string
	cause error
}

func (e *unreachableError) Error() string {
	remedy := "It is tried again by itself; `warmpool resume --force %s` gives that container up"
	switch {
	case errors.Is(e.cause, driver.ErrPaused):
		remedy = "`warmpool resume %s` unpauses it"
	case errors.Is(e.cause, driver.ErrUnavailable):
		remedy = "%s reconnects by itself once the engine is back"
	}
	return fmt.Sprintf("workspace %s: %v: %v. Nothing has been removed. "+remedy, e.name, ErrUnreachable, e.cause, e.name)
}

func (e *unreachableError) Unwrap() []error {
	return []error{ErrUnreachable, container.ErrLost, e.cause}
}

// about names the workspace in an error.
func (w *Workspace) about(err error) error { return fmt.Errorf("workspace %s: %w", w.name, err) }

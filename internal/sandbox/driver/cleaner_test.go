package driver

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// frozenEngine answers nothing until it thaws, and then takes a second to create.
type frozenEngine struct {
	thaw   time.Time
	exists atomic.Bool
}

func (e *frozenEngine) wait(ctx context.Context, more time.Duration) error {
	select {
	case <-time.After(time.Until(e.thaw) + more):
		return nil
	case <-ctx.Done():
		return NoAnswer("engine")
	}
}

func (e *frozenEngine) create(ctx context.Context) error {
	err := e.wait(ctx, time.Second)
	e.exists.Store(true)
	return err
}

func (e *frozenEngine) remove(ctx context.Context) (bool, error) {
	if err := e.wait(ctx, 0); err != nil {
		return false, err
	}
	return e.exists.Swap(false), nil
}

// abandonCreate gives up on a create while the engine is frozen.
func abandonCreate(t *testing.T, freeze time.Duration) (*Cleaner, *frozenEngine) {
	c, e := NewCleaner("engine"), &frozenEngine{thaw: time.Now().Add(freeze)}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := c.Create(ctx, e.create, e.remove); !errors.Is(err, ErrUnavailable) {
		t.Errorf("Create: got %v, want the engine unavailable", err)
	}
	return c, e
}

func TestCloseRemovesWhatAFrozenEngineCreatesLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, e := abandonCreate(t, 40*time.Second)
		if err := c.Close(); err != nil || e.exists.Load() || time.Now().Before(e.thaw) {
			t.Errorf("Close: got %v; left behind: %v", err, e.exists.Load())
		}
	})
}

func TestALateCreateIsUndoneWithoutAClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, e := abandonCreate(t, time.Hour)
		defer c.Close()
		time.Sleep(time.Hour)
		if e.exists.Load() {
			t.Error("it was left behind")
		}
	})
}

func TestCloseGivesUpOnAnEngineThatStaysFrozen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := abandonCreate(t, time.Hour)
		begun := time.Now()
		if err := c.Close(); !errors.Is(err, ErrUnavailable) || time.Since(begun) > CleanupTimeout {
			t.Errorf("got %v after %v", err, time.Since(begun))
		}
	})
}
